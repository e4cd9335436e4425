package keeper

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/secret"
)

// An output takes what a root prints, and then its exit. It passes both to the host that
// follows it. A host that reads slowly slows the command down, and one that has gone does not.
type output struct {
	// secrets is nil if the output is passed on as it is.
	secrets *secret.List
	// follower is the pipe to the host. It is not under mu, so that it can be replaced during a write.
	follower atomic.Pointer[os.File]
	// replays counts those that have been asked for and are not over.
	replays sync.WaitGroup

	mu      sync.Mutex
	held    *held  // nil if nothing is held
	pending string // the end so far, which may be the start of a secret
	exit    *exit
	// current is the pipe that has had everything so far. It is nil or closed if nobody follows.
	current *os.File
	frame   []byte
}

func newOutput(pipe *os.File) *output {
	o := &output{current: pipe}
	o.follower.Store(pipe)
	return o
}

// interruptible takes over a pipe, and returns one whose Close ends a Write that is stuck.
func interruptible(pipe *os.File) (*os.File, error) {
	defer pipe.Close()
	fd, err := unix.FcntlInt(pipe.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("duplicate the output pipe", err)
	}
	_ = syscall.SetNonblock(fd, true) // The descriptor is valid.
	return os.NewFile(uintptr(fd), "output"), nil
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.secrets == nil {
		o.pass(p)
		return len(p), nil
	}
	var text string
	text, o.pending = o.secrets.RedactPiece(o.pending + string(p))
	o.pass([]byte(text))
	return len(p), nil
}

func (o *output) finish(e exit) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.pending != "" {
		o.pass([]byte(o.secrets.Redact(o.pending)))
	}
	o.exit = &e
	o.sendExit()
}

// follow gives pipe the place of the one before it, and replays the output into it. It does not wait.
func (o *output) follow(pipe *os.File) {
	o.follower.Swap(pipe).Close()
	o.replays.Go(func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.follower.Load() != pipe {
			return
		}
		o.current = pipe
		if o.held != nil {
			o.held.replay(o.send)
		}
		if o.exit != nil {
			o.sendExit()
		}
	})
}

// unfollow closes the pipe to the host, if there is one.
func (o *output) unfollow() { o.follower.Swap(nil).Close() }

// free drops what is held. A host that attaches to a tree and then reaps it still gets its output.
func (o *output) free() {
	o.replays.Wait()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.held != nil {
		o.held.free()
		o.held = nil
	}
}

func (o *output) pass(p []byte) {
	if len(p) == 0 {
		return
	}
	if o.held != nil {
		o.held.add(p)
	}
	o.send(outputFrame, p)
}

func (o *output) sendExit() {
	o.send(exitFrame, mustJSON(o.exit))
	o.closeCurrent()
}

func (o *output) send(kind byte, payload []byte) {
	if o.current == nil {
		return
	}
	o.frame = appendFrame(o.frame[:0], kind, payload)
	if _, err := o.current.Write(o.frame); err != nil {
		o.closeCurrent()
	}
}

func (o *output) closeCurrent() {
	o.current.Close()
	o.current = nil
	o.frame = nil
}
