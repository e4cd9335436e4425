package landlock

import (
	"errors"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// maxWorkers limits the calls of a domain that are answered at once. The others wait.
	maxWorkers = 256
	// maxWait is how long one call may hold up the others.
	maxWait = 2 * time.Millisecond
)

var (
	// errProceed lets the kernel go on with a call. The package's comment says when that is right.
	errProceed = errors.New("left to the kernel")
	// errAnswered says that a handler has given the answer itself.
	errAnswered = errors.New("answered")
)

// A handler answers a call. With nil the call returns 0.
type handler func(*call) error

// A call is a system call that waits for its answer.
type call struct {
	*domain
	caller
	args     [6]uint64
	id       uint64
	listener int
}

// These are the kernel's structs seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
type (
	notification struct {
		id           uint64
		tid, _       uint32
		number, arch uint32
		_            uint64
		args         [6]uint64
	}
	response struct {
		id    uint64
		value int64
		error int32
		flags uint32
	}
	addition struct {
		id                           uint64
		flags, from, to, targetFlags uint32
	}
)

// A listener answers the calls of a domain until its last process has gone.
//
// One worker receives and answers them in turn, since waking another thread costs more than
// most answers. But an answer may wait, as for the other end of a named pipe. A timer then
// starts a new worker, and the old one ends when it has given that answer.
type listener struct {
	fd       int
	domain   *domain
	handlers map[uintptr]handler

	mu       sync.Mutex
	workers  int
	current  *notification // what the receiving worker is answering, if anything
	watching bool          // the timer runs
}

func listen(fd int, d *domain) {
	// From Linux 6.6, a call and its answer can stay on one CPU, which is several times faster.
	_ = unix.IoctlSetInt(fd, unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	l := &listener{fd: fd, domain: d, handlers: d.handlers(), workers: 1}
	go l.work()
}

func (l *listener) work() {
	for n := l.receive(); n != nil; n = l.receive() {
		l.begin(n)
		l.answer(n)
		if replaced := l.end(n); replaced {
			break
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.workers--
	if l.workers == 0 {
		unix.Close(l.fd)
	}
}

func (l *listener) begin(n *notification) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = n
	if !l.watching {
		l.watch()
	}
}

func (l *listener) end(n *notification) (replaced bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current != n {
		return true
	}
	l.current = nil
	return false
}

// watch replaces the worker if it is still at the same call after maxWait. l.mu is held.
func (l *listener) watch() {
	n := l.current
	l.watching = n != nil
	if !l.watching {
		return
	}
	time.AfterFunc(maxWait, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.current == n && l.workers < maxWorkers {
			l.current = nil
			l.workers++
			go l.work()
		}
		l.watch()
	})
}

// receive returns the next call, or nil if there will be none.
func (l *listener) receive() *notification {
	// Before Linux 6.11 only poll tells that no process is left.
	for poll := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}; poll[0].Revents&unix.POLLHUP == 0; {
		if _, err := unix.Poll(poll, -1); err != nil || poll[0].Revents&unix.POLLIN == 0 {
			continue
		}
		n := new(notification)
		if _, err := ioctl(l.fd, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(n)); err == nil {
			return n
		}
	}
	return nil
}

func (l *listener) answer(n *notification) {
	c := &call{domain: l.domain, caller: caller{tid: int(n.tid)}, args: n.args, id: n.id, listener: l.fd}
	defer c.count()
	err := l.handlers[uintptr(n.number)](c)
	switch {
	case errors.Is(err, errAnswered):
	case errors.Is(err, errProceed):
		c.respond(response{flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
	case err != nil:
		errno := unix.EPERM
		errors.As(err, &errno)
		c.respond(response{error: -int32(errno)})
	default:
		c.respond(response{})
	}
}

func (c *call) respond(r response) {
	r.id = c.id
	_, _ = c.ask(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&r)) // It fails only if the caller has been killed.
}

// ask makes a request about the call, and repeats it if a signal interrupts it.
func (c *call) ask(request uintptr, arg unsafe.Pointer) (int, error) {
	for {
		n, err := ioctl(c.listener, request, arg)
		if !errors.Is(err, unix.EINTR) {
			return n, err
		}
	}
}

// returns answers the call with a value.
func (c *call) returns(value int) error {
	c.respond(response{value: int64(value)})
	return errAnswered
}

// waiting reports whether the caller still waits. If so, what was read by its id came from it.
func (c *call) waiting() bool {
	_, err := c.ask(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id))
	return err == nil
}

// give copies fd to the caller, and returns its number there. flags may have O_CLOEXEC.
func (c *call) give(fd, flags int) (int, error) {
	return c.add(addition{from: uint32(fd), targetFlags: uint32(flags & unix.O_CLOEXEC)})
}

// replace copies fd to the caller, in the place of one of its descriptors.
func (c *call) replace(theirs, fd, flags int) error {
	_, err := c.add(addition{
		flags: unix.SECCOMP_ADDFD_FLAG_SETFD, from: uint32(fd), to: uint32(theirs), targetFlags: uint32(flags & unix.O_CLOEXEC),
	})
	return err
}

// add does not answer in the same step, so that we can close our copy first. Else a program
// that was just written could be busy when it is run, and a lock outlast its holder.
func (c *call) add(a addition) (int, error) {
	a.id = c.id
	return c.ask(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&a))
}

// returnsFile answers the call with fd, and closes that.
func (c *call) returnsFile(fd, flags int) error {
	theirs, err := c.give(fd, flags)
	unix.Close(fd)
	if err != nil {
		return err
	}
	return c.returns(theirs)
}

// int returns an argument of that C type.
func (c *call) int(arg int) int { return int(int32(c.args[arg])) }

func ioctl(fd int, request uintptr, arg unsafe.Pointer) (int, error) {
	n, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(arg))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
