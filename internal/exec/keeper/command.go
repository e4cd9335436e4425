package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	osexec "os/exec"
	"path/filepath"

	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/process"
)

// encode returns c for the keeper, and the files that go with it. The keeper may have an
// earlier host's PATH, and has no working directory, so both are applied here.
func encode(c exec.Command) (encoded *command, files []*os.File, err error) {
	if len(c.Argv) == 0 {
		return nil, nil, errors.New("the command names no program")
	}
	program := osexec.Command(c.Argv[0])
	if program.Err != nil {
		return nil, nil, fmt.Errorf("start %s: %w", c.Argv[0], program.Err)
	}
	dir := c.Dir
	if !filepath.IsAbs(dir) {
		if dir, err = filepath.Abs(dir); err != nil {
			return nil, nil, fmt.Errorf("working directory %s: %w", c.Dir, err)
		}
	}
	sandbox := mustJSON(c.Sandbox)
	if bytes.Contains(sandbox, []byte(`\ufffd`)) { // JSON has changed a name, which would then hide nothing.
		return nil, nil, errors.New("a path of the sandbox is not valid UTF-8")
	}
	for _, f := range []*os.File{c.Stdin, c.Stdout} {
		if f != nil {
			files = append(files, f)
		}
	}
	return &command{
		Path:    []byte(program.Path),
		Argv:    convert[[]byte](c.Argv),
		Dir:     []byte(dir),
		Env:     convert[[]byte](c.Env),
		Stdin:   c.Stdin != nil,
		Stdout:  c.Stdout != nil,
		Sandbox: sandbox,
		Timeout: c.Timeout,
		Job:     c.Job,
		Durable: c.Durable,
		Keep:    c.Keep,
		Secrets: convert[[]byte](c.Secrets),
	}, files, nil
}

// decode returns c for package process. files begins with the output pipe.
func (c *command) decode(files []*os.File) (process.Command, error) {
	if c == nil || len(files) == 0 {
		return process.Command{}, errMalformed
	}
	decoded := process.Command{
		Path: string(c.Path),
		Argv: convert[string](c.Argv),
		Dir:  string(c.Dir),
		Env:  convert[string](c.Env),
	}
	files = files[1:]
	if c.Stdin && len(files) > 0 {
		decoded.Stdin = files[0]
		files = files[1:]
	}
	if c.Stdout && len(files) > 0 {
		decoded.Stdout = files[0]
	}
	if c.Sandbox == nil {
		return decoded, nil
	}
	// A field that was passed over could be one that confines.
	sandbox := json.NewDecoder(bytes.NewReader(c.Sandbox))
	sandbox.DisallowUnknownFields()
	if err := sandbox.Decode(&decoded.Sandbox); err != nil {
		return process.Command{}, fmt.Errorf("%w, and cannot make this sandbox (%w). Restart the host", errOlder, err)
	}
	return decoded, nil
}
