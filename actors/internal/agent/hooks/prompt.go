package hooks

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

// PromptOf returns a copy of an input, as plugins see it.
func PromptOf(in session.Input) plugin.Prompt {
	p := plugin.Prompt{Text: in.Text, Files: slices.Clone(in.Files), Skills: slices.Clone(in.Skills)}
	for _, a := range in.Agents {
		p.Agents = append(p.Agents, plugin.AgentMention{Name: a.ID, Mention: a.Mention})
	}
	return p
}

// InputOf is the inverse of [PromptOf].
func InputOf(p plugin.Prompt) session.Input {
	in := session.Input{Text: p.Text, Files: p.Files, Skills: p.Skills}
	for _, a := range p.Agents {
		in.Agents = append(in.Agents, session.Reference{ID: a.Name, Mention: a.Mention})
	}
	return in
}

// BeforeShell returns what the shell tool calls before it starts a command, or nil if no
// plugin wants that. With strict, the command fails unless every plugin that checks
// commands has seen it.
func BeforeShell(loaded *plugins.Location, strict bool) func(context.Context, *plugin.ShellCreate) error {
	if !loaded.Has((*plugin.ShellCreate)(nil)) {
		return nil
	}
	return func(ctx context.Context, e *plugin.ShellCreate) error {
		unguarded, err := loaded.Check(ctx, e)
		if err != nil {
			return err
		}
		if strict && unguarded != "" {
			return fmt.Errorf("the command did not run, and can be called again. %s", unguarded)
		}
		return nil
	}
}
