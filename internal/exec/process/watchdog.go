package process

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/secret"
)

const (
	// A watchdog that keeps dying is restarted ever more slowly.
	firstRestart   = time.Millisecond
	slowestRestart = 5 * time.Second

	// maxStall is how long a watchdog may leave its pipe full. Then it is
	// replaced.
	maxStall = time.Second
)

// A watchdog supervises the process that kills the host's trees when the host dies or
// its lease runs out. That process's stdin is a pipe from the host, called the lifeline:
// it carries lease renewals, and its end means that the host has died.
//
// The process finds trees by the host's name, so it also finds one that the host had no
// time to announce. Announcing a root only adds that root's session to the search.
type watchdog struct {
	host    string
	secrets *secret.List
	log     *zap.Logger
	cancel  context.CancelFunc
	done    sync.WaitGroup

	mu       sync.Mutex
	cmd      *exec.Cmd
	lifeline *os.File
	roots    map[identity]bool
	lease    deadline
}

func startWatchdog(host string, lease deadline, secrets *secret.List, log *zap.Logger) (*watchdog, error) {
	ctx, cancel := context.WithCancel(context.Background())
	w := &watchdog{
		host:    host,
		secrets: secrets,
		log:     log,
		cancel:  cancel,
		roots:   map[identity]bool{},
		lease:   lease,
	}
	if err := w.spawn(ctx); err != nil {
		cancel()
		return nil, err
	}
	w.done.Go(func() { w.supervise(ctx) })
	return w, nil
}

// spawn starts a watchdog process, which is killed when ctx ends.
func (w *watchdog) spawn(ctx context.Context) error {
	path, err := executable()
	if err != nil {
		return err
	}
	stdin, lifeline, err := newLifeline()
	if err != nil {
		return err
	}
	defer stdin.Close()
	cmd := exec.CommandContext(ctx, path)
	cmd.Args = []string{watchdogName}
	cmd.Env = append(w.secrets.Environ(), watchdogVariable+"="+w.host, "GOMAXPROCS=1")
	cmd.Dir = "/"
	cmd.Stdin = stdin
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cmd = cmd
	w.lifeline = lifeline
	for root := range w.roots {
		w.send(root.pid, root.start, true)
	}
	w.send(leaseWord, int64(w.lease))
	return nil
}

func (w *watchdog) supervise(ctx context.Context) {
	restarts := backoff.Policy{Min: firstRestart, Max: slowestRestart}
	failures := 0
	for {
		began := time.Now()
		err := w.cmd.Wait()
		w.lifeline.Close()
		if time.Since(began) > restarts.Max {
			failures = 0
		}
		for {
			if ctx.Err() != nil {
				return
			}
			w.log.Warn("restarting the process watchdog", zap.Error(err))
			failures++
			if !restarts.Sleep(ctx, failures) {
				return
			}
			if err = w.spawn(ctx); err == nil {
				break
			}
		}
	}
}

func (w *watchdog) add(root identity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.roots[root] = true
	w.send(root.pid, root.start, true)
}

func (w *watchdog) remove(root identity) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.roots, root)
	w.send(root.pid, root.start, false)
}

func (w *watchdog) setLease(d deadline) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lease = d
	w.send(leaseWord, int64(d))
}

func (w *watchdog) send(words ...any) {
	_ = w.lifeline.SetWriteDeadline(time.Now().Add(maxStall))
	if _, err := fmt.Fprintln(w.lifeline, words...); err != nil {
		_ = w.cmd.Process.Kill() // supervise starts another, which is sent the whole state.
	}
}

func (w *watchdog) stop() {
	w.cancel()
	w.done.Wait()
}

// newLifeline returns a pipe whose write end a forked child keeps open until its exec.
// So the watchdog sees the end of the pipe only once every child carries its label.
func newLifeline() (r, w *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if err := syscall.Pipe(ends[:]); err != nil {
		return nil, nil, err
	}
	syscall.CloseOnExec(ends[0])
	r = os.NewFile(uintptr(ends[0]), "lifeline")
	_ = syscall.SetNonblock(ends[1], true) // For the write deadline.
	if w, err = moveHigh(ends[1]); err != nil {
		r.Close()
		return nil, nil, err
	}
	return r, w, nil
}

// moveHigh moves fd above the numbers that a child sets up before its exec.
func moveHigh(fd int) (*os.File, error) {
	defer unix.Close(fd)
	high, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, labelFD+1)
	if err != nil {
		return nil, fmt.Errorf("duplicate a descriptor: %w", err)
	}
	return os.NewFile(uintptr(high), "descriptor"), nil
}
