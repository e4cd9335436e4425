package profile

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// sandboxSection is what the system prompt says at the level "workspace".
const sandboxSection = `
# Sandbox

Commands and file tools can change only the workspace, a private home (~) and a private temporary folder ($TMPDIR). ` +
	`They can also read the system's programs, and reach the hosts that the operator has listed. ` +
	`A refusal names the config key that would allow it. Tell the user of it, and do not look for a way around.
`

// Sandboxes says which files may be read. [confine.Resolver] documents the methods.
type Sandboxes interface {
	Level() policy.Level
	Member() string
	Locate(dir string) (workspace.Location, error)
	Reach(location, path string) (string, error)
	Trusts(root string) bool
	Shared(path string) bool
	Host() *policy.Policy
	Directory(workspace.Location) (*policy.Policy, error)
	CheckOrigin(path string) error
	PrivateHomes() string
}

// unconfined is [Sandboxes] with the level "off".
type unconfined struct{ *config.Config }

func (unconfined) Locate(dir string) (workspace.Location, error) {
	return workspace.ResolveUnbounded(dir)
}
func (unconfined) Reach(_, path string) (string, error)                 { return filepath.EvalSymlinks(path) }
func (unconfined) Member() string                                       { return "" }
func (unconfined) Shared(string) bool                                   { return false }
func (unconfined) Level() policy.Level                                  { return policy.Off }
func (unconfined) Host() *policy.Policy                                 { return nil }
func (unconfined) Directory(workspace.Location) (*policy.Policy, error) { return nil, nil }
func (unconfined) PrivateHomes() string                                 { return "" }
func (unconfined) CheckOrigin(string) error                             { return nil }

// checkRead refuses a file that the directory's sandbox does not let be read. An agent can
// write the workspace's instructions and config, and so must gain no file through them.
func (p *Profile) checkRead(real string) error {
	sandbox, err := p.sandboxes.Directory(p.Location)
	if err != nil {
		return err
	}
	return sandbox.CheckRead(real)
}

// confined returns the config with which the workspace's files are read.
func (p *Profile) confined(cfg *config.Config) *config.Config {
	if p.sandboxes.Level() == policy.Workspace {
		cfg = cfg.WithoutSecrets()
	}
	return cfg.Within(p.checkRead)
}

// isFrozenFolder reports whether dir is one of the config folders in the workspace's root. A
// sandbox cannot add a file to those. Elsewhere it can, since a mount covers only what exists.
func (p *Profile) isFrozenFolder(dir string) bool {
	return filepath.Dir(dir) == p.Location.Root && slices.Contains(folderNames, filepath.Base(dir))
}

// confineServers keeps a file that a sandbox of the level "workspace" could have made from
// reaching further through an MCP server.
func (b *builder) confineServers(l *config.Layer) {
	if b.sandboxes.Level() != policy.Workspace || b.isFrozenFolder(filepath.Dir(l.Path)) {
		return
	}
	for name, server := range l.MCP {
		server.NoOwnFiles = true
		l.MCP[name] = server
		if server.URL != "" {
			delete(l.MCP, name)
			b.warn(l.Path, `the remote MCP server %q is ignored; while "sandbox.level" is "workspace", define it in %s or the host's config`,
				name, filepath.Join(b.Location.Root, folderNames[0]))
		}
	}
}

// checkPlugin refuses a workspace's plugin that a sandbox of the level "workspace" could have
// written or named, since the host runs plugins outside it.
func (p *Profile) checkPlugin(plugin config.Plugin) error {
	if p.sandboxes.Level() != policy.Workspace || strings.HasPrefix(plugin.Target, "-") {
		return nil
	}
	sandbox, err := p.sandboxes.Directory(p.Location)
	if err != nil {
		return err
	}
	target, _ := filepath.EvalSymlinks(plugin.Target)
	if target == "" {
		target = plugin.Target
	}
	writable := filepath.IsAbs(plugin.Target) && sandbox.CheckWrite(target) == nil
	if p.isFrozenFolder(plugin.Dir) && !writable {
		return nil
	}
	const format = `the plugin %q would run outside the sandbox, which can change it or the config that names it; ` +
		`while "sandbox.level" is "workspace", keep both in %s`
	return fmt.Errorf(format, plugin.Target, filepath.Join(p.Location.Root, folderNames[0]))
}

// checkOrigin refuses a folder of the host's that a command may have filled.
func (s *scan) checkOrigin(dir string) error {
	if s.sandboxes == nil {
		return nil
	}
	return s.sandboxes.CheckOrigin(dir)
}
