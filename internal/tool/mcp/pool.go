package mcp

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/exec/process"
)

const defaultGrace = 2 * time.Second

// limits are fields so that tests can reach them.
type limits struct {
	running     int // servers connected at once, in all directories
	added       int // servers added at run time to one directory
	directories int // remembered; past it, those whose servers are stopped are forgotten
	calls       int // in flight on one server
	messages    int // from one server in a second

	idle      time.Duration // unused, before a server is stopped
	evictable time.Duration // unused, before a server is stopped to make room for another
	restarts  backoff.Policy
}

// Options configure a Pool. Only local servers need Processes.
type Options struct {
	Processes *process.Manager
	Grace     time.Duration // given to a cancelled call; 2 s when 0
	Logger    *zap.Logger
	// OnChange is told that a server's status, tools or resources changed. It
	// may be called concurrently, and may use the pool but not close it.
	OnChange func(directory, server string)
}

// A Pool holds the servers of every directory. It is safe for concurrent use.
type Pool struct {
	options     Options
	limits      limits
	supervisors sync.WaitGroup

	mu      sync.Mutex // also guards every place and server
	places  map[string]*place
	running int
	version uint64
	closed  bool
}

// A place is a directory with servers.
type place struct {
	directory  string
	servers    map[string]*server
	overrides  map[string]*Config // made at run time; nil removes a configured server
	overridden time.Time          // when overrides last changed

	tools   []Tool
	version uint64 // zero while tools is out of date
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
	o.Grace, o.Logger = cmp.Or(o.Grace, defaultGrace), cmp.Or(o.Logger, zap.NewNop())
	if o.OnChange == nil {
		o.OnChange = func(string, string) {}
	}
	return &Pool{options: o, places: map[string]*place{}, limits: limits{
		running: 256, added: 64, directories: 1024, calls: 256, messages: 10_000,
		idle: 30 * time.Minute, evictable: time.Minute,
		restarts: backoff.Policy{Min: 250 * time.Millisecond, Max: time.Minute},
	}}
}

// Tools returns the tools of directory's servers, sorted by name. It waits only
// for a server's first connection, and only until its startup timeout. The
// version changes when the tools do, and is zero when there are no servers.
func (p *Pool) Tools(ctx context.Context, directory string, configured map[string]Config) (tools []Tool, version uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := p.settled(ctx, directory, configured)
	if at == nil {
		return nil, 0
	}
	if at.version == 0 {
		p.version++
		at.tools, at.version = toolsOf(at.sorted()), p.version
	}
	return at.tools, at.version
}

// Status lists directory's servers by name. It starts them and does not wait.
func (p *Pool) Status(directory string, configured map[string]Config) []Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	list := []Status{}
	for _, s := range p.use(directory, configured).sorted() {
		list = append(list, Status{s.name, s.title, s.state})
	}
	return list
}

// Failures returns the states of directory's servers that have failed. It starts none.
func (p *Pool) Failures(directory string) map[string]State {
	p.mu.Lock()
	defer p.mu.Unlock()
	failures := map[string]State{}
	for _, s := range p.places[directory].sorted() {
		if s.state.Error != "" {
			failures[s.name] = s.state
		}
	}
	return failures
}

// Directories returns those with a server that is running or being restarted.
func (p *Pool) Directories() (directories []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for directory, at := range p.places {
		if slices.ContainsFunc(at.sorted(), (*server).awake) {
			directories = append(directories, directory)
		}
	}
	return directories
}

// Release stops directory's servers until their next use. It leaves one with a call
// in flight running, and then reports false.
func (p *Pool) Release(directory string) (all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	all = true
	for _, s := range p.places[directory].sorted() {
		if s.calls > 0 {
			all = false
		} else {
			s.sleep()
		}
	}
	return all
}

// makeRoom stops the server that has been unused longest, if that is long enough.
func (p *Pool) makeRoom() {
	p.mu.Lock()
	defer p.mu.Unlock()
	var oldest *server
	for _, at := range p.places {
		for _, s := range at.servers {
			if s.link != nil && s.calls == 0 && (oldest == nil || s.used.Before(oldest.used)) {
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
	for _, at := range p.places {
		for name := range at.servers {
			at.drop(name)
		}
	}
	p.mu.Unlock()
	p.supervisors.Wait()
}

// settled is use, and then waits for first connections with p.mu released.
func (p *Pool) settled(ctx context.Context, directory string, configured map[string]Config) *place {
	at := p.use(directory, configured)
	if at == nil {
		return nil
	}
	var starting []*server
	for _, s := range at.servers {
		if !s.tried {
			starting = append(starting, s)
		}
	}
	for _, s := range starting {
		s.await(ctx, s.created.Add(s.config.Startup), func() bool { return s.tried })
	}
	return at
}

// use makes directory's servers match their configuration, and keeps them
// running. It returns nil if the directory has never had any.
func (p *Pool) use(directory string, configured map[string]Config) *place {
	if p.closed || len(configured) == 0 && p.places[directory] == nil {
		return nil
	}
	at := p.place(directory)
	for name, c := range configured {
		_, overridden := at.overrides[name]
		if s := at.servers[name]; !overridden && (s == nil || !s.config.equal(c.withDefaults())) {
			p.replace(at, name, c)
		}
	}
	for name, s := range at.servers {
		if _, ok := configured[name]; ok || at.overrides[name] != nil {
			s.wake()
		} else {
			at.drop(name)
		}
	}
	return at
}

func (p *Pool) place(directory string) *place {
	if at := p.places[directory]; at != nil {
		return at
	}
	for _, at := range p.places {
		if len(p.places) < p.limits.directories {
			break
		}
		if len(at.overrides) == 0 && !slices.ContainsFunc(at.sorted(), (*server).awake) {
			for name := range at.servers {
				at.drop(name)
			}
			delete(p.places, at.directory)
		}
	}
	at := &place{directory: directory, servers: map[string]*server{}, overrides: map[string]*Config{}}
	p.places[directory] = at
	return at
}

func (p *Pool) replace(at *place, name string, c Config) *server {
	s := newServer(p, at, name, c)
	if old := at.servers[name]; old != nil {
		s.stopped = old.stopped // It may hold a port or a lock that s needs.
		at.drop(name)
	}
	at.servers[name] = s
	return s
}

func (at *place) drop(name string) {
	if s := at.servers[name]; s != nil {
		s.retire()
		delete(at.servers, name)
		at.version = 0
	}
}

func (at *place) sorted() []*server {
	if at == nil {
		return nil
	}
	return slices.SortedFunc(maps.Values(at.servers), func(a, b *server) int { return cmp.Compare(a.name, b.name) })
}
