package profile

import (
	_ "embed"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

const (
	modePrimary  = "primary"
	modeSubagent = "subagent"
	modeAll      = "all"

	agentCompaction = "compaction"
	agentTitle      = "title"
)

var (
	//go:embed prompts/plan.md
	planPrompt string
	//go:embed prompts/general.md
	generalPrompt string
	//go:embed prompts/explore.md
	explorePrompt string
	//go:embed prompts/compaction.md
	compactionPrompt string
	//go:embed prompts/title.md
	titlePrompt string
	//go:embed prompts/init.md
	initTemplate string
)

// builtinAgents returns the agents that need no config, build first.
func builtinAgents(home string) []*draft {
	plan := rulesForAll(session.Deny, "edit")
	if filepath.IsAbs(home) {
		planFiles := filepath.Join(home, ".opencode/plan/*")
		plan = append(plan, session.Rule{Action: "edit", Resource: planFiles, Effect: session.Allow})
	}
	explore := slices.Concat(
		rulesForAll(session.Deny, "*"),
		rulesForAll(session.Allow, "shell", "grep", "glob", "webfetch", "read"),
		slices.DeleteFunc(permission.Defaults(), func(rule session.Rule) bool { return rule.Action == "*" }))
	return []*draft{
		{Agent: Agent{
			ID:          "build",
			Name:        "Build",
			Mode:        modePrimary,
			Description: "Does the work, with every tool that the permissions allow.",
		}},
		{builtin: plan, Agent: Agent{
			ID:          "plan",
			Name:        "Plan",
			Mode:        modePrimary,
			System:      planPrompt,
			Description: "Studies the code and proposes a plan, without editing it.",
		}},
		{builtin: rulesForAll(session.Deny, "question", "subagent"), Agent: Agent{
			ID:          "general",
			Name:        "General",
			Mode:        modeSubagent,
			System:      generalPrompt,
			Description: "Carries out a task of several steps on its own. It can edit files and run commands.",
		}},
		{builtin: explore, Agent: Agent{
			ID:          "explore",
			Name:        "Explore",
			Mode:        modeSubagent,
			System:      explorePrompt,
			Description: "Finds code and explains how it works, without changing it. Say how thorough it should be.",
		}},
		{builtin: rulesForAll(session.Deny, "*"), Agent: Agent{
			ID:     agentCompaction,
			Name:   "Compaction",
			Mode:   modePrimary,
			Hidden: true,
			System: compactionPrompt,
		}},
		{builtin: rulesForAll(session.Deny, "*"), Agent: Agent{
			ID:     agentTitle,
			Name:   "Title",
			Mode:   modePrimary,
			Hidden: true,
			System: titlePrompt,
		}},
	}
}

// rulesForAll returns rules that give every resource of the actions one effect.
func rulesForAll(effect session.Effect, actions ...string) []session.Rule {
	var rules []session.Rule
	for _, action := range actions {
		rules = append(rules, session.Rule{Action: action, Resource: "*", Effect: effect})
	}
	return rules
}

func initCommand() Command {
	return Command{Name: "init", Description: "Write or update AGENTS.md", Template: initTemplate}
}
