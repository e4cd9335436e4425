// Package confine works out the sandbox of the host, of a session and of a directory's programs.
//
// It guarantees that no workspace, and no entry of sandbox.read or sandbox.write, opens what
// the host hides, and that nothing which a sandbox can write, such as a link or a .git file,
// widens a later sandbox. A session's policy stays the same from call to call, since its
// commands share their processes and ports only while it does.
//
// Of the data folder, a managed workspace gets only its own checkout and, to read, the objects
// of its mirror. All that runs in it is one group, and gets none of the host's credentials for git.
// Callers name such a workspace by its path on this node.
//
// [Resolver.For] gives a member's view. That is always at the level Workspace, refuses every
// directory that is not the member's, and shares no writable folder with another user but
// those that both were granted.
//
// Only [New], [Resolver.For] and [Resolver.Level] touch no file.
package confine

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// maxCached is how many policies of workspaces are kept.
const maxCached = 4096

// Options describe a host.
type Options struct {
	Config  *config.Config
	DataDir string
	// KeyFiles hold secrets that the config does not name, such as the key of a certificate.
	KeyFiles []string
	// Deleted reports whether a session is known to be gone.
	Deleted func(session string) bool
	// Borrowed returns the folders of objects that git reads for a managed workspace on this disk.
	// The checkout's own list of them is no guide, since commands can write it.
	Borrowed func(id string) []string
	// Origin returns the path of a managed workspace's repository, or "" if that is not on this machine.
	Origin func(id string) string
	// Users may be nil, for a host that has none. It then needs neither of the next two.
	Users Users
	// Owner returns the owner of a managed workspace, or "" if there is no such workspace.
	Owner func(id string) string
	// Probe returns why this machine cannot give the level Workspace, or nil.
	Probe func() error
}

// A Resolver makes policies, which callers must not change. It is safe for concurrent use.
type Resolver struct {
	*state
	owner string
	// member is nil unless the owner is one.
	member *Member
	// strict holds an admin to the level Workspace too.
	strict bool
	// apart sets its programs apart from the directory's others.
	apart string
}

