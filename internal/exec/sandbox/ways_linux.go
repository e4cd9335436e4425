package sandbox

import (
	"context"
	"net"
	"net/netip"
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
	// also when it fails.
	serve func(p policy.Policy, files []*os.File, log *zap.Logger) (service, error)
}

// A service is what a driver does for one box while that lives. Each field is optional.
type service struct {
	// env overrides each command's.
	env []string
	// begin is called before each command starts. It returns the command's [Process.Refusals].
	begin func() (refused func() string)
	// dial connects to the box's own loopback.
	dial func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// stop is called once the box has gone.
	stop func()
}

var drivers = map[wire.Kind]driver{
	{Way: Namespaces, Level: policy.Workspace}: {attr: workspaceAttr, serve: serveWorkspace},
	{Way: Namespaces, Level: policy.Host}:      {attr: hostAttr},
	{Way: Landlock, Level: policy.Workspace}:   {serve: serveSharedNetwork},
	{Way: Landlock, Level: policy.Host}:        {},
}
