package actors

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/permission"
	"github.com/troupe/troupe/internal/tool"
)

// maxPrompts bounds the distinct system prompts that are shared among sessions.
const maxPrompts = 256

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// toolbox is the host's tools, with the rules and the settings that they run under.
type toolbox struct {
	tools []tool.Tool
	rules []session.Rule
	env   tool.Env

	mu      sync.Mutex
	prompts map[promptKey]*model.Prompt
}

type promptKey struct{ system, tools string }

func newToolbox(cfg *config.Config, dataDir string, own []Tool) (*toolbox, error) {
	names, secrets := cfg.Secrets()
	b := &toolbox{
		tools: tool.Builtin(),
		rules: append(permission.Defaults(), cfg.Rules...),
		env: tool.Env{DataDir: dataDir, MaxOutput: cfg.Limits.ToolOutputBytes, Shell: &tool.ShellConfig{
			Path: cfg.Shell.Path, Wrapper: cfg.Shell.Wrapper, Timeout: cfg.Shell.Timeout,
			Env: tool.ScrubEnv(os.Environ(), names, secrets),
		}},
		prompts: map[promptKey]*model.Prompt{},
	}
	for _, t := range own {
		if len(t.Parameters) == 0 {
			t.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		switch {
		case !toolName.MatchString(t.Name) || b.find(t.Name) != nil:
			return nil, fmt.Errorf("%w: the tool name %q is malformed or taken", session.ErrInvalid, t.Name)
		case t.Run == nil || !isObject(t.Parameters):
			return nil, fmt.Errorf("%w: the tool %s needs Run, and a JSON object as Parameters", session.ErrInvalid, t.Name)
		}
		b.tools = append(b.tools, t.adapt())
	}
	return b, nil
}

func (t Tool) adapt() tool.Tool {
	plan := func(env *tool.Env, input json.RawMessage) (*tool.Plan, error) {
		return &tool.Plan{
			Access: []permission.Access{{Action: t.Name, Resources: []string{"*"}, Save: []string{"*"}}},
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

func (b *toolbox) find(name string) *tool.Tool {
	if i := slices.IndexFunc(b.tools, func(t tool.Tool) bool { return t.Name == name }); i >= 0 {
		return &b.tools[i]
	}
	return nil
}

// repeatable is true of an unknown tool too: all that its call does is fail.
func (b *toolbox) repeatable(name string) bool {
	t := b.find(name)
	return t == nil || t.Repeatable
}

// rulesWith returns the host's rules, followed by a session's own.
func (b *toolbox) rulesWith(own []session.Rule) []session.Rule {
	return append(slices.Clip(b.rules), own...)
}

// prompt returns the system text with the tools that the rules leave. Sessions
// with the same ones share it, and so its encoding.
func (b *toolbox) prompt(system string, own []session.Rule) *model.Prompt {
	rules := b.rulesWith(own)
	var offered []model.Tool
	var names []string
	for _, t := range b.tools {
		if permission.Offered(rules, t.Action) {
			offered = append(offered, model.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters})
			names = append(names, t.Name)
		}
	}
	key := promptKey{system, strings.Join(names, " ")}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.prompts[key] == nil {
		if len(b.prompts) >= maxPrompts {
			clear(b.prompts)
		}
		b.prompts[key] = &model.Prompt{System: system, Tools: offered}
	}
	return b.prompts[key]
}
