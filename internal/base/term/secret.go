package term

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	xterm "golang.org/x/term"

	"github.com/troupe/troupe/internal/base/text"
)

// maxSecretBytes bounds the line that [ReadSecret] reads from a pipe or a file.
const maxSecretBytes = 64 << 10

// ReadSecret returns a line of in, without the space around it. At a terminal it writes the
// prompt to out, and does not show what is typed. If ctx ends first, in must not be read again.
func ReadSecret(ctx context.Context, in io.Reader, out io.Writer, prompt string) (string, error) {
	read := func() ([]byte, error) {
		return bufio.NewReader(text.NewReader(io.LimitReader(in, maxSecretBytes))).ReadBytes('\n')
	}
	if Is(in) {
		fd := int(in.(*os.File).Fd())
		state, err := xterm.GetState(fd)
		if err != nil {
			return "", err
		}
		defer func() { _ = xterm.Restore(fd, state) }() // A read that is given up leaves the echo off.
		fmt.Fprint(out, prompt)
		defer fmt.Fprintln(out)
		read = func() ([]byte, error) { return xterm.ReadPassword(fd) }
	}

	var line []byte
	done := make(chan error, 1)
	go func() {
		var err error
		line, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		return strings.TrimSpace(string(line)), nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
