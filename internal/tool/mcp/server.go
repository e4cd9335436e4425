package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
)

// relistPause is the least time between two listings of a server's tools.
const relistPause = 100 * time.Millisecond

// A server is one configuration in one directory. While it is awake, a
// supervisor keeps a link to it. Asleep, it keeps its tools, and a call wakes it.
type server struct {
	pool    *Pool
	place   *place
	name    string
	config  Config
	created time.Time

	// Under Pool.mu.
	state   State
	title   string
	tools   []definition
	link    *link         // nil unless connected
	tried   bool          // the first attempt to connect has ended
	down    bool          // the last attempt to connect failed
	retired bool          // removed or replaced
	changed chan struct{} // closed and replaced when any of the above changes

	calls   int
	used    time.Time
	idle    *time.Timer
	stop    context.CancelCauseFunc // of the supervisor; nil while asleep
	stopped chan struct{}           // the last supervisor has ended; nil if there was none
}

func newServer(p *Pool, at *place, name string, c Config) *server {
	s := &server{pool: p, place: at, name: name, config: c.withDefaults(), created: time.Now()}
	s.state, s.changed = State{Status: Pending}, make(chan struct{})
	if c.Disabled {
		s.state, s.tried = State{Status: Disabled}, true
	}
	return s
}

func (s *server) awake() bool { return s.stop != nil }

// wake notes a use, and starts a supervisor if there is none.
func (s *server) wake() {
	s.used = time.Now()
	if s.awake() || s.retired || s.config.Disabled {
		return
	}
	ctx, stop := context.WithCancelCause(context.Background())
	previous, stopped := s.stopped, make(chan struct{})
	s.stop, s.stopped = stop, stopped
	s.idle = time.AfterFunc(s.pool.limits.idle, s.sleepIfIdle)
	s.pool.supervisors.Go(func() {
		defer close(stopped)
		if previous != nil {
			<-previous
		}
		s.supervise(ctx)
	})
}

func (s *server) sleepIfIdle() {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.calls > 0 {
		s.used = time.Now()
	}
	if left := s.pool.limits.idle - time.Since(s.used); left > 0 && s.awake() {
		s.idle.Reset(left)
	} else {
		s.sleep()
	}
}

func (s *server) sleep() {
	if s.awake() {
		s.stop(errors.New("it was stopped"))
		s.idle.Stop()
		s.stop, s.link, s.down, s.state = nil, nil, false, State{Status: Pending}
	}
}

func (s *server) retire() {
	s.sleep()
	s.retired = true
	s.broadcast()
}

func (s *server) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// await releases Pool.mu until done holds, s is retired, or the time is up.
func (s *server) await(ctx context.Context, deadline time.Time, done func() bool) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	for !done() && !s.retired && ctx.Err() == nil {
		changed := s.changed
		s.pool.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.pool.mu.Lock()
	}
}

// publish makes a change for the supervisor of ctx, unless that was dismissed.
func (s *server) publish(ctx context.Context, change func()) {
	s.pool.mu.Lock()
	if ctx.Err() != nil {
		s.pool.mu.Unlock()
		return
	}
	state, tools := s.state, s.tools
	change()
	retooled := !slices.Equal(tools, s.tools)
	if retooled {
		s.place.version = 0
	}
	news := retooled || state != s.state
	s.tried = true
	s.broadcast()
	s.pool.mu.Unlock()
	if news {
		s.notify()
	}
}

func (s *server) notify() { s.pool.options.OnChange(s.place.directory, s.name) }

// supervise keeps the server connected until ctx ends.
func (s *server) supervise(ctx context.Context) {
	restarts := s.pool.limits.restarts
	for failures := 1; ctx.Err() == nil; failures++ {
		uptime, err := s.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		if uptime > restarts.Max {
			failures = 1
		}
		pause := restarts.Delay(failures)
		state := State{Failed, s.config.describe(err)}
		if errors.Is(err, errUnauthorized) {
			state.Status = NeedsAuth
		}
		s.pool.options.Logger.Warn("MCP server failed", zap.String("directory", s.place.directory),
			zap.String("server", s.name), zap.String("error", state.Error), zap.Duration("retry", pause))
		s.publish(ctx, func() {
			// The tools outlast a crash, so that a restart does not change the model's prompt.
			s.state = state
			s.down = uptime == 0
			if s.down {
				s.tools = nil
			}
		})
		await.Sleep(ctx, pause)
	}
}

// serve is the life of one link. uptime is zero if it never became usable.
func (s *server) serve(ctx context.Context) (uptime time.Duration, err error) {
	p := s.pool
	if !p.reserve(&p.running, p.limits.running) {
		p.makeRoom() // for the next attempt
		return 0, fmt.Errorf("the host already runs %d MCP servers, which is its limit", p.limits.running)
	}
	defer p.free(&p.running)
	l, err := s.connect(ctx)
	if err != nil {
		return 0, err
	}
	if err := s.relist(ctx, l); err != nil {
		return 0, l.close(err)
	}
	began := time.Now()
	err = s.follow(ctx, l)
	s.publish(ctx, func() { s.link = nil })
	return max(time.Since(began), 1), l.close(err)
}

// follow keeps the tools up to date until the link ends. A listing also tests a
// server that left a call unanswered.
func (s *server) follow(ctx context.Context, l *link) error {
	for {
		select {
		case <-l.life.Done():
			return context.Cause(l.life)
		case <-l.resourcesChanged:
			s.notify()
		case <-l.toolsInDoubt:
			if err := s.relist(ctx, l); err != nil {
				if !s.busy() {
					return err
				}
				l.toolsInDoubt.Raise() // It may do one thing at a time, and be at work.
			}
		}
		select {
		case <-l.life.Done():
		case <-time.After(relistPause):
		}
	}
}

func (s *server) relist(ctx context.Context, l *link) error {
	tools, err := l.listTools(s.config.Catalog)
	if err != nil {
		return fmt.Errorf("list its tools: %w", err)
	}
	s.publish(ctx, func() {
		s.state, s.link, s.down, s.tools, s.title = State{Status: Connected}, l, false, tools, l.title()
	})
	return nil
}

func (s *server) busy() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.calls > 0
}

// reserve counts one more, unless that would pass limit.
func (p *Pool) reserve(count *int, limit int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if *count >= limit {
		return false
	}
	*count++
	return true
}

func (p *Pool) free(count *int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	*count--
}
