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
	Host() *policy.Policy
	Directory(workspace.Location) (*policy.Policy, error)
}

// unconfined is [Sandboxes] with the level "off".
type unconfined struct{}

func (unconfined) Level() policy.Level                                  { return policy.Off }
func (unconfined) Host() *policy.Policy                                 { return nil }
func (unconfined) Directory(workspace.Location) (*policy.Policy, error) { return nil, nil }

// checkRead refuses a file that the directory's sandbox does not let be read. An agent can
// write the workspace's instructions and config, and so must gain no file through them.
func (p *Profile) checkRead(real string) error {
	sandbox, err := p.sandboxes.Directory(p.Location)
	if err != nil {
		return err
	}
	return sandbox.CheckRead(real)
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
	isFrozenFolder := filepath.Dir(plugin.Dir) == p.Location.Root && slices.Contains(folderNames, filepath.Base(plugin.Dir))
	target, _ := filepath.EvalSymlinks(plugin.Target)
	if target == "" {
		target = plugin.Target
	}
	if isFrozenFolder && (!filepath.IsAbs(plugin.Target) || sandbox.CheckWrite(target) != nil) {
		return nil
	}
	const format = `the plugin %q would run outside the sandbox, which can change it or the config that names it; ` +
		`while "sandbox.level" is "workspace", keep both in %s`
	return fmt.Errorf(format, plugin.Target, filepath.Join(p.Location.Root, folderNames[0]))
}
