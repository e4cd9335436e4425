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
	// launch, if set, calls fork on a confined thread of the way's own, with the environment to use.
	launch func(dir string, env []string, fork func(env []string)) error
}

var (
	hider    hide.Hider
	isolator isolate.Isolator
	locker   landlocker
)

var ways = map[wire.Kind]way{
	{Way: wire.Namespaces, Level: policy.Workspace}: {confine: isolator.Confine, prepare: isolator.Prepare},
	{Way: wire.Namespaces, Level: policy.Host}:      {confine: hider.Confine, prepare: hider.Prepare},
	{Way: wire.Landlock, Level: policy.Workspace}:   {confine: locker.confine, launch: locker.launch},
	{Way: wire.Landlock, Level: policy.Host}:        {confine: locker.confine, launch: locker.launch},
}
