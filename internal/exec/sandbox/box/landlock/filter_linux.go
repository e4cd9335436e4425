package landlock

import (
	"maps"
	"os"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/seccomp"
)

const (
	// socketKind masks the flags out of a socket's type.
	socketKind = 0xf
	// These ioctls are FIOSETOWN and FS_IOC_SETVERSION.
	setOwnerIoctl   = 0x8901
	setVersionIoctl = 0x40087602
	// ioPriorityOfProcess is IOPRIO_WHO_PROCESS.
	ioPriorityOfProcess = 1
)

// handlers returns what the box answers, by the calls' numbers.
func (s *Sandbox) handlers() map[uintptr]handler {
	follow, noFollow := byPath(0), byPath(unix.AT_SYMLINK_NOFOLLOW)
	handlers := map[uintptr]handler{
		unix.SYS_OPENAT:    openat,
		unix.SYS_MKDIRAT:   mkdirat,
		unix.SYS_MKNODAT:   mknodat,
		unix.SYS_SYMLINKAT: symlinkat,
		unix.SYS_LINKAT:    linkat,
		unix.SYS_UNLINKAT:  unlinkat,
		unix.SYS_RENAMEAT:  with(renameat2, 0, 1, 2, 3),
		unix.SYS_RENAMEAT2: renameat2,
		unix.SYS_BIND:      bind,
		unix.SYS_EXECVE:    with(execveat, workingDirectory, 0),

		unix.SYS_RT_SIGACTION: sigaction,

		unix.SYS_TRUNCATE:     attribute(follow, setSize),
		unix.SYS_FCHMOD:       attribute(byDescriptor, setMode),
		unix.SYS_FCHMODAT:     attribute(byPathAt(0), setMode),
		unix.SYS_FCHMODAT2:    attribute(byPathAt(3), setMode),
		unix.SYS_FCHOWN:       attribute(byDescriptor, setOwner),
		unix.SYS_FCHOWNAT:     attribute(byPathAt(4), setOwner),
		unix.SYS_UTIMENSAT:    attribute(orDescriptor(byPathAt(3)), setTimes(1)),
		unix.SYS_SETXATTR:     attribute(follow, setExtended),
		unix.SYS_LSETXATTR:    attribute(noFollow, setExtended),
		unix.SYS_FSETXATTR:    attribute(byDescriptor, setExtended),
		unix.SYS_REMOVEXATTR:  attribute(follow, removeExtended),
		unix.SYS_LREMOVEXATTR: attribute(noFollow, removeExtended),
		unix.SYS_FREMOVEXATTR: attribute(byDescriptor, removeExtended),
		unix.SYS_IOCTL:        attribute(byDescriptor, setFlags),
	}
	maps.Copy(handlers, olderHandlers())
	if s.network == nil {
		return handlers
	}
	maps.Copy(handlers, map[uintptr]handler{
		unix.SYS_SOCKET:     socket,
		unix.SYS_CONNECT:    connect,
		unix.SYS_LISTEN:     listenOn,
		unix.SYS_GETDENTS64: getdents64,

		unix.SYS_SETPRIORITY: onProcess(1),
		unix.SYS_IOPRIO_SET:  onProcess(1),
		unix.SYS_FCNTL:       onProcess(2),
	})
	for _, number := range callsOnProcess {
		handlers[number] = onProcess(0)
	}
	return handlers
}

// callsOnProcess signal or change the process in their first argument.
// Landlock's own scope for signals needs Linux 6.12, and would part a group's domains.
var callsOnProcess = []uintptr{
	unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PRLIMIT64,
	unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETATTR, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER,
}

// filter sends the box the calls that it has a handler for, unless their registers decide them.
func (s *Sandbox) filter() seccomp.Rules {
	rules := seccomp.Rules{}
	if s.network != nil {
		rules = seccomp.Isolation()
	}
	otherIoctls := rules[unix.SYS_IOCTL]
	for number := range s.handlers() {
		rules[number] = seccomp.Notify()
	}
	maps.Copy(rules, s.olderRules())
	rules[unix.SYS_OPENAT] = s.openVerdict(2)
	rules[unix.SYS_RT_SIGACTION] = seccomp.IfOneOf(0, []uint32{uint32(unix.SIGCHLD)},
		seccomp.IfOneOf(1, []uint32{0}, seccomp.Allow(), seccomp.Notify()), seccomp.Allow())
	refused := []uint32{unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY, setVersionIoctl}
	if s.network != nil {
		refused = append(refused, setOwnerIoctl, unix.SIOCSPGRP)
		s.isolate(rules)
	} else {
		otherIoctls = seccomp.Allow()
		// A stray "kill -9 $PPID" would take the commands of all sessions with it.
		fatal := seccomp.IfOneOf(1, []uint32{uint32(unix.SIGKILL), uint32(unix.SIGSTOP)}, seccomp.Fail(unix.EPERM), seccomp.Allow())
		rules[unix.SYS_KILL] = seccomp.IfOneOf(0, []uint32{uint32(os.Getpid())}, fatal, seccomp.Allow())
	}
	rules[unix.SYS_IOCTL] = seccomp.IfOneOf(1, []uint32{unix.FS_IOC_SETFLAGS, setXFlags}, seccomp.Notify(),
		seccomp.IfOneOf(1, refused, seccomp.Fail(unix.EPERM), otherIoctls))
	// These are other ways to make the calls above. Programs do without them, as on an older kernel.
	refuse(rules, unix.SYS_OPENAT2, unix.SYS_SETXATTRAT, unix.SYS_REMOVEXATTRAT, unix.SYS_FILE_SETATTR,
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER)
	// In a mount that is attached nowhere, a file has a path that the policy does not know.
	refuse(rules, unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_FSOPEN)
	return rules
}

