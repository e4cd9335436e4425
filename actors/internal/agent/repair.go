package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/tool/repair"
)

// maxToolList bounds the names that a call of an unknown tool is answered with, in bytes.
const maxToolList = 4 << 10

// repairCalls gives a reply's calls the names and arguments that the model plainly means. That
// comes before they are journaled, so rules, plugins, approvals, the loop limit, clients and
// the model's own history all see the call that runs.
func (s *step) repairCalls(reply model.Reply, offered []model.Tool) {
	if len(reply.Calls) == 0 {
		return
	}
	// A plugin may have offered tools of its own making. Those that the rules deny count too,
	// so that a call of one is refused, and does not pass for a call of another.
	schemas := map[string]json.RawMessage{}
	for _, t := range offered {
		schemas[t.Name] = t.Parameters
	}
	for _, t := range s.tools.Tools {
		schemas[t.Name] = t.Parameters
	}
	names := slices.Collect(maps.Keys(schemas))
	for i := range reply.Calls {
		call := &reply.Calls[i]
		call.Tool = repair.Name(call.Tool, names)
		schema, known := schemas[call.Tool]
		// No arguments at the end of a reply that was cut are not the model's choice.
		cut := reply.Finish == session.FinishLength && strings.TrimSpace(call.Arguments) == ""
		if known && !cut {
			call.Arguments = s.parametersOf(call.Tool, schema).Repair(call.Arguments)
		}
	}
}

// parametersOf returns a tool's parameters, with the ids that only the system prompt lists.
func (s *step) parametersOf(tool string, schema json.RawMessage) repair.Parameters {
	params := repair.For(tool, schema)
	switch tool {
	case "subagent":
		for _, agent := range s.offered.Agents {
			params.Expect("agent", agent.ID)
		}
	case "skill":
		for _, skill := range s.offered.Skills {
			params.Expect("id", skill.ID)
		}
	}
	return params
}

// unknownTool is the failure of a call whose tool does not exist. It names those that the agent has.
func (c *call) unknownTool(ctx context.Context, catalog plugins.Catalog) error {
	if err := c.loadRules(ctx); err != nil {
		return err
	}
	var names []string
	for _, t := range c.allTools(ctx, catalog).Tools {
		if isOffered(&t, c.offered, c.rules) {
			names = append(names, t.Name)
		}
	}
	list := history.Clip(strings.Join(names, ", "), maxToolList)
	return fmt.Errorf("there is no tool named %.100q; use one of those that you were given: %s", c.Call.Tool, list)
}
