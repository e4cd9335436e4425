package turn

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/cmd/troupe/internal/taskfile"
	"github.com/troupe/troupe/internal/base/text"
)

// stdinTimeout is how long to wait for stdin's first byte when the arguments
// hold a prompt. Many callers leave a pipe open and never write to it.
const stdinTimeout = time.Second

// ErrNoPrompt means that neither the arguments nor the input held any text.
var ErrNoPrompt = errors.New("there is no prompt: give one as an argument, or pipe it in")

// ReadPrompt joins the arguments and the piped input, which is nil if there is
// none. The argument "-" waits for the input however long it stays silent.
func ReadPrompt(ctx context.Context, args []string, piped io.Reader, notes io.Writer) (string, error) {
	words := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return arg == "-" })
	prompt := strings.Join(words, " ")
	if piped != nil {
		var timeout <-chan time.Time
		if len(words) > 0 && len(words) == len(args) {
			timeout = time.After(stdinTimeout)
		}
		input, err := readPiped(ctx, piped, timeout)
		if errors.Is(err, errSilent) {
			fmt.Fprintln(notes, `Going on without stdin, which is silent. Add the argument "-" to wait for it.`)
		} else if err != nil {
			return "", err
		}
		if prompt != "" && input != "" {
			prompt += "\n\n"
		}
		prompt += input
	}
	if strings.TrimSpace(prompt) == "" {
		return "", ErrNoPrompt
	}
	return prompt, nil
}

var errSilent = errors.New("stdin is silent")

// readPiped reads all of piped. It gives up if timeout fires before the first byte.
func readPiped(ctx context.Context, piped io.Reader, timeout <-chan time.Time) (string, error) {
	var (
		data []byte
		err  error
	)
	started, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		r := bufio.NewReader(piped)
		_, _ = r.Peek(1) // The next read meets any error again.
		close(started)
		data, err = taskfile.ReadAll(r, "stdin")
	}()
	select {
	case <-started:
	case <-timeout:
		return "", errSilent
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
	select {
	case <-done:
		return strings.TrimRight(text.Decode(data), "\r\n"), err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
