package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// probePause is how long a machine that could not confine members is not tried again.
const probePause = 10 * time.Second

// Users are the host's users as they are now. Its methods answer from memory.
type Users interface {
	// Member returns the rights of an owner who is no admin, and nil for one who is.
	Member(owner string) *Member
	// Granted returns the directories that any member has.
	Granted() []string
}

// A Member is a user who is confined.
type Member struct {
	// Directories are the real paths that an admin has granted. No link in one is followed,
	// so a link that takes its place grants nothing.
	Directories []string
	// Err says why the user may use nothing, as after a removal.
	Err error
}

// For returns the resolver of an owner's work, with the rights that the owner has now. It does not block.
func (r *Resolver) For(owner string) *Resolver {
	if owner == "" && r.owner == "" {
		return r
	}
	view := &Resolver{state: r.state, owner: owner}
	if owner != "" && r.options.Users != nil {
		view.member = r.options.Users.Member(owner)
	}
	return view
}

// Member returns the id of the member whom r confines, and "" for an admin.
func (r *Resolver) Member() string {
	if r.member == nil {
		return ""
	}
	return r.owner
}

// Directories returns those that are granted to the member.
func (r *Resolver) Directories() []string {
	if r.member == nil {
		return nil
	}
	return r.member.Directories
}

// Check is the one check of whether the owner may use a directory. An admin may use any. A member
// may use their own managed workspaces, and gets [session.ErrUnknownWorkspace] for any other. They
// may use what really lies in a granted directory, and get [session.ErrForbidden] for any other
// path, whether or not it exists.
func (r *Resolver) Check(dir string) error {
	if r.member == nil {
		return nil
	}
	_, err := workspace.Lookup(dir, func() (string, error) { return r.enter(dir) })
	return err
}

// enter is Check for a member, and returns the path that they are to use.
func (r *Resolver) enter(dir string) (string, error) {
	if err := workspace.CheckAbsolute(dir); err != nil {
		return "", err
	}
	if err := r.checkMember(); err != nil {
		return "", err
	}
	if id := workspace.ManagedID(dir); id != "" {
		if r.options.Owner(id) != r.owner {
			return "", workspace.Unknown(id)
		}
		return dir, nil
	}
	real := realPath(dir)
	if err := r.checkGranted(real); err != nil {
		return "", fmt.Errorf("%w: %s may not work in %.300q: %w", session.ErrForbidden, r.owner, dir, err)
	}
	return real, nil
}

// CheckUser returns why an owner can work nowhere, or nil.
func (r *Resolver) CheckUser(owner string) error { return r.For(owner).checkMember() }

func (r *Resolver) checkMember() error {
	switch {
	case r.member == nil:
		return nil
	case r.member.Err != nil:
		return r.member.Err
	}
	if err := r.probe.check(r.options.Probe); err != nil {
		return fmt.Errorf(`%w: members work only at the sandbox's level "workspace", and %w`, session.ErrForbidden, err)
	}
	return nil
}

var errNotGranted = errors.New("it is neither one of their managed workspaces nor in a directory that an admin has granted them")

// checkGranted refuses a real path that is in none of the member's directories.
func (r *Resolver) checkGranted(real string) error {
	refusal := errNotGranted
	for _, dir := range r.member.Directories {
		if !policy.Covers(dir, real) {
			continue
		}
		// It was safe when it was granted, but perhaps on another node or with another config.
		if r.exposed(dir) == "" {
			return nil
		}
		refusal = fmt.Errorf("the granted directory %s holds files of the host's own, so an admin must grant another", dir)
	}
	return refusal
}

// grants reports whether a real path is in one of the member's directories.
func (r *Resolver) grants(real string) bool { return r.checkGranted(real) == nil }

// Locate is [workspace.ResolveUnbounded] for a directory that passes [Resolver.Check]. A member's
// location has real paths, and no checkout that reaches beyond their directories.
func (r *Resolver) Locate(dir string) (workspace.Location, error) {
	if r.member == nil {
		return workspace.ResolveUnbounded(dir)
	}
	real, err := r.enter(dir)
	if err != nil {
		return workspace.Location{}, err
	}
	if workspace.ManagedID(dir) == "" {
		return workspace.ResolveWithin(real, r.grants)
	}
	holds := func(real string) bool { return r.holds(dir, real) }
	if !holds(realPath(dir)) {
		return workspace.Location{}, outsideError{}
	}
	return workspace.ResolveWithin(dir, holds)
}

// Reach returns the real path of a file that the host is to read for a request at a location.
// For a member it fails with [os.ErrPermission], whether or not the file exists, unless that is in
// the location's managed workspace or else in one of their directories.
func (r *Resolver) Reach(location, path string) (string, error) {
	if r.member == nil {
		return filepath.EvalSymlinks(path)
	}
	real := realPath(path)
	if !r.holds(location, real) {
		return "", outsideError{}
	}
	_, err := os.Lstat(real)
	return real, err
}

