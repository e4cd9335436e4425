// Package confine works out the sandbox of the host, of a session and of a directory's programs.
//
// It guarantees that no workspace, and no entry of sandbox.read or sandbox.write, opens what
// the host hides, and that nothing which a sandbox can write, such as a link or a .git file,
// widens a later sandbox. A session's policy stays the same from call to call, since its
// commands share their processes and ports only while it does.
//
// Only [New] and [Resolver.Level] touch no file.
package confine

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// maxCached is how many policies of the level Workspace are kept.
const maxCached = 4096

// Options describe a host.
type Options struct {
	Config  *config.Config
	DataDir string
	// KeyFiles hold secrets that the config does not name, such as the key of a certificate.
	KeyFiles []string
	// Deleted reports whether a session is known to be gone.
	Deleted func(session string) bool
}

// A Resolver makes policies, which callers must not change. It is safe for concurrent use.
type Resolver struct {
	options Options
	// shared is what every workspace is granted.
	shared func() *grants
	// loaded has the folders of the host's plugins, agents and commands.
	loaded func() []string
	// begin calls guardMissing once.
	begin        func()
	unguarded    atomic.Pointer[[]string]
	placeholders placeholders

	hostMu   sync.Mutex
	host     *policy.Policy
	hostRead time.Time

	mu    sync.Mutex
	cache map[cacheKey]cached
}

type cacheKey struct{ group, root, directory string }

type cached struct {
	policy *policy.Policy
	// The policy is built again when one of these changes.
	host      *policy.Policy
	worktrees []string
}

// New returns the resolver of a host.
func New(o Options) *Resolver {
	r := &Resolver{options: o, cache: map[cacheKey]cached{}}
	r.placeholders.held = map[string]*os.File{}
	r.shared = sync.OnceValue(func() *grants { return sharedGrants(o.Config) })
	r.begin = sync.OnceFunc(r.guardMissing)
	r.loaded = sync.OnceValue(func() []string { return slices.DeleteFunc(loadedFolders(o.Config), isSource) })
	return r
}

// Level returns the level of every session.
func (r *Resolver) Level() policy.Level { return r.options.Config.Sandbox.Level }

// Session returns the policy of a session. Those of one group share a home and a temporary folder.
func (r *Resolver) Session(group string, info *session.Info) (*policy.Policy, error) {
	// The root is the one that the session began with. If it were looked for again, removing
	// .git would make it that of an outer checkout.
	return r.forCommands(group, workspace.Stored(*info))
}

// Directory returns what may be read on behalf of a directory, such as its instructions.
func (r *Resolver) Directory(at workspace.Location) (*policy.Policy, error) {
	if r.Level() != policy.Workspace {
		return r.Host(), nil
	}
	return r.confined("", at)
}

// Program returns the policy of a program that serves a directory and no one session, such as
// an MCP server. It starts in dir, and can read its own files.
func (r *Resolver) Program(directory, dir string, argv []string) (*policy.Policy, error) {
	if r.Level() != policy.Workspace {
		return r.forCommands("", workspace.Location{})
	}
	at, err := workspace.Resolve(directory)
	if err != nil {
		return nil, err
	}
	p, err := r.forCommands(directoryGroup(directory), at)
	if err != nil {
		return nil, err
	}
	own := grants{home: r.options.Config.Home}
	own.addProgram(argv, dir)
	return own.addTo(p), nil
}

// Git returns the policy of the host's own git in a checkout. At the level Workspace it can
// change no file of the checkout, and reach no host.
func (r *Resolver) Git(at workspace.Location) (*policy.Policy, error) {
	p, err := r.forCommands(directoryGroup(at.Root+"/.git"), at)
	if err != nil || p.Level != policy.Workspace {
		return p, err
	}
	readOnly := *p
	readOnly.Read = outermost(slices.Concat(p.Write, p.Read))
	readOnly.Write = nil
	readOnly.Frozen = nil
	readOnly.Git = nil
	readOnly.Network = nil
	return &readOnly, nil
}

func (r *Resolver) forCommands(group string, at workspace.Location) (*policy.Policy, error) {
	if r.Level() == policy.Off {
		return r.Host(), nil
	}
	r.begin()
	if r.Level() == policy.Host {
		return r.Host(), nil
	}
	p, err := r.confined(group, at)
	if err != nil {
		return nil, err
	}
	if err := r.makePrivate(p, at.Root); err != nil {
		return nil, fmt.Errorf("cannot make the sandbox's home: %w", err)
	}
	return p, nil
}

// confined returns the policy of a group at the level Workspace. Without a group it has no private folders.
func (r *Resolver) confined(group string, at workspace.Location) (*policy.Policy, error) {
	key := cacheKey{group: group, root: at.Root, directory: at.Directory}
	host := r.Host()
	r.mu.Lock()
	known := r.cache[key]
	r.mu.Unlock()
	if known.host == host && slices.Equal(known.worktrees, outerWorktrees(at.Root, known.policy)) {
		return known.policy, nil
	}
	p, err := r.build(host, group, at)
	if err != nil {
		return nil, err
	}
	worktrees := outerWorktrees(at.Root, p)
	r.mu.Lock()
	defer r.mu.Unlock()
	for other := range r.cache {
		if len(r.cache) < maxCached {
			break
		}
		delete(r.cache, other)
	}
	r.cache[key] = cached{policy: p, host: host, worktrees: worktrees}
	return p, nil
}
