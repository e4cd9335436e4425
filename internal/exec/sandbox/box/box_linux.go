package box

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/fdpass"
	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

func init() {
	if len(os.Args) == 1 && os.Args[0] == wire.ProgramName {
		go run()
		reapOrphans()
	}
}

// A box serves the commands of one policy.
type box struct {
	policy   policy.Policy
	way      way
	confined rights.Thread

	turn  sync.Mutex // held for each fork
	forks int
}

// run serves the pool, and ends the process when that hangs up.
func run() {
	defer syscall.Exit(0) // os.Exit would pause for a second under the race detector.
	syscall.CloseOnExec(wire.ControlFD)
	reserveDescriptors()
	control := wire.NewConn(os.NewFile(wire.ControlFD, "control"))
	var setup wire.Setup
	if _, err := control.Receive(&setup); err != nil {
		return
	}
	b := &box{policy: setup.Policy}
	files, err := b.confine(wire.Kind{Way: setup.Way, Level: setup.Policy.Level})
	if err != nil {
		_ = control.Send(wire.Confined{Error: err.Error()})
		return
	}
	surviveSignals()
	if err := control.Send(wire.Confined{}, files...); err != nil {
		return
	}
	fdpass.CloseAll(files)
	for {
		sockets, err := control.Receive(&wire.Call{})
		if err != nil && !errors.Is(err, syscall.EMFILE) {
			return
		}
		for _, socket := range sockets {
			go b.serve(wire.NewConn(socket))
		}
	}
}

// reserveDescriptors keeps the files that pass through the box off the low numbers. Process
// trees are known by a file at one of those, and the box must not be taken for a member.
func reserveDescriptors() {
	const reserved = 32
	for {
		fd, err := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, 0)
		if err != nil || fd >= reserved {
			return
		}
	}
}

func (b *box) confine(kind wire.Kind) (files []*os.File, err error) {
	b.way = ways[kind]
	if b.way.confine == nil {
		return nil, fmt.Errorf("there is no level %q", kind.Level)
	}
	b.confined = rights.NewThread()
	b.confined.Run(func() { files, err = b.way.confine(b.policy) })
	if err != nil {
		return nil, err
	}
	return files, os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// surviveSignals keeps a command's "kill $PPID" from ending the box. The signals are caught
// and not ignored, since commands would inherit that.
func surviveSignals() {
	dropped := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(s) {
			signal.Notify(dropped, s)
		}
	}
}

// reapOrphans does the duty of pid 1 or a subreaper, and never returns. It must run on the main thread:
// orphans become children of that thread, while commands are children of the confined
// one and must stay zombies until they are released.
func reapOrphans() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	for {
		if pid, _ := unix.Wait4(-1, nil, unix.WNOHANG|unix.WNOTHREAD|unix.WALL, nil); pid <= 0 {
			<-exits
		}
	}
}
