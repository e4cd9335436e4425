package plugins

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

// ModelOf returns a model as plugins see it.
func ModelOf(ref session.ModelRef) plugin.Model {
	return plugin.Model{ID: ref.ID, ProviderID: ref.Provider, Variant: ref.Variant}
}

func describeAgents(base *profile.Profile) *plugin.Agents {
	e := &plugin.Agents{Default: base.DefaultAgent, ByID: map[string]plugin.Agent{}}
	for _, a := range base.Agents {
		e.ByID[a.ID] = plugin.Agent{
			Name:        a.Name,
			Description: a.Description,
			Mode:        a.Mode,
			Hidden:      a.Hidden,
			Color:       a.Color,
			System:      a.System,
			Model:       ModelOf(a.Model),
			Steps:       a.Steps,
			Permissions: slices.Clone(a.Rules),
		}
	}
	return e
}

// checkAgents checks the agents after a transform. If the default agent is now hidden, a
// subagent or gone, it makes the first visible primary agent the default.
func checkAgents(e *plugin.Agents) error {
	err := checkEntries("agent", &e.ByID, func(id string, a plugin.Agent) error {
		knownMode := slices.Contains([]string{"", "primary", "subagent", "all"}, a.Mode)
		if id == "" || !knownMode || a.Steps < 0 {
			return errors.New("it has no id, an unknown mode or negative steps")
		}
		return permission.Validate(a.Permissions)
	})
	for _, id := range []string{"title", "compaction"} {
		if _, kept := e.ByID[id]; !kept {
			err = fmt.Errorf("the agent %q cannot be removed", id)
		}
	}
	for _, id := range inOrder(e.ByID, []string{e.Default, "build"}) {
		if a := e.ByID[id]; !a.Hidden && a.Mode != "subagent" {
			e.Default = id
			return err
		}
	}
	return errors.New("no visible primary agent is left")
}

func adoptAgents(e *plugin.Agents, base *profile.Profile) []profile.Agent {
	known := []string{e.Default}
	for _, a := range base.Agents {
		known = append(known, a.ID)
	}
	var agents []profile.Agent
	for _, id := range inOrder(e.ByID, known) {
		a := e.ByID[id]
		adopted := profile.Agent{
			ID:          id,
			Name:        cmp.Or(a.Name, id),
			Description: a.Description,
			Mode:        cmp.Or(a.Mode, "all"),
			Hidden:      a.Hidden,
			Color:       a.Color,
			System:      a.System,
			Steps:       a.Steps,
			Rules:       slices.Clone(a.Permissions),
			Model:       session.ModelRef{Provider: a.Model.ProviderID, ID: a.Model.ID, Variant: a.Model.Variant},
		}
		if before := base.Agent(id); before != nil {
			adopted.Headers = before.Headers
			adopted.Body = before.Body
		} else {
			adopted.Rules = slices.Concat(base.Rules, a.Permissions)
		}
		agents = append(agents, adopted)
	}
	return agents
}
