package landlock

import (
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/seccomp"
)

// olderHandlers returns those of the calls that amd64 has from before the *at family.
func olderHandlers() map[uintptr]handler {
	const cwd, microsecond = workingDirectory, 1000
	follow := byPath(0)
	withFlags := func(h handler, flags uint64) handler {
		return func(c *call) error {
			c.args[2], c.args[3] = flags, c.args[2]
			return h(c)
		}
	}
	return map[uintptr]handler{
		unix.SYS_OPEN:    with(openat, cwd, 0, 1, 2),
		unix.SYS_CREAT:   with(withFlags(openat, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC), cwd, 0, 1),
		unix.SYS_MKDIR:   with(mkdirat, cwd, 0, 1),
		unix.SYS_MKNOD:   with(mknodat, cwd, 0, 1, 2),
		unix.SYS_SYMLINK: with(symlinkat, 0, cwd, 1),
		unix.SYS_LINK:    with(linkat, cwd, 0, cwd, 1),
		unix.SYS_UNLINK:  with(unlinkat, cwd, 0),
		unix.SYS_RMDIR:   with(withFlags(unlinkat, unix.AT_REMOVEDIR), cwd, 0),
		unix.SYS_RENAME:  with(renameat2, cwd, 0, cwd, 1),

		unix.SYS_CHMOD:     attribute(follow, setMode),
		unix.SYS_CHOWN:     attribute(follow, setOwner),
		unix.SYS_LCHOWN:    attribute(byPath(unix.AT_SYMLINK_NOFOLLOW), setOwner),
		unix.SYS_UTIME:     attribute(follow, setTimes(0)),
		unix.SYS_UTIMES:    attribute(follow, setTimes(microsecond)),
		unix.SYS_FUTIMESAT: attribute(orDescriptor(byPathAt(0)), setTimes(microsecond)),
	}
}

func (s *Sandbox) olderRules() seccomp.Rules { return seccomp.Rules{unix.SYS_OPEN: s.openVerdict(1)} }
