package mcp

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/identity"
)

// relistPause is the least time between two listings of a server's tools.
const relistPause = 100 * time.Millisecond

// A server is one configuration in one scope. While it is awake, a supervisor
// goroutine keeps it connected. An unused server is put to sleep: it is disconnected,
// but its tools stay listed, and the next call wakes it.
type server struct {
	pool   *Pool
	group  *serverGroup
	name   string
	config Config
	// added says that a client has added it, and no file.
	added   bool
	created time.Time

	// Under Pool.mu.
	state        State
	title        string
	tools        []definition
	instructions string
	connection   *connection   // nil unless connected
	tried        bool          // the first attempt to connect has ended
	down         bool          // the last attempt to connect failed
	retired      bool          // removed or replaced
	changed      chan struct{} // closed and replaced when any of the above changes

	began   *trust // of the last attempt to connect, or nil
	calls   int
	used    time.Time
	idle    *time.Timer
	stop    context.CancelCauseFunc // of the supervisor; nil while asleep
	stopped chan struct{}           // the last supervisor has ended; nil if there was none
}

func newServer(p *Pool, group *serverGroup, name string, c Config) *server {
	s := &server{
		pool:    p,
		group:   group,
		name:    name,
		config:  c.withDefaults(),
		added:   group.overrides[name] != nil,
		created: time.Now(),
		state:   State{Status: Pending},
		changed: make(chan struct{}),
	}
	if c.Disabled {
		s.state = State{Status: Disabled}
		s.tried = true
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
	previous := s.stopped
	stopped := make(chan struct{})
	s.stop = stop
	s.stopped = stopped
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
		s.stop = nil
		s.connection = nil
		s.down = false
		s.state = State{Status: Pending}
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

// publish runs a supervisor's change under Pool.mu, and tells those who wait for it. It does
// nothing if ctx, the supervisor's context, has ended: another supervisor may have taken over.
func (s *server) publish(ctx context.Context, change func()) {
	s.pool.mu.Lock()
	if ctx.Err() != nil {
		s.pool.mu.Unlock()
		return
	}
	state, tools, instructions := s.state, s.tools, s.instructions
	change()
	toolsChanged := !slices.Equal(tools, s.tools) || instructions != s.instructions
	if toolsChanged {
		s.group.version = 0
	}
	changed := toolsChanged || state != s.state
	s.tried = true
	s.broadcast()
	s.pool.mu.Unlock()
	if changed {
		s.notify()
	}
}

func (s *server) notify() { s.pool.options.OnChange(s.group.scope, s.name) }

// supervise keeps the server connected until ctx ends.
func (s *server) supervise(ctx context.Context) {
	restarts := s.pool.limits.restarts
	for failures := 1; ctx.Err() == nil; failures++ {
		uptime, err := s.serve(ctx)
		if ctx.Err() != nil {
			return
		}
		if uptime > 0 && errors.Is(err, errExpired) {
			// Nothing has failed, and a call waits for the new session. The pause only holds
			// back the requests to a server that forgets each session at once.
			await.Sleep(ctx, relistPause-uptime)
			failures = 0
			continue
		}
		if uptime > restarts.Max {
			failures = 1
		}
		pause := restarts.Delay(failures)
		state := State{Status: Failed, Error: s.config.describe(err)}
		if errors.Is(err, errUnauthorized) {
			state.Status = NeedsAuth
		}
		s.pool.options.Logger.Warn("MCP server failed", zap.String("directory", s.group.scope.Directory),
			zap.String("user", identity.UserOf(s.group.scope.User)),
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

// serve connects, and returns when the connection ends. uptime is zero if it never became usable.
func (s *server) serve(ctx context.Context) (uptime time.Duration, err error) {
	p := s.pool
	if err := p.admit(s.group.scope.User); err != nil {
		return 0, err
	}
	defer p.dismiss(s.group.scope.User)
	conn, err := s.connect(ctx)
	if err != nil {
		return 0, err
	}
	if err := s.relist(ctx, conn); err != nil {
		return 0, conn.close(err)
	}
	began := time.Now()
	err = s.follow(ctx, conn)
	s.publish(ctx, func() { s.connection = nil })
	uptime = max(time.Since(began), 1)
	if !errors.Is(err, errExpired) {
		return uptime, conn.close(err)
	}
	// Closing now would leave the calls in flight in doubt.
	p.supervisors.Go(func() {
		conn.users.Wait()
		_ = conn.close(errExpired) // The reason is known.
	})
	return uptime, errExpired
}

// follow keeps the tools up to date until the connection ends. A listing also tests a
// server that left a call unanswered.
func (s *server) follow(ctx context.Context, conn *connection) error {
	for {
		select {
		case <-conn.current.Done():
			return context.Cause(conn.current)
		case <-conn.resourcesChanged:
			s.notify()
		case <-conn.toolsStale:
			if err := s.relist(ctx, conn); err != nil {
				if !s.busy() {
					return err
				}
				conn.toolsStale.Raise() // The server may handle one request at a time. Try again later.
			}
		}
		select {
		case <-conn.current.Done():
		case <-time.After(relistPause):
		}
	}
}

func (s *server) relist(ctx context.Context, conn *connection) error {
	tools, err := conn.listTools(s.config.Catalog)
	if err != nil {
		return fmt.Errorf("list its tools: %w", err)
	}
	s.publish(ctx, func() {
		s.state = State{Status: Connected}
		s.connection = conn
		s.down = false
		s.tools = tools
		s.title = conn.title()
		s.instructions = conn.instructions()
	})
	return nil
}

func (s *server) busy() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.calls > 0
}

// reserve increments a counter that p.mu guards. It returns false if the counter is at its limit.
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
