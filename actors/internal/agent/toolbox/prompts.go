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
	shared map[promptKey]*model.Prompt
}

// PromptSpec is all of a prompt but its tools.
type PromptSpec struct {
	System string
	Agent  *profile.Agent
	// NoCalls forbids the model to call a tool.
	NoCalls bool
}

type promptKey struct {
	PromptSpec
	toolNames  string
	mcpVersion uint64
}

// Get returns the prompt for spec, with those tools of set for which offer is true.
func (p *Prompts) Get(spec PromptSpec, set Set, offer func(*tool.Tool) bool) *model.Prompt {
	offered := make([]model.Tool, 0, len(set.Tools))
	var names strings.Builder
	for i := range set.Tools {
		if t := &set.Tools[i]; offer(t) {
			offered = append(offered, model.Tool{Name: t.Name, Description: t.Description, Parameters: t.Parameters})
			names.WriteString(t.Name + " ")
		}
	}
	key := promptKey{PromptSpec: spec, toolNames: names.String(), mcpVersion: set.mcpVersion}

	p.mu.Lock()
	defer p.mu.Unlock()
	if prompt := p.shared[key]; prompt != nil {
		return prompt
	}
	if p.shared == nil || len(p.shared) >= maxPrompts {
		p.shared = map[promptKey]*model.Prompt{}
	}
	prompt := &model.Prompt{
		System:  spec.System,
		Tools:   offered,
		NoCalls: spec.NoCalls,
		Headers: spec.Agent.Headers,
		Body:    spec.Agent.Body,
	}
	p.shared[key] = prompt
	return prompt
}
