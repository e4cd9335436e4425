package seccomp

import "golang.org/x/sys/unix"

// Isolation returns the rules that the level workspace needs in either way. They close what
// belongs to no namespace and to no file: the user's keyrings, the kernel's log and tracing,
// typing into a terminal, and sockets such as those to a hypervisor.
func Isolation() Rules {
	families := []uint32{unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK}
	rules := Rules{
		unix.SYS_SOCKET:     IfOneOf(0, families, Allow(), Fail(unix.EAFNOSUPPORT)),
		unix.SYS_SOCKETPAIR: IfOneOf(0, []uint32{unix.AF_UNIX}, Allow(), Fail(unix.EAFNOSUPPORT)),
		unix.SYS_IOCTL:      IfOneOf(1, []uint32{unix.TIOCSTI, unix.TIOCLINUX}, Fail(unix.EPERM), Allow()),
	}
	// Programs take ENOSYS for an older kernel, and do without. What io_uring does passes no filter.
	for _, number := range []uintptr{
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
	} {
		rules[number] = Fail(unix.ENOSYS)
	}
	return rules
}
