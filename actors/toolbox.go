package actors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/offer"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
)

// maxPrompts bounds the distinct system prompts that are shared among sessions.
const maxPrompts = 256

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// toolbox is the host's tools, with the settings that they run under.
type toolbox struct {
	tools   []tool.Tool
	offer   *offer.Offer
	env     tool.Env
	shell   tool.ShellConfig
	secrets *secret.List

	mu      sync.Mutex
	prompts map[promptKey]*model.Prompt
}

type promptKey struct {
	system, tools string
	agent         *profile.Agent
	servers       uint64
	last          bool
}

func newToolbox(cfg *config.Config, dataDir string, own []Tool) (*toolbox, error) {
	b := &toolbox{
		env:     tool.Env{DataDir: dataDir, MaxOutput: cfg.Limits.ToolOutputBytes},
		shell:   tool.ShellConfig{Path: cfg.Shell.Path, Wrapper: cfg.Shell.Wrapper, Timeout: cfg.Shell.Timeout},
		secrets: secret.NewList(),
		prompts: map[promptKey]*model.Prompt{},
	}
	b.secrets.Add(cfg.Secrets())
	b.tools = append(tool.Builtin(), tool.Subagent(), tool.Skill(b.findSkill))
	for i, t := range b.tools {
		if t.Repeatable {
			b.tools[i] = abandonable(t)
		}
	}
	for _, t := range own {
		if len(t.Parameters) == 0 {
			t.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		switch {
		case !toolName.MatchString(t.Name) || b.own(t.Name) != nil:
			return nil, fmt.Errorf("%w: the tool name %q is malformed or taken", session.ErrInvalid, t.Name)
		case t.Run == nil || !isObject(t.Parameters):
			return nil, fmt.Errorf("%w: the tool %s needs Run, and a JSON object as Parameters", session.ErrInvalid, t.Name)
		}
		b.tools = append(b.tools, t.adapt())
	}
	return b, nil
}

// abandonable lets a cancel leave a built-in tool behind in a mount that hangs. That is
// safe only because the tool does nothing but read.
func abandonable(t tool.Tool) tool.Tool {
	plan := t.Plan
	t.Plan = func(env *tool.Env, input json.RawMessage) (*tool.Plan, error) {
		p, err := plan(env, input)
		if err != nil || p.Run == nil {
			return p, err
		}
		run := p.Run
		p.Run = func(ctx context.Context) (session.Result, error) {
			return workspace.Read(ctx, env.Directory, func() (session.Result, error) { return run(ctx) })
		}
		return p, nil
	}
	return t
}

func (t Tool) adapt() tool.Tool {
	plan := func(env *tool.Env, input json.RawMessage) (*tool.Plan, error) {
		return &tool.Plan{
			Access: wholeAccess(t.Name),
			Run: func(ctx context.Context) (session.Result, error) {
				output, err := t.Run(ctx, ToolCall{Session: env.Session, ID: env.Call, Directory: env.Directory, Input: input})
				if output == "" && err != nil {
					return session.Result{}, err
				}
				return session.Result{Output: []string{output}}, err
			},
		}, nil
	}
	return tool.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters, Action: t.Name, Repeatable: t.Repeatable, Plan: plan}
}

// adaptMCP takes a server's tool to have effects, whatever the server says of it.
func adaptMCP(t mcp.Tool) tool.Tool {
	plan := func(_ *tool.Env, input json.RawMessage) (*tool.Plan, error) {
		return &tool.Plan{Access: wholeAccess(t.Name), Run: func(ctx context.Context) (session.Result, error) {
			result, err := t.Call(ctx, input)
			if errors.Is(err, mcp.ErrInDoubt) {
				err = &session.Failure{Type: session.FailureUnknown, Message: err.Error()}
			}
			return result, err
		}}, nil
	}
	return tool.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters, Action: t.Name, Plan: plan}
}

func wholeAccess(action string) []permission.Access {
	return []permission.Access{{Action: action, Resources: []string{"*"}, Save: []string{"*"}}}
}

func (b *toolbox) findSkill(env *tool.Env, id string) (name, path, content string, ok bool) {
	offered, err := b.offer.Profiles.Load(env.Directory)
	if err != nil {
		return "", "", "", false
	}
	skill := offered.Skill(id)
	if skill == nil || skill.Manual || skill.Err != nil {
		return "", "", "", false
	}
	return skill.Name, skill.Path, skill.Content, true
}

// toolset is the tools of one directory at one moment.
type toolset struct {
	tools   []tool.Tool
	servers uint64 // changes when the MCP servers' tools do
}

// in returns a directory's tools, and those of its MCP servers.
func (b *toolbox) in(ctx context.Context, catalog plugins.Catalog) toolset {
	p, local := catalog.Profile, toolset{tools: catalog.Tools}
	served, version := b.offer.MCP.Tools(ctx, p.Location.Directory, p.MCP)
	set := toolset{slices.Clip(catalog.Tools), version}
	for _, t := range served {
		// A client may have added the server before a policy denied it.
		if local.find(t.Name) == nil && p.Policies.MCP(t.Server) == nil {
			set.tools = append(set.tools, adaptMCP(t))
		}
	}
	return set
}

// own returns one of the host's tools, or nil.
func (b *toolbox) own(name string) *tool.Tool { return toolset{tools: b.tools}.find(name) }

func (s toolset) find(name string) *tool.Tool {
	if i := slices.IndexFunc(s.tools, func(t tool.Tool) bool { return t.Name == name }); i >= 0 {
		return &s.tools[i]
	}
	return nil
}

// repeatable is true of an unknown tool too: all that its call does is fail.
func (s toolset) repeatable(name string) bool {
	t := s.find(name)
	return t == nil || repeatable(t)
}

// repeatable counts the subagent tool in, because starting a child is idempotent.
func repeatable(t *tool.Tool) bool { return t.Repeatable || t.Name == "subagent" }

func (b *toolbox) envFor(id, call string, at workspace.Location, tree *process.Tree) *tool.Env {
	env := b.env
	env.Shell = new(b.shell)
	env.Shell.Env = b.secrets.Environ()
	env.Session, env.Call, env.Directory, env.Root, env.Processes = id, call, at.Directory, at.Root, tree
	return &env
}

// prompt returns the system text with the tools that the rules leave. Sessions
// with the same ones share it, and so its encoding.
func (b *toolbox) prompt(key promptKey, set toolset, offers func(*tool.Tool) bool) *model.Prompt {
	offered := make([]model.Tool, 0, len(set.tools))
	var names strings.Builder
	for i := range set.tools {
		if t := &set.tools[i]; offers(t) {
			offered = append(offered, model.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters})
			names.WriteString(t.Name + " ")
		}
	}
	key.tools, key.servers = names.String(), set.servers
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.prompts[key] == nil {
		if len(b.prompts) >= maxPrompts {
			clear(b.prompts)
		}
		b.prompts[key] = &model.Prompt{
			System: key.system, Tools: offered, NoCalls: key.last, Headers: key.agent.Headers, Body: key.agent.Body,
		}
	}
	return b.prompts[key]
}