// state is what the resolvers of all owners have in common.
type state struct {
	options Options
	probe   probe
	// reserved calls reservedPaths once.
	reserved func() []string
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

type cacheKey struct{ member, group, root, directory string }

type cached struct {
	policy *policy.Policy
	// The policy is built again when one of these changes.
	host      *policy.Policy
	worktrees []string
	// built matters for a managed workspace and for a member, whose policies depend on more than those.
	built time.Time
}

// New returns the resolver of a host.
func New(o Options) *Resolver {
	r := &Resolver{state: &state{options: o, cache: map[cacheKey]cached{}}}
	r.reserved = sync.OnceValue(func() []string { return reservedPaths(o) })
	r.placeholders.held = map[string]*os.File{}
	r.shared = sync.OnceValue(func() *grants { return sharedGrants(o.Config) })
	r.begin = sync.OnceFunc(r.guardMissing)
	r.loaded = sync.OnceValue(func() []string { return slices.DeleteFunc(loadedFolders(o.Config), isSource) })
	return r
}

// Level returns the level of the owner's sessions.
func (r *Resolver) Level() policy.Level {
	if r.member != nil || r.strict {
		return policy.Workspace
	}
	return r.options.Config.Sandbox.Level
}

// Session returns the policy of a session. Those of one group share a home and a temporary folder.
func (r *Resolver) Session(group string, info *session.Info) (*policy.Policy, error) {
	// The root is the one that the session began with. If it were looked for again, removing
	// .git would make it that of an outer checkout.
	return r.forCommands(group, workspace.Stored(*info))
}

// Managed returns the policy of the commands that the host runs in the managed workspace at root.
func (r *Resolver) Managed(root string) (*policy.Policy, error) {
	at, ok := workspace.ManagedLocation(root)
	if !ok {
		return nil, fmt.Errorf("%s is no managed workspace", root)
	}
	return r.forCommands("", at)
}

// Directory returns what may be read on behalf of a directory, such as its instructions.
func (r *Resolver) Directory(at workspace.Location) (*policy.Policy, error) {
	r, at, err := r.within(at)
	if err != nil {
		return nil, err
	}
	if id := workspace.ManagedID(at.Root); id != "" {
		return r.managed(id, "", at)
	}
	if r.Level() != policy.Workspace {
		return r.Host(), nil
	}
	return r.confined("", at)
}

// Program returns the policy of a program that serves a directory and no one session, such as
// an MCP server. It starts in dir, and can read its own files.
func (r *Resolver) Program(directory, dir string, argv []string) (*policy.Policy, error) {
	if r.Level() != policy.Workspace && workspace.ManagedID(directory) == "" {
		return r.forCommands("", workspace.Location{})
	}
	at, err := workspace.Lookup(directory, func() (workspace.Location, error) { return r.Locate(directory) })
	if err != nil {
		return nil, err
	}
	p, err := r.forCommands(r.directoryGroup(directory), at)
	if err != nil {
		return nil, err
	}
	program := *p
	program.Unset = nil // The config says which variables such a program gets.
	if p.Level != policy.Workspace || r.member != nil && !r.isHostsProgram(argv) {
		return &program, nil
	}
	own := grants{home: r.options.Config.Home}
	own.addProgram(argv, dir)
	return own.addTo(&program), nil
}

// isHostsProgram reports whether the host's config names a program. A member could name any file as theirs.
func (r *Resolver) isHostsProgram(argv []string) bool {
	for _, server := range r.options.Config.Layer().MCP {
		if slices.Equal(server.Command, argv) {
			return true
		}
	}
	return false
}

// Git returns the policy of the host's own git in a checkout. At the level Workspace it can
// change no file of the checkout, and reach no host. That is also its level for an admin wherever
// a member can write git's config, which can name programs.
func (r *Resolver) Git(at workspace.Location) (*policy.Policy, error) {
	if r.Level() != policy.Workspace && r.Shared(at.Root) && r.probe.check(r.options.Probe) == nil {
		r = &Resolver{state: r.state, owner: r.owner, strict: true}
	}
	p, err := r.forCommands(r.directoryGroup(at.Root+"/.git"), at)
	if err != nil || p.Level != policy.Workspace {
		return p, err
	}
	readOnly := *p
	readOnly.Read = fewestGrants(slices.Concat(p.Write, p.Read), p.Hidden)
	readOnly.Write = nil
	readOnly.Frozen = nil
	readOnly.Git = nil
	readOnly.Network = nil
	return &readOnly, nil
}

// within returns the resolver and the location by which to confine work at a location. What runs
// in a member's managed workspace is that member's, whoever has asked for it.
func (r *Resolver) within(at workspace.Location) (*Resolver, workspace.Location, error) {
	id := workspace.ManagedID(at.Root)
	if id != "" && r.member == nil && r.options.Users != nil {
		r = r.For(r.options.Owner(id))
	}
	if r.member == nil {
		return r, at, nil
	}
	_, err := r.enter(at.Directory)
	if err == nil && id == "" && !r.grants(realPath(at.Root)) {
		at, err = r.Locate(at.Directory) // The grant was wider when the session began.
	}
	return r, at, err
}

func (r *Resolver) forCommands(group string, at workspace.Location) (*policy.Policy, error) {
	r, at, err := r.within(at)
	if err != nil {
		return nil, err
	}
	if r.options.Config.Sandbox.Level != policy.Off {
		r.begin()
	}
	var p *policy.Policy
	switch id := workspace.ManagedID(at.Root); {
	case id != "":
		if !strings.HasPrefix(group, directoryPrefix) || r.Level() != policy.Workspace {
			group = id // So sessions find what the setup command has put in the home.
		}
		p, err = r.managed(id, group, at)
	case r.Level() == policy.Workspace:
		p, err = r.confined(group, at)
	default:
		return r.Host(), nil
	}
	if err != nil {
		return nil, err
	}
	if err := r.makePrivate(group, at.Root); err != nil {
		return nil, fmt.Errorf("cannot make the sandbox's home: %w", err)
	}
	return p, nil
}

// confined returns the policy of a group at the level Workspace. Without a group it has no private folders.
func (r *Resolver) confined(group string, at workspace.Location) (*policy.Policy, error) {
	key := cacheKey{member: r.Member(), group: group, root: at.Root, directory: at.Directory}
	host := r.Host()
	r.mu.Lock()
	known := r.cache[key]
	r.mu.Unlock()
	fresh := known.host == host && (r.member == nil || time.Since(known.built) < hostFreshFor)
	if fresh && slices.Equal(known.worktrees, outerWorktrees(at.Root, known.policy)) {
		return known.policy, nil
	}
	p, err := r.build(host, group, at)
	if err != nil {
		return nil, err
	}
	r.remember(key, cached{policy: p, host: host, worktrees: outerWorktrees(at.Root, p), built: time.Now()})
	return p, nil
}

func (r *Resolver) remember(key cacheKey, c cached) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for other := range r.cache {
		if len(r.cache) < maxCached {
			break
		}
		delete(r.cache, other)
	}
	r.cache[key] = c
}
