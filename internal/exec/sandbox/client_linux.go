package sandbox

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/priority"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// setUpTimeout is how long a box may take to confine itself.
const setUpTimeout = 30 * time.Second

// A client is the pool's end of one box.
type client struct {
	process *os.Process
	gone    chan struct{} // the process has been reaped
	kind    wire.Kind
	ownPids bool // the box is pid 1 of a namespace
	service service

	// taken counts the commands that have had their turn, and answered those whose start is over.
	taken, answered atomic.Int64

	sending sync.Mutex
	control *wire.Conn
}

// Try reports why commands cannot be confined in this way at this level, or nil. It
// starts a real box, since kernels and security modules refuse at many different steps.
func Try(way Way, level policy.Level) error {
	box, err := open(way, policy.Policy{Level: level}, zap.NewNop())
	if err == nil {
		box.stop()
	}
	return err
}

// open starts a box, and returns once it has confined itself.
func open(way Way, p policy.Policy, log *zap.Logger) (*client, error) {
	d, ok := drivers[wire.Kind{Way: way, Level: p.Level}]
	if !ok {
		return nil, fmt.Errorf("there is no level %q", p.Level)
	}
	attr := &syscall.SysProcAttr{}
	if d.attr != nil {
		attr = d.attr(p)
	}
	b, err := spawn(attr)
	if err != nil {
		return nil, err
	}
	b.kind = wire.Kind{Way: way, Level: p.Level}
	files, err := b.confine(wire.Setup{Way: way, Policy: p})
	if err == nil && d.serve != nil {
		b.service, err = d.serve(p, files, log)
	}
	if err != nil {
		b.stop()
		return nil, err
	}
	return b, nil
}

func spawn(attr *syscall.SysProcAttr) (*client, error) {
	control, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		control.Close()
		return nil, err
	}
	defer null.Close()
	attr.Setsid = true
	attr.Pdeathsig = syscall.SIGKILL
	b := &client{control: control, gone: make(chan struct{}), ownPids: attr.Cloneflags&syscall.CLONE_NEWPID != 0}
	// The box's commands inherit its priority.
	b.process, err = priority.Start("/proc/self/exe", []string{wire.ProgramName}, &os.ProcAttr{
		Dir:   "/",
		Env:   wire.Environ(),
		Files: []*os.File{null, null, null, wire.ControlFD: theirs},
		Sys:   attr,
	})
	if err != nil {
		control.Close()
		return nil, explainRefusal(attr, err)
	}
	go b.reap()
	return b, nil
}

// reap waits for the box to end. Until then it undoes each SIGSTOP, since a command that
// stops its parent would keep the exit of every other from being reported.
func (b *client) reap() {
	defer close(b.gone)
	for {
		const stopped = 5 // CLD_STOPPED
		var info unix.Siginfo
		err := unix.Waitid(unix.P_PID, b.process.Pid, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || info.Code != stopped || b.process.Signal(unix.SIGCONT) != nil {
			_, _ = b.process.Wait()
			return
		}
	}
}

// explainRefusal names the usual causes of a failed clone, which its error numbers do not.
func explainRefusal(attr *syscall.SysProcAttr, err error) error {
	var errno syscall.Errno
	if attr.Cloneflags == 0 || !errors.As(err, &errno) {
		return err
	}
	switch errno {
	case syscall.ENOSPC:
		return errors.New("the kernel allows no more of them; see the sysctls user.max_*_namespaces")
	case syscall.EPERM, syscall.EACCES:
		return fmt.Errorf("a seccomp filter, a security module or a sysctl refuses them: %w", errno)
	}
	return err
}

func (b *client) confine(setup wire.Setup) ([]*os.File, error) {
	b.control.SetDeadline(time.Now().Add(setUpTimeout))
	defer b.control.SetDeadline(time.Time{})
	var confined wire.Confined
	var files []*os.File
	err := b.control.Send(setup)
	if err == nil {
		files, err = b.control.Receive(&confined)
	}
	if err != nil {
		return nil, fmt.Errorf("its process did not report: %w", err)
	}
	if confined.Error != "" {
		return nil, errors.New(confined.Error)
	}
	return files, nil
}

// stop ends the box. If that is pid 1, the kernel ends all that is left in it.
func (b *client) stop() {
	_ = b.process.Kill() // It may have died already.
	<-b.gone
	b.control.Close()
	if b.service.stop != nil {
		b.service.stop()
	}
}
