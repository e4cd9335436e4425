package demo

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
)

// livenessPipe tells whether some processes are alive, without asking the host. It is a FIFO
// that each of them writes its pid to and keeps open, so it reaches EOF when the last one
// exits. Unlike a check of the pids, that is not fooled by zombies or by reused pids.
type livenessPipe struct {
	fd      int
	written []byte
}

// newLivenessPipe makes the FIFO "alive" in dir.
func newLivenessPipe(dir string) (*livenessPipe, error) {
	path := filepath.Join(dir, "alive")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("make %s: %w", path, err)
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &livenessPipe{fd: fd}, nil
}

// held reads what the processes have written, and reports whether any still has the FIFO open.
func (p *livenessPipe) held() bool {
	buffer := make([]byte, 256)
	for {
		n, err := syscall.Read(p.fd, buffer)
		switch {
		case n > 0:
			p.written = append(p.written, buffer[:n]...)
		case !errors.Is(err, syscall.EINTR):
			return err != nil
		}
	}
}

// pids returns the pids that have been written so far.
func (p *livenessPipe) pids() []string {
	p.held()
	return strings.Fields(string(p.written))
}

func (p *livenessPipe) close() { _ = syscall.Close(p.fd) }
