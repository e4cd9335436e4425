package demo

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
)

// tether watches processes without asking the host. It is a FIFO that each of
// them writes its pid to and keeps open, so it ends when the last of them does.
// Unlike a look at pids, that is fooled by neither zombies nor reuse.
type tether struct {
	fd   int
	said []byte
}

// newTether makes the FIFO "tether" in dir.
func newTether(dir string) (*tether, error) {
	path := filepath.Join(dir, "tether")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, fmt.Errorf("make %s: %w", path, err)
	}
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return &tether{fd: fd}, nil
}

// held reports whether any process has the tether open.
func (t *tether) held() bool {
	buffer := make([]byte, 256)
	for {
		n, err := syscall.Read(t.fd, buffer)
		switch {
		case n > 0:
			t.said = append(t.said, buffer[:n]...)
		case !errors.Is(err, syscall.EINTR):
			return err != nil
		}
	}
}

// pids returns those of the processes that have announced themselves.
func (t *tether) pids() []string {
	t.held()
	return strings.Fields(string(t.said))
}

func (t *tether) close() { _ = syscall.Close(t.fd) }
