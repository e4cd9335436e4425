package workspace

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
)

// A system call on a mount whose server has gone may never return, and no context
// can end it. A probe tells such a hang from slow work: it is one statfs, which a
// network file system always passes to its server.
const (
	// probeEvery is how often a directory is probed while somebody waits for it.
	probeEvery = 100 * time.Millisecond
	// hangTime is how long a probe may take before its directory counts as hung.
	hangTime = time.Second
	// maxProbes bounds the threads that are stuck in probes.
	maxProbes = 1024
)

// ErrHung is a directory whose file system does not answer.
var ErrHung = fmt.Errorf("%w: the directory does not answer", session.ErrUnavailable)

func hungError(dir string) error {
	return fmt.Errorf("%w: %.300q; check its mount", ErrHung, dir)
}

// probes holds the running probes, at most one for each directory. It is global, because
// the threads that it limits belong to the process and not to one host.
var probes = struct {
	sync.RWMutex
	byDir map[string]*probe
}{byDir: map[string]*probe{}}

type probe struct {
	answered chan struct{}
	overdue  chan struct{}
}

// startProbe returns dir's running probe, or starts one. It returns nil at maxProbes.
func startProbe(dir string) *probe {
	probes.Lock()
	defer probes.Unlock()
	p := probes.byDir[dir]
	if p != nil || len(probes.byDir) >= maxProbes {
		return p
	}
	p = &probe{answered: make(chan struct{}), overdue: make(chan struct{})}
	probes.byDir[dir] = p
	go func() {
		timer := lag.AfterFunc(hangTime, func() { close(p.overdue) })
		_ = syscall.Statfs(dir, new(syscall.Statfs_t)) // An error is an answer too.
		timer.Stop()
		probes.Lock()
		delete(probes.byDir, dir)
		probes.Unlock()
		close(p.answered)
	}()
	return p
}

// overdueProbe returns the overdue probe of dir or of a directory above it, or nil.
func overdueProbe(dir string) *probe {
	probes.RLock()
	defer probes.RUnlock()
	for len(probes.byDir) > 0 {
		if p := probes.byDir[dir]; p != nil {
			select {
			case <-p.overdue:
				return p
			default:
			}
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			break
		}
		dir = parent
	}
	return nil
}

// Hung reports whether dir is known not to answer. It touches no file, so an actor
// may call it.
func Hung(dir string) bool { return overdueProbe(dir) != nil }

// answers probes dir, and reports whether it answered within hangTime.
func answers(dir string) bool {
	if Hung(dir) {
		return false
	}
	p := startProbe(dir)
	if p == nil {
		return true // Too many probes are running, so assume the best.
	}
	select {
	case <-p.answered:
		return true
	case <-p.overdue:
		return false
	}
}

// Await returns once dir is not known to be hung, or with ctx's error.
func Await(ctx context.Context, dir string) error {
	p := overdueProbe(dir)
	if p == nil {
		return ctx.Err()
	}
	select {
	case <-p.answered:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// UntilHung returns a context that also ends if dir stops answering. Its cause is
// then [ErrHung].
func UntilHung(parent context.Context, dir string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if Hung(dir) {
		cancel(hungError(dir))
	}
	// Most work is done before the first probe, and costs no goroutine.
	timer := time.AfterFunc(probeEvery, func() {
		tick := time.NewTicker(probeEvery)
		defer tick.Stop()
		for answers(dir) {
			select {
			case <-tick.C:
			case <-ctx.Done():
				return
			}
		}
		cancel(hungError(dir))
	})
	return ctx, func() {
		timer.Stop()
		cancel(nil)
	}
}
