package toolbox

import (
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/tool"
)

// maxPrompts bounds the distinct prompts that are shared among sessions.
const maxPrompts = 256

// Prompts lets sessions with the same system text and tools share one [model.Prompt], and
// so its encoding. The zero value is empty. It is safe for concurrent use.
type Prompts struct {
	mu     sync.Mutex
	shared map[promptKey]Prompt
}

// PromptSpec is all of a prompt but its tools.
type PromptSpec struct {
	System string
	Agent  *profile.Agent
	// NoCalls forbids the model to call a tool.
	NoCalls bool
	// MaxTools is how many tools the provider takes, or 0 for any number.
	MaxTools int
}

type promptKey struct {
	PromptSpec
	toolNames  string
	mcpVersion uint64
}

// Prompt is a [model.Prompt] within its provider's limit on tools.
type Prompt struct {
	*model.Prompt
	// LeftOut says, for a person, which tools did not fit. It is empty if all did.
	LeftOut string
}

// Get returns the prompt for spec, with those tools of set for which offer is true and
// the instructions of their MCP servers.
func (p *Prompts) Get(spec PromptSpec, set Set, offer func(*tool.Tool) bool) Prompt {
	offered := make([]*tool.Tool, 0, len(set.Tools))
	var names strings.Builder
	for i := range set.Tools {
		if t := &set.Tools[i]; offer(t) {
			offered = append(offered, t)
			names.WriteString(t.Name + " ")
		}
	}
	key := promptKey{PromptSpec: spec, toolNames: names.String(), mcpVersion: set.mcpVersion}

	p.mu.Lock()
	defer p.mu.Unlock()
	if prompt, ok := p.shared[key]; ok {
		return prompt
	}
	if p.shared == nil || len(p.shared) >= maxPrompts {
		p.shared = map[promptKey]Prompt{}
	}
	p.shared[key] = newPrompt(spec, set, offered)
	return p.shared[key]
}

func newPrompt(spec PromptSpec, set Set, offered []*tool.Tool) Prompt {
	kept, leftOut := set.fit(offered, spec.MaxTools)
	prompt := Prompt{Prompt: &model.Prompt{
		System:  spec.System + set.serverInstructions(kept),
		NoCalls: spec.NoCalls,
		Headers: spec.Agent.Headers,
		Body:    spec.Agent.Body,
	}}
	for _, t := range kept {
		prompt.Tools = append(prompt.Tools, model.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters})
	}
	if len(leftOut) > 0 {
		prompt.LeftOut = leftOutNote(leftOut, spec.MaxTools)
		prompt.System += "\n\n# Missing tools\n\nIf the task needs one of these, tell the user. " + prompt.LeftOut
	}
	return prompt
}
