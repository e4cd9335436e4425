package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/identity"
)

func (e *checker) workspace(ctx context.Context, cfg *config.Config) {
	core, warnings := observer.New(zap.WarnLevel)
	p, err := profile.NewLoader(cfg, zap.New(core)).Load(identity.Scope{Directory: e.Directory})
	if err != nil {
		e.add(Failure, "workspace", "%v", err)
		return
	}
	if p.Location.Git {
		e.add(OK, "workspace", "%s is a git checkout", p.Location.Root)
		e.program(Warning, "workspace", "git", "git")
	} else {
		e.add(Warning, "workspace", "%s is not in a git checkout, so its turns have no diffs and no undo", e.Directory)
	}
	if err := unix.Access(e.Directory, unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
		e.add(Warning, "workspace", "tools cannot write in %s: %v", e.Directory, err)
	}
	var refusal string
	if err := p.CheckAgent(p.DefaultAgent); err != nil {
		refusal = err.Error()
	} else if err := p.CheckModel(&p.Agents[0], cmp.Or(p.Agents[0].Model, p.Model), true); err != nil {
		refusal = err.Error()
	}
	for line := range strings.Lines(refusal) {
		e.add(Failure, "workspace", "%s", strings.TrimSpace(line))
	}
	for _, entry := range warnings.All() {
		if warning := fmt.Sprint(entry.ContextMap()["warning"]); !strings.Contains(refusal, warning) {
			e.add(Warning, "workspace", "%s", warning)
		}
	}
	e.checkModels(ctx, cfg, p)
	e.checkMCPServers(p)
	if slices.ContainsFunc(p.Plugins, isScript) {
		runtimes := []string{"bun", "node"}
		if chosen := os.Getenv("TROUPE_PLUGIN_RUNTIME"); chosen != "" {
			runtimes = []string{chosen}
		}
		e.program(Warning, "plugins", "the runtime for scripts", runtimes...)
	}
}

func isScript(p config.Plugin) bool { return filepath.IsAbs(p.Target) }

// checkModels checks the models that the workspace and its agents name.
func (e *checker) checkModels(ctx context.Context, cfg *config.Config, p *profile.Profile) {
	check := func(owner string, ref session.ModelRef) {
		if ref == (session.ModelRef{}) || ref == cfg.Model() {
			return
		}
		_, err := cfg.Endpoint(ref)
		if err != nil && cfg.AwaitsCatalog(ref) {
			cfg.AwaitCatalog(ctx, ref)
			_, err = cfg.Endpoint(ref)
		}
		if err != nil {
			e.add(Failure, "model", "%s cannot use its %v", owner, err)
		}
	}
	check("the workspace", p.Model)
	for _, agent := range p.Agents {
		check("the agent "+agent.ID, agent.Model)
	}
}

// checkMCPServers looks for the programs of local MCP servers.
func (e *checker) checkMCPServers(p *profile.Profile) {
	for _, name := range slices.Sorted(maps.Keys(p.MCP)) {
		server := p.MCP[name]
		if server.Disabled || len(server.Command) == 0 {
			continue
		}
		program := server.Command[0]
		for _, dir := range []string{server.Dir, e.Directory} {
			if strings.Contains(server.Command[0], "/") && !filepath.IsAbs(program) {
				program = filepath.Join(dir, program)
			}
		}
		e.program(Warning, "mcp", "the server "+name, program)
	}
}
