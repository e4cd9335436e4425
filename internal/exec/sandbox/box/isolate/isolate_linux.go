package isolate

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/landlock"
	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/box/seccomp"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// Namespaces are those that the box must be born in.
const Namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWNET | unix.CLONE_NEWUTS

// Capabilities returns those that the box needs in its namespaces. Its commands do not get them.
func Capabilities() []uintptr {
	return []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_SETPCAP, unix.CAP_SYS_RESOURCE, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW,
	}
}

// An Isolator confines one box.
type Isolator struct {
	layers  []layer
	builder builder
	nests   bool // each command gets a user namespace of its own
}

// Confine gives the process its root and its network, and takes the rights of the calling
// thread. It returns the socket on which the box answers each [Socket].
func (i *Isolator) Confine(p policy.Policy) ([]*os.File, error) {
	if os.Getpid() != 1 {
		return nil, errors.New("the box is not in namespaces of its own")
	}
	i.layers = plan(&p)
	if err := i.builder.enter(i.layers); err != nil {
		return nil, err
	}
	if err := tune(p); err != nil {
		return nil, err
	}
	if err := i.builder.protectKernel(p.Wrapped); err != nil {
		return nil, err
	}
	if err := i.builder.seal(); err != nil {
		return nil, err
	}
	if err := startLoopback(); err != nil {
		return nil, err
	}
	// A wrapper such as bubblewrap expects root to be able to mount. In a nested user
	// namespace it can, while it has no capability in ours and finds our mounts locked.
	i.nests = p.Wrapped && rights.CanNest()
	if !i.nests {
		if err := rights.Drop(); err != nil {
			return nil, err
		}
	}
	if err := seccomp.Isolation().Install(); err != nil {
		return nil, err
	}
	if !p.Wrapped { // Landlock would forbid a wrapper's mounts.
		if err := landlock.LimitUnixSockets(int(i.builder.to), p.Write); err != nil {
			return nil, err
		}
	}
	conn, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	go serveSockets(conn)
	return []*os.File{theirs}, nil
}

// Prepare runs before each fork.
func (i *Isolator) Prepare(attr *syscall.SysProcAttr) error {
	if i.nests {
		rights.Nest(attr)
	}
	return i.builder.mend(i.layers)
}

// tune changes the kernel's settings for the box's own namespaces.
func tune(p policy.Policy) error {
	// Without it a server can use no port below 1024, which is no reason to refuse the level.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	if p.Wrapped {
		return nil // A wrapper may make a sandbox of its own.
	}
	// In a user namespace a command would have capabilities again, and much more of the kernel to try.
	return os.WriteFile("/proc/sys/user/max_user_namespaces", []byte("0"), 0)
}
