package sandbox

import (
	"os"
	"syscall"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// A driver is the part of a way that runs outside the box. Package box has the inner part.
type driver struct {
	// attr, if set, returns the namespaces, id maps and capabilities that the box is born with.
	attr func(policy.Policy) *syscall.SysProcAttr
	// serve, if set, takes over the files that the box has passed out, such as a listener,
	// also when it fails. env overrides each command's. stop is called once the box has gone.
	serve func(p policy.Policy, files []*os.File, log *zap.Logger) (env []string, stop func(), err error)
}

var drivers = map[wire.Kind]driver{
	{Way: Namespaces, Level: policy.Host}: {attr: hostAttr},
}
