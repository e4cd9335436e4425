// Package upgrade replaces the running program with the binary on disk, under the same pid.
//
// It guarantees that only a file which has checked itself, with this process's arguments and
// environment, is executed, and that the next program gets a [State] whose descriptors and
// variable reach none of its children.
//
// A program must call [Resume] before it starts any process.
package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// CheckFlag makes a program check itself, print its [Report] and exit.
	CheckFlag = "check"

	checkTimeout = 15 * time.Second
	// pipeTimeout is how long the children of a check may keep its output open.
	pipeTimeout = time.Second
	// maxOutputBytes is how much of a check's output is kept.
	maxOutputBytes = 4 << 10

	reportFormat = "troupe %s can serve with this config (data format %d, upgrade protocol %d)"
	// noModelPrefix begins a report's second line.
	noModelPrefix = "\nIt has no default model that it can use: "
)

// Report is what a program says of itself once its check has passed.
type Report struct {
	Version string
	// Format is the version of the data that it writes.
	Format int
	// Protocol is the latest version of [State] that it reads.
	Protocol int
	// NoModel is why it could not use its default model, or "".
	NoModel string
}

func (r Report) String() string {
	text := fmt.Sprintf(reportFormat, r.Version, r.Format, r.Protocol)
	if r.NoModel != "" {
		text += noModelPrefix + r.NoModel
	}
	return text
}

// Program is how this process was started.
type Program struct {
	// Path leads to the binary as it did at the start. Its symbolic links are not resolved.
	Path string
	Args []string
	Env  []string
}

// locate returns the path by which the process was started.
func locate() string {
	running, _ := os.Executable() // Without it, the upgrade is refused for a missing file.
	path, err := exec.LookPath(os.Args[0])
	if err != nil && !errors.Is(err, exec.ErrDot) {
		return running
	}
	if !filepath.IsAbs(path) {
		dir, _ := os.Getwd()
		path = dir + "/" + path // Cleaning would take ".." back through a link.
	}
	// A parent may put anything in the first argument.
	named, _ := os.Stat(path)
	actual, _ := os.Stat(running)
	if !os.SameFile(named, actual) {
		return running
	}
	return path
}

// Binary is a file that has passed its check. The caller must close it.
type Binary struct {
	Report
	program Program
	file    *os.File
	checked os.FileInfo
}

// Check has the file that is now at the program's path check itself.
func (p Program) Check(ctx context.Context) (*Binary, error) {
	file, err := os.OpenFile(p.Path, openFlags, 0)
	if err != nil {
		return nil, err
	}
	b := &Binary{program: p, file: file}
	if err := b.check(ctx); err != nil {
		b.Close()
		return nil, fmt.Errorf("%s %w", p.Path, err)
	}
	return b, nil
}

// check returns an error that reads on from the file's name.
func (b *Binary) check(ctx context.Context) (err error) {
	b.checked, err = b.file.Stat()
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var stdout, stderr output
	const firstExtraFile = 3
	cmd := exec.CommandContext(ctx, pathOf(b.file, firstExtraFile))
	cmd.Args = append(slices.Clone(b.program.Args), "--"+CheckFlag)
	cmd.Env = b.program.Env
	cmd.ExtraFiles = []*os.File{b.file}
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeTimeout
	err = cmd.Run()

	notRun, isNotRun := errors.AsType[*os.PathError](err)
	switch {
	case ctx.Err() != nil:
		return fmt.Errorf("did not finish its check in %v", checkTimeout)
	case isNotRun:
		return fmt.Errorf("cannot be run: %w", notRun.Err)
	case strings.Contains(stderr.String(), "unknown flag: --"+CheckFlag):
		return errors.New("is of a release that is too old to take over from a running host")
	case err != nil:
		return fmt.Errorf("failed its check (%w): %s", err, strings.TrimPrefix(stderr.String(), "troupe: "))
	}
	_, b.NoModel, _ = strings.Cut(stdout.String(), noModelPrefix)
	_, err = fmt.Sscanf(stdout.String(), reportFormat, &b.Version, &b.Format, &b.Protocol)
	switch {
	case err != nil:
		return fmt.Errorf("is not troupe: it answered its check with %.100q", stdout.String())
	case b.Protocol < Protocol:
		return fmt.Errorf("is of release %s, which is too old to take over from this one", b.Version)
	}
	return nil
}

// Close lets go of the file.
func (b *Binary) Close() { b.file.Close() }

// output keeps the beginning of what it is given.
type output struct{ text []byte }

func (o *output) Write(p []byte) (int, error) {
	room := maxOutputBytes - len(o.text)
	o.text = append(o.text, p[:min(len(p), room)]...)
	return len(p), nil
}

func (o *output) String() string { return string(bytes.TrimSpace(o.text)) }