func refuse(rules seccomp.Rules, numbers ...uintptr) {
	for _, number := range numbers {
		rules[number] = seccomp.Fail(unix.ENOSYS)
	}
}

// openVerdict decides an open by its flags.
func (s *Sandbox) openVerdict(flags int) seccomp.Verdict {
	denied := seccomp.Fail(unix.EACCES)
	// Landlock checks nothing of an open that is neither for reading nor for writing.
	cases := map[uint32]seccomp.Verdict{unix.O_ACCMODE: denied, unix.O_ACCMODE | unix.O_TRUNC: denied}
	if s.abi < abiTruncate {
		cases[unix.O_RDONLY|unix.O_TRUNC] = denied
	}
	return seccomp.IfAny(flags, unix.O_PATH, seccomp.Allow(), seccomp.Switch(flags, unix.O_ACCMODE|unix.O_TRUNC, cases, seccomp.Notify()))
}

// isolate adds what keeps the level workspace from the machine's network and processes.
func (s *Sandbox) isolate(rules seccomp.Rules) {
	allow, notify := seccomp.Allow(), seccomp.Notify()
	denied, unsupported := seccomp.Fail(unix.EPERM), seccomp.Fail(unix.EPROTONOSUPPORT)

	// A datagram names its receiver where the filter cannot see it.
	local := allow
	if s.abi < abiUnix {
		local = seccomp.Switch(1, socketKind, map[uint32]seccomp.Verdict{unix.SOCK_STREAM: allow, unix.SOCK_SEQPACKET: allow}, unsupported)
	}
	tcp := seccomp.Switch(1, socketKind, map[uint32]seccomp.Verdict{
		unix.SOCK_STREAM: seccomp.IfOneOf(2, []uint32{0, unix.IPPROTO_TCP}, notify, unsupported),
	}, unsupported)
	rules[unix.SYS_SOCKETPAIR] = seccomp.IfOneOf(0, []uint32{unix.AF_UNIX}, local, seccomp.Fail(unix.EAFNOSUPPORT))
	rules[unix.SYS_SOCKET] = seccomp.Switch(0, ^uint32(0), map[uint32]seccomp.Verdict{
		unix.AF_UNIX:    local,
		unix.AF_INET:    tcp,
		unix.AF_INET6:   tcp,
		unix.AF_NETLINK: seccomp.IfOneOf(2, []uint32{unix.NETLINK_ROUTE}, allow, unsupported), // for listing interfaces
	}, seccomp.Fail(unix.EAFNOSUPPORT))
	// Fast open connects without connect.
	for number, flags := range map[uintptr]int{unix.SYS_SENDTO: 3, unix.SYS_SENDMSG: 2, unix.SYS_SENDMMSG: 3} {
		rules[number] = seccomp.IfAny(flags, unix.MSG_FASTOPEN, seccomp.Fail(unix.EOPNOTSUPP), allow)
	}

	unlessSelf := func(arg int) seccomp.Verdict { return seccomp.IfOneOf(arg, []uint32{0}, allow, notify) }
	for _, number := range callsOnProcess {
		rules[number] = unlessSelf(0)
	}
	// The forking thread may stop our others for a garbage collection, which it does with SIGURG.
	preemption := seccomp.IfOneOf(2, []uint32{uint32(unix.SIGURG)}, allow, notify)
	rules[unix.SYS_TGKILL] = seccomp.IfOneOf(0, []uint32{uint32(os.Getpid())}, preemption, notify)
	rules[unix.SYS_SETPRIORITY] = seccomp.IfOneOf(0, []uint32{unix.PRIO_PROCESS}, unlessSelf(1), denied)
	rules[unix.SYS_IOPRIO_SET] = seccomp.IfOneOf(0, []uint32{ioPriorityOfProcess}, unlessSelf(1), denied)
	// The owner of a descriptor gets its signals.
	rules[unix.SYS_FCNTL] = seccomp.Switch(1, ^uint32(0), map[uint32]seccomp.Verdict{unix.F_SETOWN: notify, unix.F_SETOWN_EX: denied}, allow)
	// A descriptor could be swapped after a check. System V's objects and message queues are the whole machine's.
	refuse(rules, unix.SYS_PIDFD_SEND_SIGNAL, unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK,
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL, unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
		unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL)
}

// workingDirectory stands for AT_FDCWD among the arguments of [with].
const workingDirectory = unix.AT_FDCWD

// with adapts a handler to a call that has other arguments. The handler gets those at the given places, and then zeros.
func with(h handler, places ...int) handler {
	return func(c *call) error {
		c.arrange(places...)
		return h(c)
	}
}

func (c *call) arrange(places ...int) {
	var args [6]uint64
	for i, place := range places {
		args[i] = uint64(place)
		if place != workingDirectory {
			args[i] = c.args[place]
		}
	}
	c.args = args
}