// holds reports whether a real path is the member's, as seen from one of their locations.
func (r *Resolver) holds(location, real string) bool {
	if id := workspace.ManagedID(location); id != "" {
		return policy.Covers(realPath(r.checkout(id)), real)
	}
	return r.grants(real)
}

type outsideError struct{}

func (outsideError) Error() string   { return "it leads outside the directories that the member may use" }
func (outsideError) Unwrap() []error { return []error{os.ErrPermission, session.ErrForbidden} }

// CheckGrant returns the real path of a directory that an admin wants to grant, or why no member may have it.
func (r *Resolver) CheckGrant(dir string) (string, error) {
	if err := workspace.CheckAbsolute(dir); err != nil {
		return "", err
	}
	return workspace.Lookup(dir, func() (string, error) {
		real := realPath(dir)
		if own := r.exposed(real); own != "" {
			const format = "%w: %s cannot be granted, since a member could then read or change %s, which the host keeps to itself or runs"
			return "", fmt.Errorf(format, session.ErrInvalid, dir, own)
		}
		return real, nil
	})
}

// exposed returns what of the host's own a member would reach through a directory, or "".
func (r *Resolver) exposed(dir string) string {
	host := r.guarded()
	for _, own := range slices.Concat(host.Hidden, host.Frozen, host.Pinned, r.reserved()) {
		if policy.Covers(dir, own) || policy.Covers(own, dir) {
			return own
		}
	}
	// A folder beneath these is harmless. The host runs compiled plugins from the second.
	for _, own := range []string{r.options.Config.Home, os.TempDir()} {
		if filepath.IsAbs(own) && policy.Covers(dir, realPath(own)) {
			return own
		}
	}
	return ""
}

// reservedPaths returns what the host runs or obeys outside every sandbox, besides its own files.
func reservedPaths(o Options) []string {
	paths := slices.Concat(filepath.SplitList(os.Getenv("PATH")), skillFolders(o.Config), systemPrograms)
	paths = append(paths, "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys")
	paths = slices.Concat(paths, joinEach(o.Config.Home, homeFiles), joinEach(o.Config.Home, homeCredentials))
	return realPaths(slices.DeleteFunc(paths, isRelative))
}

// Shared reports whether a member can change files in the folder at path.
func (r *Resolver) Shared(path string) bool {
	users := r.options.Users
	if users == nil {
		return false
	}
	if id := workspace.ManagedID(path); id != "" {
		return r.For(r.options.Owner(id)).member != nil
	}
	granted := users.Granted()
	if len(granted) == 0 {
		return false
	}
	to := routeOf(path)
	isPlanted := func(link string) bool { return covered(link, granted) }
	overlaps := func(dir string) bool { return policy.Covers(dir, to.real) || policy.Covers(to.real, dir) }
	return slices.ContainsFunc(granted, overlaps) || slices.ContainsFunc(to.links, isPlanted)
}

// Trusts reports whether the files of the workspace at root may start programs and loosen rules.
// Whatever trusted_workspaces says, those that a member can write never may.
func (r *Resolver) Trusts(root string) bool {
	return r.member == nil && r.options.Config.Trusts(root) && !r.Shared(root)
}

// CheckRoot refuses a workspace that a link leads out of the granted directory in which it
// is spelled. It is for a caller that goes on to open real through no link.
func (r *Resolver) CheckRoot(spelled, real string) error {
	if spelled == real || r.options.Users == nil {
		return nil
	}
	for _, dir := range r.options.Users.Granted() {
		if policy.Covers(dir, spelled) && !policy.Covers(dir, real) {
			return fmt.Errorf("%s: %w", spelled, outsideError{})
		}
	}
	return nil
}

// hideOthers hides the directories of other members that lie among what every sandbox can read, as in /opt.
func (r *Resolver) hideOthers(p *policy.Policy) {
	others := slices.DeleteFunc(slices.Clone(r.options.Users.Granted()), func(dir string) bool {
		return r.grants(dir) || r.exposed(dir) != "" || p.CheckRead(dir) != nil
	})
	p.Hidden = sorted(slices.Concat(p.Hidden, outermost(others)))
}

// A probe remembers whether this machine can give the level Workspace.
type probe struct {
	mu    sync.Mutex
	tried time.Time
	err   error
}

func (p *probe) check(try func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tried.IsZero() || p.err != nil && time.Since(p.tried) > probePause {
		p.err = try()
		p.tried = time.Now()
	}
	return p.err
}
