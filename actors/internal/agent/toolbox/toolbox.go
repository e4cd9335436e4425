// Package toolbox puts together the tools that a session has: the built-in ones, those of
// the embedding program, and those of its directory's plugins and MCP servers.
//
// It guarantees that a name means one tool, and that an MCP server cannot replace a tool of
// the host's. Only a tool that the host, the program or a plugin has declared free of
// effects counts as repeatable. A prompt stays within its provider's limit on tools, and
// names those that it leaves out.
package toolbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/mcp"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// ValidName reports whether providers accept name for a tool.
func ValidName(name string) bool { return namePattern.MatchString(name) }

// Set is a list of tools with distinct names.
type Set struct {
	Tools []tool.Tool
	// served holds those of MCP servers, by name.
	served map[string]*mcp.Tool
	// mcpVersion changes when the tools of the MCP servers do.
	mcpVersion uint64
}

// Skills finds the skills that a model may load.
type Skills func(at identity.Scope, id string) (*profile.Skill, bool)

// New returns the host's tools: the built-in ones, followed by the embedding program's.
func New(skills Skills, own []tool.Tool) (Set, error) {
	set := Set{Tools: append(tool.Builtin(), tool.Subagent(), tool.Skill(skills.find))}
	for i, t := range set.Tools {
		if t.Repeatable {
			set.Tools[i] = abandonable(t)
		}
	}
	for _, t := range own {
		if !ValidName(t.Name) || set.Find(t.Name) != nil {
			return Set{}, fmt.Errorf("%w: the tool name %q is malformed or taken", session.ErrInvalid, t.Name)
		}
		set.Tools = append(set.Tools, t)
	}
	return set, nil
}

func (s Skills) find(env *tool.Env, id string) (name, path, content string, ok bool) {
	skill, ok := s(identity.Scope{User: env.User, Directory: env.Directory}, id)
	if !ok {
		return "", "", "", false
	}
	return skill.Name, skill.Path, skill.Content, true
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

// WithMCP returns s and the tools of MCP servers, except those whose names s has taken.
func (s Set) WithMCP(served []mcp.Tool, version uint64) Set {
	all := Set{Tools: slices.Clip(s.Tools), mcpVersion: version}
	if len(served) > 0 {
		all.served = make(map[string]*mcp.Tool, len(served))
	}
	for i, t := range served {
		if s.Find(t.Name) == nil {
			all.served[t.Name] = &served[i]
			all.Tools = append(all.Tools, fromMCP(t))
		}
	}
	return all
}

// fromMCP assumes that a server's tool has effects, whatever the server says of it.
func fromMCP(t mcp.Tool) tool.Tool {
	plan := func(_ *tool.Env, input json.RawMessage) (*tool.Plan, error) {
		run := func(ctx context.Context) (session.Result, error) {
			result, err := t.Call(ctx, input)
			if errors.Is(err, mcp.ErrInDoubt) {
				err = &session.Failure{Type: session.FailureUnknown, Message: err.Error()}
			}
			return result, err
		}
		return &tool.Plan{Access: []permission.Access{permission.WholeTool(t.Name)}, Run: run}, nil
	}
	return tool.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters, Action: t.Name, Plan: plan}
}

// Find returns the tool with a name, or nil.
func (s Set) Find(name string) *tool.Tool {
	if i := slices.IndexFunc(s.Tools, func(t tool.Tool) bool { return t.Name == name }); i >= 0 {
		return &s.Tools[i]
	}
	return nil
}

// Repeatable reports whether a call of t may run again after a crash. The subagent tool
// may, because starting a child is idempotent.
func Repeatable(t *tool.Tool) bool { return t.Repeatable || t.Name == "subagent" }
