package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/limits"
	"github.com/troupe/troupe/internal/exec/priority"
	"github.com/troupe/troupe/internal/exec/sandbox"
)

const (
	// aliveTimeout is how long Alive tries to get a certain answer. After that it reports true.
	aliveTimeout = time.Second

	// stuckAfter is how long a tree may outlive KILL before the log says so.
	stuckAfter = 5 * time.Second
)

// ErrStopped is returned by a Start that comes after Stop or Close.
var ErrStopped = errors.New("the process tree has been stopped")

// Ended counts the processes that had to be ended.
type Ended struct {
	Processes int // all that were signalled
	Killed    int // those of them that got KILL
}

// A Tree is all the processes of one tool call. It is safe for concurrent use.
type Tree struct {
	manager *Manager
	marker  string
	members set
	stop    sync.Once

	mu        sync.Mutex
	processes []*Process
	cgroup    cgroup          // "" when the process table is searched instead
	limited   *limits.Command // may be nil
	admitted  bool
	stopping  bool
	released  bool
}

// Start runs c as a root of the tree.
func (t *Tree) Start(c Command) (*Process, error) {
	if !markerPattern.MatchString(t.marker) {
		return nil, fmt.Errorf("process tree marker %q is not made of letters, digits and dashes", t.marker)
	}
	labels := withOuterLabels(t.manager.host + "/" + t.marker)
	cmd, err := prepare(c, labels)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopping {
		return nil, ErrStopped
	}
	if !t.admitted {
		if t.cgroup, err = t.manager.admit(t); err != nil {
			return nil, err
		}
		t.admitted = true
	}
	attachment, err := t.attach(cmd, labels)
	if err != nil {
		return nil, err
	}
	defer attachment.Close()
	p, err := startProcess(t.manager.pool, t.limited, c, cmd)
	if errors.Is(err, sandbox.ErrLost) {
		t.search(0) // The root is not known, but Stop must find it.
	}
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", c.Argv[0], err)
	}
	priority.LowerSession(p.root.Pid)
	t.track(p)
	return p, nil
}

// attach binds cmd to the tree from its first instruction, by the cgroup or else
// by the label descriptor. The caller closes the file, which may be nil.
func (t *Tree) attach(cmd *sandbox.Command, labels string) (*os.File, error) {
	if t.cgroup != "" {
		dir, err := os.Open(string(t.cgroup))
		cmd.Cgroup = dir
		return dir, err
	}
	label, err := labelFile(labels)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, nil
	}
	cmd.Files = append(make([]*os.File, labelFD), label)
	return label, err
}

func (t *Tree) track(p *Process) {
	t.processes = append(t.processes, p)
	t.search(p.id.start)
	t.members.mu.Lock()
	defer t.members.mu.Unlock()
	t.members.roots = append(t.members.roots, p.id)
}

// search tells the set where its members are, the first of which started no earlier than since.
func (t *Tree) search(since uint64) {
	s := &t.members
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case t.cgroup != "":
		s.cgroups = []cgroup{t.cgroup}
	case s.scanner == nil:
		ofTree := func(host, marker string) bool { return host == t.manager.host && marker == t.marker }
		s.scanner = &scanner{table: &t.manager.table, since: since, match: ofTree}
	}
}

// Alive reports whether any process of the tree is left.
func (t *Tree) Alive() bool {
	if !t.inUse() {
		return false
	}
	ctx, cancel := context.WithTimeout(context.Background(), aliveTimeout)
	defer cancel()
	var members []proc
	var gone bool
	_ = poll(ctx, endingPoll, func() bool {
		members, gone = t.members.list()
		return gone || len(members) > 0
	})
	return !gone
}

// WaitGone returns nil once the last process has gone, or else ctx's error.
func (t *Tree) WaitGone(ctx context.Context) error {
	if !t.inUse() {
		return nil
	}
	return t.members.wait(ctx, waitingPoll)
}

func (t *Tree) inUse() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.processes) > 0 && !t.released
}

// Stop ends the tree: TERM, and KILL after the grace period. It returns only
// when every process is seen gone, however long that takes, and frees what the
// tree holds. Every call waits for that, and returns the same total.
func (t *Tree) Stop() Ended {
	t.stop.Do(func() {
		t.mu.Lock()
		t.stopping = true // From here on, Start changes no field.
		t.mu.Unlock()
		if t.admitted {
			t.end()
			t.release()
		}
	})
	return t.members.ended()
}

// Kill ends the tree with no grace period, also during a Stop. It returns when every
// process is seen gone. The caller must still call Stop.
func (t *Tree) Kill() {
	t.mu.Lock()
	t.stopping = true
	t.mu.Unlock()
	_ = t.members.kill(context.Background()) // kill fails only when its context ends.
}

// Ended counts the processes that have been signalled so far.
func (t *Tree) Ended() Ended { return t.members.ended() }

func (t *Tree) end() {
	members, gone := t.members.list()
	if gone {
		return
	}
	grace, cancel := t.manager.gracePeriod()
	defer cancel()
	if grace.Err() == nil {
		// TERM goes out once, so that a handler's own commands can run. A
		// stopped process acts on it only after CONT.
		t.members.signal(members, syscall.SIGTERM, syscall.SIGCONT)
		if t.members.wait(grace, endingPoll) == nil {
			return
		}
	}
	stuck := time.AfterFunc(stuckAfter, func() {
		t.manager.log.Warn("process tree outlives KILL; still waiting", zap.String("marker", t.marker))
	})
	defer stuck.Stop()
	_ = t.members.kill(context.Background()) // kill fails only when its context ends.
}

func (t *Tree) release() {
	t.mu.Lock()
	t.released = true
	t.mu.Unlock()
	t.members.clear()
	for _, p := range t.processes {
		p.release()
	}
	if t.cgroup != "" {
		if err := t.cgroup.remove(); err != nil {
			t.manager.log.Warn("cgroup left behind", zap.Error(err))
		}
	}
	t.manager.forget(t)
}
