package box

import (
	"os"
	"syscall"

	"github.com/troupe/troupe/internal/exec/sandbox/box/hide"
	"github.com/troupe/troupe/internal/exec/sandbox/box/isolate"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// A way is the part of a way of confining that runs in the box.
type way struct {
	// confine runs once, on the thread that forks every command. The files that it
	// returns go to the pool, and are closed here.
	confine func(policy.Policy) ([]*os.File, error)
	// prepare, if set, runs before each fork, on a thread that is not confined.
	prepare func(*syscall.SysProcAttr) error
}

var (
	hider    hide.Hider
	isolator isolate.Isolator
)

var ways = map[wire.Kind]way{
	{Way: wire.Namespaces, Level: policy.Workspace}: {confine: isolator.Confine, prepare: isolator.Prepare},
	{Way: wire.Namespaces, Level: policy.Host}:      {confine: hider.Confine, prepare: hider.Prepare},
}
