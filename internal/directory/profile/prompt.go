package profile

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/internal/workspace"
)

// The limits on a list of skills or subagents in the prompt.
const (
	maxDescription = 1024 // characters of one entry
	maxListBytes   = 64 << 10
)

// SystemPrompt returns the agent's prompt, the environment, the instructions,
// and then the skills and subagents that rules do not deny. Equal inputs and
// files give equal bytes.
func (p *Profile) SystemPrompt(a *Agent, rules []session.Rule, now time.Time) (string, error) {
	text, err := workspace.Prompt(a.System, p.Location, slices.Concat(p.agentsFiles, p.Instructions), now, p.checkRead)
	if err != nil {
		return "", err
	}
	if p.sandboxes.Level() == policy.Workspace {
		text += sandboxSection
	}
	skills := list{
		rules:   rules,
		action:  "skill",
		heading: "\n# Skills\n\nWhen a task fits one of these, load it with the skill tool first.\n\n",
	}
	for _, s := range p.Skills {
		if !s.unlisted && s.Description != "" {
			skills.add(s.ID, s.Description)
		}
	}
	subagents := list{
		rules:   rules,
		action:  "subagent",
		heading: "\n# Subagents\n\nThe subagent tool can hand a task to these agents.\n\n",
	}
	for i := range p.Agents {
		if other := &p.Agents[i]; other.Mode != modePrimary && !other.Hidden {
			subagents.add(other.ID, other.Description)
		}
	}
	return text + skills.String() + subagents.String(), nil
}

// AgentsFilesFor returns the AGENTS.md files that apply to the real path, that the system prompt
// lacks, and that the host may read for the workspace.
func (p *Profile) AgentsFilesFor(path string) []string {
	files := slices.DeleteFunc(workspace.AgentsFilesFor(p.Location, path), func(file string) bool {
		return slices.Contains(p.agentsFiles, file) || p.guard.check(file) != nil
	})
	if len(files) == 0 {
		return nil
	}
	configured, _ := workspace.Files(p.Location, p.Instructions) // The system prompt has reported a failure.
	return slices.DeleteFunc(files, func(file string) bool { return slices.Contains(configured, file) })
}

// FolderInstructions is [workspace.FolderInstructions] within the directory's sandbox.
func (p *Profile) FolderInstructions(path string, used int) string {
	return workspace.FolderInstructions(path, used, p.checkRead)
}

// A list is a section of the prompt, which is empty until it has an entry.
type list struct {
	strings.Builder
	rules           []session.Rule
	action, heading string
	full            bool
}

func (l *list) add(id, description string) {
	effect, _ := permission.Evaluate(l.rules, nil, permission.Access{Action: l.action, Resources: []string{id}})
	if effect == session.Deny || l.full {
		return
	}
	if l.Len() == 0 {
		l.WriteString(l.heading)
	}
	if l.Len() > maxListBytes {
		l.full = true
		l.WriteString("[The rest are left out: there are too many.]\n")
		return
	}
	fmt.Fprintf(l, "- %s: %.*s\n", id, maxDescription, strings.Join(strings.Fields(description), " "))
}
