package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/identity"
)

const defaultGrace = 2 * time.Second

// limits bound what a pool holds, and how long it holds it.
type limits struct {
	running       int // servers connected at once, in all directories
	runningOfUser int // of those, for one user other than the built-in admin
	added         int // servers added at run time to one directory by the built-in admin, or to all by another user
	directories   int // remembered; past it, those whose servers are stopped are forgotten
	calls         int // in flight on one server
	messages      int // from one server in a second

	idle      time.Duration // unused, before a server is stopped
	evictable time.Duration // unused, before a server is stopped to make room for another
	restarts  backoff.Policy
}

var defaultLimits = limits{
	running:       256,
	runningOfUser: 64,
	added:         64,
	directories:   1024,
	calls:         256,
	messages:      10_000,
	idle:          30 * time.Minute,
	evictable:     time.Minute,
	restarts:      backoff.Policy{Min: 250 * time.Millisecond, Max: time.Minute},
}

// Options configure a Pool. Only local servers need Processes.
type Options struct {
	// Processes returns what runs a user's programs.
	Processes func(user string) exec.Executor
	// IsMember, if set, reports whether a user is a member now. That needs Sandbox.
	IsMember func(user string) bool
	// IsShared, if set, reports whether a member can change a directory's files. That needs Sandbox.
	IsShared func(directory string) bool
	// Sandbox, if set, returns what confines a server.
	Sandbox func(Program) (*policy.Policy, error)
	Grace   time.Duration // given to a cancelled call; 2 s when 0
	Logger  *zap.Logger
	// OnChange is told that a server's status, tools or resources changed. It
	// may be called concurrently, and may use the pool but not close it.
	OnChange func(at identity.Scope, server string)
}

// A Program is a server as its sandbox must know it.
type Program struct {
	identity.Scope
	// Dir is where it starts, and Argv names the files that it may read as its own.
	Dir  string
	Argv []string
	// Apart, if set, names a sandbox whose processes and private folders are this program's alone.
	Apart string
}

// A Pool holds the servers of every directory and user. It is safe for concurrent use.
type Pool struct {
	options     Options
	limits      limits
	supervisors sync.WaitGroup

	mu      sync.Mutex // also guards every serverGroup and server
	groups  map[identity.Scope]*serverGroup
	running int
	// runningOf has each user's part of running.
	runningOf map[string]int
	version   uint64
	closed    bool
}

// Status is a server as GET /api/mcp shows it.
type Status struct {
	Name  string `json:"name"`
	Title string `json:"title,omitempty"`
	State State  `json:"status"`
}

// State says whether a server can be used, and if it failed, why.
type State struct {
	Status string `json:"status"`
	Error  string `json:"error,omitempty"`
}

// The values of [State.Status].
const (
	Pending   = "pending"
	Connected = "connected"
	Disabled  = "disabled"
	Failed    = "failed"
	NeedsAuth = "needs_auth"
)

// NewPool returns a pool that holds nothing until its first use.
func NewPool(o Options) *Pool {
	o.Grace = cmp.Or(o.Grace, defaultGrace)
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	if o.OnChange == nil {
		o.OnChange = func(identity.Scope, string) {}
	}
	if o.IsMember == nil {
		o.IsMember = func(string) bool { return false }
	}
	return &Pool{options: o, groups: map[identity.Scope]*serverGroup{}, runningOf: map[string]int{}, limits: defaultLimits}
}

// Tools returns the tools of a scope's servers, sorted by name. It waits only
// for a server's first connection, and only until its startup timeout. The
// version changes when the tools do, and is zero when there are no servers.
func (p *Pool) Tools(
	ctx context.Context, at identity.Scope, configured map[string]Config,
) (tools []Tool, version uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	group := p.useAndWait(ctx, at, configured)
	if group == nil {
		return nil, 0
	}
	if group.version == 0 {
		p.version++
		group.tools = toolsOf(group.sorted())
		group.version = p.version
	}
	return group.tools, group.version
}

// Status lists a scope's servers by name. It starts them and does not wait.
func (p *Pool) Status(at identity.Scope, configured map[string]Config) []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := []Status{}
	for _, s := range p.use(at, configured).sorted() {
		list = append(list, Status{Name: s.name, Title: s.title, State: s.state})
	}
	return list
}

// Failures returns the states of a scope's servers that have failed. It starts none.
func (p *Pool) Failures(at identity.Scope) map[string]State {
	p.mu.Lock()
	defer p.mu.Unlock()
	failures := map[string]State{}
	for _, s := range p.groups[at].sorted() {
		if s.state.Error != "" {
			failures[s.name] = s.state
		}
	}
	return failures
}

// Directories returns the directories with a server that is running or being restarted.
func (p *Pool) Directories() (directories []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at, group := range p.groups {
		if slices.ContainsFunc(group.sorted(), (*server).awake) {
			directories = append(directories, at.Directory)
		}
	}
	return directories
}

// Release stops all users' servers in a directory until their next use. It leaves one with a
// call in flight running, and then reports false.
func (p *Pool) Release(directory string) (all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all = true
	for at, group := range p.groups {
		if at.Directory != directory {
			continue
		}
		for _, s := range group.servers {
			if s.calls > 0 {
				all = false
			} else {
				s.sleep()
			}
		}
	}
	return all
}

// admit counts one more connected server of a user's, until [Pool.dismiss]. If there is no room,
// it tries to make some for the next attempt.
func (p *Pool) admit(user string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if user != "" && p.runningOf[user] >= p.limits.runningOfUser {
		p.makeRoom(func(s *server) bool { return s.group.scope.User == user })
		return fmt.Errorf("the host already runs %d MCP servers for this user, which is one user's share", p.limits.runningOfUser)
	}
	if p.running >= p.limits.running {
		p.makeRoom(func(*server) bool { return true })
		return fmt.Errorf("the host already runs %d MCP servers, which is its limit", p.limits.running)
	}
	p.running++
	p.runningOf[user]++
	return nil
}

func (p *Pool) dismiss(user string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running--
	p.runningOf[user]--
}

// makeRoom stops the eligible server that has been unused longest, if that is long enough.
func (p *Pool) makeRoom(eligible func(*server) bool) {
	var oldest *server
	for _, group := range p.groups {
		for _, s := range group.servers {
			if s.connection == nil || s.calls > 0 || !eligible(s) {
				continue
			}
			if oldest == nil || s.used.Before(oldest.used) {
				oldest = s
			}
		}
	}
	if oldest != nil && time.Since(oldest.used) >= p.limits.evictable {
		oldest.sleep()
	}
}

// Close stops every server, and returns when their processes are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	for _, group := range p.groups {
		for name := range group.servers {
			group.drop(name)
		}
	}
	p.mu.Unlock()
	p.supervisors.Wait()
}
