package confine

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/gitignore"
)

var (
	// A workspace's own config is in these files and folders.
	configFiles   = []string{"opencode.json", "opencode.jsonc", "troupe.json", "troupe.jsonc"}
	configFolders = []string{".opencode", ".troupe"}
	// homeFiles are run or obeyed by the user's own programs. They matter if the home is writable.
	homeFiles = []string{
		".config", ".gitconfig", ".ssh", ".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile",
	}
)

// build returns the policy of the level Workspace, which allows no more than host does.
func (r *Resolver) build(host *policy.Policy, group string, at workspace.Location) (*policy.Policy, error) {
	cfg := r.options.Config
	root, err := r.rootOf(host, at)
	if err != nil {
		const format = `%w: %s cannot be a workspace while "sandbox.level" is "workspace": %w`
		return nil, fmt.Errorf(format, session.ErrInvalid, at.Directory, err)
	}
	p := &policy.Policy{
		Level:   policy.Workspace,
		Hidden:  host.Hidden,
		Wrapped: host.Wrapped,
		Member:  r.member != nil,
		Group:   group,
		Links:   map[string]string{},
		Network: cfg.Sandbox.Network,
	}
	if group != "" {
		p.Home = r.home(group)
		p.Temp = r.tempFolder(group)
	}
	admit(p, root)
	admit(p, routeOf(at.Directory))
	var git checkout // No person's git runs in a managed workspace, so none of it is frozen.
	if host.Checkout == "" {
		git = r.checkoutAt(root.real)
	} else {
		p.Checkout = host.Checkout
		p.Read = slices.Clone(host.Read)
		addLinks(p, at.Root)
	}
	for _, path := range append(git.folders(), root.real) {
		if host.CheckWrite(path) == nil {
			p.Write = append(p.Write, path)
		} else if host.CheckRead(path) == nil {
			p.Read = append(p.Read, path)
		}
	}
	named := r.addNamed(p, group != "")
	needless := func(path string) bool {
		return slices.Contains(named, path) || !covered(path, p.Write) || p.CheckRead(path) != nil
	}
	p.Git = slices.DeleteFunc(slices.Concat(git.frozen(), realPaths(outerWorktrees(root.real, p))), needless)
	p.Frozen = slices.DeleteFunc(sorted(slices.Concat(host.Frozen, p.Git, r.obeyedIn(at))), needless)
	p.Write = sorted(p.Write)
	if group != "" {
		r.holdPlaceholders(p, root.real)
	}
	readable := grants{routes: slices.Clone(r.shared().routes)}
	for _, path := range r.listedReads() {
		readable.routes = append(readable.routes, routeOf(path))
	}
	p = readable.addTo(p)
	if r.member != nil {
		r.hideOthers(p)
		r.withholdCredentials(p, r.home(group))
	}
	return p, nil
}

// checkoutAt finds no checkout whose git folders are not the member's.
func (r *Resolver) checkoutAt(root string) checkout {
	c := checkoutAt(root)
	if r.member != nil && (!r.grants(c.own) || !r.grants(c.shared)) {
		return checkout{}
	}
	return c
}

// listedReads returns the entries of sandbox.read. A member gets none that is a credential for git.
func (r *Resolver) listedReads() []string {
	cfg := r.options.Config
	if r.member == nil || len(cfg.Sandbox.Read) == 0 {
		return cfg.Sandbox.Read
	}
	credentials := realPaths(credentialFiles(cfg.Home, gitignore.FindSignIn()))
	return slices.DeleteFunc(slices.Clone(cfg.Sandbox.Read), func(path string) bool { return covered(realPath(path), credentials) })
}

// listedWrites returns the entries of sandbox.write. A member gets none, since all users would share them.
func (r *Resolver) listedWrites() []string {
	if r.member != nil {
		return nil
	}
	return r.options.Config.Sandbox.Write
}

// rootOf returns the way to the folder that a session at this location may change.
func (r *Resolver) rootOf(host *policy.Policy, at workspace.Location) (route, error) {
	root := routeOf(at.Root)
	if len(root.links) > 0 {
		// A session in a folder above may have put the link there.
		now, err := workspace.ResolveUnbounded(at.Root)
		if err == nil && now.Project != at.Project {
			return root, fmt.Errorf("%s now leads to another folder than when the session began", at.Root)
		}
	}
	// A home whose dotfiles are in git is not the workspace of every folder in it.
	if r.shared().holdsHome(root.real) {
		root = routeOf(cmp.Or(at.Directory, at.Root))
	}
	switch {
	case r.member != nil && !r.holds(at.Root, root.real):
		return root, outsideError{}
	case root.real == "/":
		return root, fmt.Errorf("%s is the whole machine; choose a folder in it", root.real)
	case covered(root.real, []string{"/proc", "/sys"}) || root.real == "/dev":
		return root, fmt.Errorf("%s belongs to the kernel", root.real)
	}
	return root, host.CheckRead(root.real)
}

// addNamed adds the entries of sandbox.write to p, and returns their real paths. If create is
// set it makes those that are missing, since a sandbox could not.
func (r *Resolver) addNamed(p *policy.Policy, create bool) (named []string) {
	for _, path := range sorted(r.listedWrites()) {
		to := routeOf(path)
		if !admit(p, to) {
			continue
		}
		if create && !exists(to.real) {
			_ = os.MkdirAll(to.real, 0o777) // A command that needs it gets the same error.
		}
		p.Write = append(p.Write, to.real)
		named = append(named, to.real)
	}
	return named
}

// obeyedIn returns what the host or the user's programs run or obey, and a workspace may hold.
func (r *Resolver) obeyedIn(at workspace.Location) []string {
	cfg := r.options.Config
	paths := skillFolders(cfg)
	if filepath.IsAbs(cfg.Home) {
		paths = append(paths, joinEach(cfg.Home, homeFiles)...)
	}
	if !r.Trusts(at.Root) {
		return realPaths(paths)
	}
	for _, dir := range at.Levels() {
		paths = slices.Concat(paths, joinEach(dir, configFiles), joinEach(dir, configFolders))
	}
	for _, folder := range joinEach(at.Root, configFolders) {
		for _, plugins := range joinEach(folder, pluginFolders) {
			paths = append(paths, linksIn(plugins)...)
		}
	}
	return realPaths(paths)
}

// holdPlaceholders makes those of p's frozen folders from which a host would run plugins.
func (r *Resolver) holdPlaceholders(p *policy.Policy, root string) {
	folders := joinEach(root, configFolders)
	if dir := r.options.Config.Dir; dir != "" {
		folders = append(folders, joinEach(realPath(dir), pluginFolders)...)
	}
	for _, folder := range folders {
		if slices.Contains(p.Frozen, folder) {
			r.placeholders.hold(folder)
		}
	}
}
