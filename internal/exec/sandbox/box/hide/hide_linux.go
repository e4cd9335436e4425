package hide

import (
	"errors"
	"os"
	"syscall"

	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// A Hider confines one box.
type Hider struct{}

// Confine limits the calling thread.
func (*Hider) Confine(p policy.Policy) ([]*os.File, error) {
	if len(p.Hidden)+len(p.Frozen) > 0 {
		return nil, errors.New("hiding paths is not built yet")
	}
	return nil, rights.Limit()
}

// Prepare runs before each fork.
func (*Hider) Prepare(*syscall.SysProcAttr) error { return nil }
