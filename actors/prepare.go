package actors

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/workspace"
)

// maxReferences bounds the agents and skills that one prompt names.
const maxReferences = 64

func (o promptOp) needsPreparing() bool {
	return o.Command != "" || o.Kind == session.MoveItem || len(o.Input.Files)+len(o.Input.Agents)+len(o.Input.Skills) > 0
}

// namesEntries reports whether the prompt means what a directory's files make it mean.
func (o promptOp) namesEntries() bool {
	return o.Command != "" || len(o.Input.Agents)+len(o.Input.Skills) > 0
}

// preparation is a preparing runner's work: all that a prompt needs from the
// workspace before it can be admitted. An interrupt reaches it there.
type preparation struct {
	promptOp
	host  *Host
	owner store.Owner
	info  *session.Info
	tree  *process.Tree

	plugins *plugins.Location
	// ofPlugin says that the command is a plugin's, and not a template.
	ofPlugin bool
}

func (c *coordinator) prepare(pending *pendingPrompt) {
	p := &preparation{promptOp: pending.op, host: c.host, owner: c.owner, info: &c.state.Info, tree: c.host.processes.Tree(uuid.NewString())}
	c.spawn(&runner{kind: preparing, prompt: pending, tree: p.tree}, func(ctx context.Context) any {
		switch err := p.run(ctx); {
		case errors.Is(err, errUnjournaled):
			return commandHasEffects{template: !p.ofPlugin}
		case err != nil:
			return err
		case p.ofPlugin:
			return commandRan{}
		}
		if err := p.attach(ctx); err != nil {
			return err
		}
		p.Prepared = true
		return p.promptOp
	})
}

func (p *preparation) run(ctx context.Context) error {
	h := p.host
	if h.prepare != nil {
		if err := h.prepare(ctx); err != nil {
			return err
		}
	}
	if p.Kind == session.MoveItem {
		to, err := workspace.Resolve(p.Input.Text)
		p.Input = session.Input{Move: &session.Location{Directory: to.Directory, Project: to.Project, Subpath: to.Subpath}}
		return err
	}
	var err error
	if p.plugins, err = h.offer.Plugins.At(ctx, p.info.Directory); err != nil {
		return err
	}
	if p.plugins == nil && !p.needsPreparing() {
		return nil // If the directory cannot be read, the turn says so, and the prompt is kept.
	}
	catalog, err := h.offer.Plugins.Catalog(p.info.Directory)
	if err != nil {
		return err
	}
	offered := catalog.Profile
	if err := offered.Err(); err != nil && p.namesEntries() {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	if catalog.Executes(p.Command) {
		return p.execute(ctx, catalog)
	}
	if p.Command != "" {
		if err := p.expand(ctx, offered); err != nil {
			return err
		}
	}
	if err := p.hook(ctx); err != nil {
		return err
	}
	return p.resolve(offered)
}

// expand turns a slash command into the prompt that it stands for.
func (p *preparation) expand(ctx context.Context, offered *profile.Profile) error {
	command := offered.Command(p.Command)
	if command == nil {
		return noEntry("command", p.Command)
	}
	text, files, err := command.Expand(p.Input.Text, p.info.Directory, func(line string) (string, error) {
		return p.shell(ctx, line)
	})
	if errors.Is(err, workspace.ErrHung) {
		return err // The request is not at fault.
	}
	if err != nil {
		return fmt.Errorf("%w: the command %s: %w", session.ErrInvalid, command.Name, err)
	}
	p.Input.Text, p.Input.Files = text, slices.Concat(p.Input.Files, files)
	if agent := offered.Agent(command.Agent); command.Subagent || agent != nil && agent.Mode == subagentMode {
		p.Input.Description = "/" + command.Name
		p.Input.Delegate = &session.Selection{Agent: cmp.Or(command.Agent, "general"), Model: command.Model}
	} else {
		p.Switch = lifecycle.Switch{Agent: command.Agent, Model: command.Model}
	}
	return cmp.Or(p.host.checkAgent(ctx, p.info.Directory, command.Agent), p.host.checkModel(command.Model))
}

// shell runs a command of a template. The user has asked for it, so only a deny
// rule stands in its way.
func (p *preparation) shell(ctx context.Context, line string) (string, error) {
	h := p.host
	offered, agent, err := h.agent(p.info.Directory, p.info.Agent)
	if err != nil {
		return "", err
	}
	rules, err := h.awaitLayers(ctx, offered, agent, p.info)
	if err != nil {
		return "", err
	}
	input, _ := json.Marshal(map[string]string{"command": line}) // strings always encode
	env := h.tools.envFor(p.info.ID, "", offered.Location, p.tree)
	env.Rules, env.BeforeShell = rules, shellHook(p.plugins, false)
	plan, err := workspace.ReadOrFail(ctx, env.Directory, func() (*tool.Plan, error) { return h.tools.own("shell").Plan(env, input) })
	if err != nil {
		return "", err
	}
	for _, access := range plan.Access {
		if effect, _ := rules.Evaluate(nil, access); effect == session.Deny {
			return "", fmt.Errorf("a permission rule denies %.200q", line)
		}
	}
	if !p.Started {
		return "", errUnjournaled
	}
	result, err := plan.Run(ctx)
	return strings.Join(result.Output, "\n"), err
}

// resolve checks the agents that the prompt names, and reads its skills.
func (p *preparation) resolve(offered *profile.Profile) error {
	if n := len(p.Input.Agents) + len(p.Input.Skills); n > maxReferences {
		return fmt.Errorf("%w: the prompt names %d agents and skills, and the limit is %d", session.ErrInvalid, n, maxReferences)
	}
	for _, agent := range p.Input.Agents {
		if offered.Agent(agent.ID) == nil {
			return fmt.Errorf("%w: unknown agent %.100q", session.ErrInvalid, agent.ID)
		}
	}
	p.Input.Skills = slices.Clone(p.Input.Skills)
	for i, named := range p.Input.Skills {
		skill := offered.Skill(named.ID)
		if skill == nil {
			return fmt.Errorf("%w: unknown skill %.100q", session.ErrInvalid, named.ID)
		}
		if skill.Err != nil {
			return fmt.Errorf("%w: %w", session.ErrInvalid, skill.Err)
		}
		p.Input.Skills[i].Name = skill.Name
		p.Input.Skills[i].Text = skill.Content + "\n\nThe skill's own files are in " + filepath.Dir(skill.Path) + "."
	}
	return nil
}
