package process

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/internal/base/backoff"
)

// Polls begin quickly, since most processes go at once, and then slow down.
const (
	firstPoll   = 200 * time.Microsecond
	endingPoll  = 20 * time.Millisecond
	waitingPoll = 250 * time.Millisecond
)

// A set is the processes of one or more trees, and the means to end them.
type set struct {
	mu      sync.Mutex
	roots   []identity // each leads a session and a process group
	cgroups []cgroup
	scanner *scanner // nil when the cgroups hold everything

	signalled, killed map[identity]bool
}

// list returns the live members. When there is none and gone is false, the
// answer is not known yet.
func (s *set) list() (members []proc, gone bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gone = true
	if s.scanner != nil {
		members, gone = s.scanner.find(s.roots)
	}
	for _, c := range s.cgroups {
		if c.populated() {
			members = append(members, c.members()...)
			gone = false
		}
	}
	for _, root := range s.roots {
		p, ok := root.current()
		if !ok || p.dead {
			continue
		}
		if !slices.ContainsFunc(members, func(m proc) bool { return m.pid == p.pid }) {
			members = append(members, p)
			gone = false
		}
	}
	return members, gone
}

// signal sends the signals once to each member. The roots' groups get them as
// groups, which also reaches a child forked since the members were listed.
func (s *set) signal(members []proc, signals ...syscall.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	groups := make(map[int]bool, len(s.roots))
	for _, root := range s.roots {
		_, exists := root.current()
		groups[root.pid] = exists
		if exists {
			for _, sig := range signals {
				_ = syscall.Kill(-root.pid, sig) // The group may be empty.
			}
		}
	}
	if s.signalled == nil {
		s.signalled = map[identity]bool{}
		s.killed = map[identity]bool{}
	}
	kill := slices.Contains(signals, syscall.SIGKILL)
	if kill {
		for _, c := range s.cgroups {
			c.kill()
		}
	}
	for _, p := range members {
		if !groups[p.group] {
			p.signal(signals...)
		}
		s.signalled[p.identity] = true
		if kill {
			s.killed[p.identity] = true
		}
	}
}

// kill sends KILL until the set is seen empty or ctx ends.
func (s *set) kill(ctx context.Context) error {
	return poll(ctx, endingPoll, func() bool {
		members, gone := s.list()
		if !gone {
			s.signal(members, syscall.SIGKILL)
		}
		return gone
	})
}

// wait returns once the set is seen empty or ctx ends. It searches again only
// when the member that it is watching has gone.
func (s *set) wait(ctx context.Context, slowest time.Duration) error {
	var members []proc
	return poll(ctx, slowest, func() (gone bool) {
		if len(members) == 0 || !members[0].running() {
			members, gone = s.list()
		}
		return gone
	})
}

// clear empties the set for good, before the roots' pids can be reused.
func (s *set) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roots = nil
	s.cgroups = nil
	s.scanner = nil
}

func (s *set) ended() Ended {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Ended{Processes: len(s.signalled), Killed: len(s.killed)}
}

// poll calls done, at least once, until it reports true or ctx ends.
func poll(ctx context.Context, slowest time.Duration, done func() bool) error {
	pauses := backoff.Policy{Min: firstPoll, Max: slowest}
	for attempt := 1; !done(); attempt++ {
		if !pauses.Sleep(ctx, attempt) {
			return ctx.Err()
		}
	}
	return nil
}
