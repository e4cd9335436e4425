package profile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/tool/permission"
)

// maxAgents bounds the agents of a profile, each of which holds all its rules.
const maxAgents = 256

// A roster holds the agents while layers are added.
type roster struct {
	drafts   []*draft
	global   []session.Rule // the rules for all agents
	bounds   []bound
	choice   string // default_agent
	source   string // where the choice was made, as the start of a message
	problems []string
	warn     func(path, format string, args ...any)

	// Once the roster is confined, layers can only tighten.
	reason   string
	standard *draft         // the default agent until then
	wishes   []session.Rule // the rules for all agents since then
}

// A draft is an agent in the making.
type draft struct {
	Agent
	disabled bool
	guest    bool           // added to a confined roster
	builtin  []session.Rule // come before the global rules
	own      []session.Rule // come after them
	wishes   []session.Rule // its rules from a confined roster's layers
}

func newRoster(home string, bounds []bound, warn func(path, format string, args ...any)) *roster {
	return &roster{drafts: builtinAgents(home), bounds: bounds, warn: warn}
}

func (r *roster) confine(reason string) { r.reason, r.standard = reason, r.preferred() }

func (r *roster) draft(id string) *draft {
	if i := slices.IndexFunc(r.drafts, func(d *draft) bool { return d.ID == id }); i >= 0 {
		return r.drafts[i]
	}
	return nil
}

// add applies a layer's agents and rules, and removes from it what is not in force.
func (r *roster) add(l *config.Layer) {
	l.Agents = slices.Clone(l.Agents)
	for i := range l.Agents {
		r.addAgent(l.Path, &l.Agents[i])
	}
	if r.standard == nil {
		r.global = append(r.global, l.Rules...)
	} else {
		r.wishes = append(r.wishes, l.Rules...)
		r.warnOfLoosening(l.Path, r.standard, l.Rules)
		l.Rules = slices.DeleteFunc(slices.Clone(l.Rules), func(rule session.Rule) bool { return rule.Effect == session.Allow })
	}
	if l.DefaultAgent != "" {
		r.choice, r.source = l.DefaultAgent, l.DefaultAgentAt
	}
	if d := r.draft(l.DefaultAgent); d != nil && !r.canBeDefault(d) {
		l.DefaultAgent = ""
	}
}

func (r *roster) addAgent(path string, a *config.Agent) {
	d := r.draft(a.ID)
	if d == nil {
		if len(r.drafts) >= maxAgents {
			r.problems = append(r.problems, fmt.Sprintf("%s: too many agents: the limit is %d", path, maxAgents))
			return
		}
		d = &draft{Agent: Agent{ID: a.ID, Name: a.ID, Mode: modePrimary}}
		if r.standard != nil {
			// Otherwise a new agent would be a way round the default one's rules.
			d.guest, d.builtin, d.own = true, r.standard.builtin, r.standard.own
		}
		r.drafts = append(r.drafts, d)
	}
	if r.standard == nil {
		d.own = append(d.own, a.Rules...)
		if a.Disabled != nil {
			d.disabled = *a.Disabled
		}
	} else {
		r.restrain(path, d, a)
		d.wishes, d.disabled = append(d.wishes, a.Rules...), d.disabled || a.Disables()
	}
	d.apply(a)
}

// restrain removes from a what would loosen the host's agent d.
func (r *roster) restrain(path string, d *draft, a *config.Agent) {
	r.warnOfLoosening(path, d, a.Rules)
	if d.guest {
		return
	}
	ignore := func(key string) { r.warn(path, "%q of the agent %q is ignored: %s", key, d.ID, r.reason) }
	if a.Mode != "" && a.Mode != d.Mode && d.Mode != modeAll {
		ignore("mode")
		a.Mode = ""
	}
	if d.Steps > 0 && a.Steps > d.Steps {
		ignore("steps")
		a.Steps = 0
	}
	if a.Hidden != nil && !*a.Hidden && d.Hidden {
		ignore("hidden")
		a.Hidden = nil
	}
}

func (r *roster) warnOfLoosening(path string, d *draft, rules []session.Rule) {
	base := r.rules(d)
	for _, rule := range rules {
		access := permission.Access{Action: rule.Action, Resources: []string{rule.Resource}}
		if effect, _ := permission.Evaluate(base, nil, access); strictness[effect] > strictness[rule.Effect] {
			r.warn(path, "the rule %q for %.80q %.80q stays %q: %s", rule.Effect, rule.Action, rule.Resource, effect, r.reason)
			return
		}
	}
}

func (d *draft) apply(a *config.Agent) {
	d.Description = cmp.Or(a.Description, d.Description)
	d.Mode = cmp.Or(a.Mode, d.Mode)
	d.Color = cmp.Or(a.Color, d.Color)
	d.System = cmp.Or(a.System, d.System)
	d.Model = cmp.Or(a.Model, d.Model)
	d.Steps = cmp.Or(a.Steps, d.Steps)
	if a.Hidden != nil {
		d.Hidden = *a.Hidden
	}
	d.Headers = merged(d.Headers, a.Headers)
	d.Body = merged(d.Body, a.Body)
}

func merged[V string | json.RawMessage](base, over map[string]V) map[string]V {
	if base == nil && len(over) > 0 {
		base = map[string]V{}
	}
	maps.Copy(base, over)
	return base
}

// rules returns d's rules from trusted layers, within the bounds.
func (r *roster) rules(d *draft) []session.Rule {
	rules := slices.Concat(permission.Defaults(), d.builtin, r.global, d.own)
	for _, b := range r.bounds {
		if d.guest {
			rules = tighten(rules, b.rules(r.standard.ID))
		}
		if !d.guest || b.agents(d.ID) != nil {
			rules = tighten(rules, b.rules(d.ID))
		}
	}
	return rules
}

// inherited returns what the bounds say of d.
func (r *roster) inherited(d *draft) (found []*config.Agent) {
	for _, b := range r.bounds {
		found = append(found, b.agents(d.ID)...)
	}
	return found
}

// ownRules returns the trusted rules that are for d alone.
func (r *roster) ownRules(d *draft) []session.Rule {
	rules := slices.Clip(d.own)
	for _, a := range r.inherited(d) {
		rules = append(rules, a.Rules...)
	}
	return rules
}

func (r *roster) disabled(d *draft) bool {
	return d.disabled || slices.ContainsFunc(r.inherited(d), (*config.Agent).Disables)
}

// withinDefault reports whether the agent id is sure to be allowed nothing
// that the confined roster's default agent is not.
func (r *roster) withinDefault(id string) bool {
	d := r.draft(id)
	if d == r.standard || d.guest {
		return true
	}
	// No built-in agent's rules give more than the defaults do.
	onlyDenies := !slices.ContainsFunc(r.ownRules(d), func(rule session.Rule) bool { return rule.Effect != session.Deny })
	return onlyDenies && len(r.standard.builtin)+len(r.ownRules(r.standard)) == 0
}

// visible reports whether a person can pick d.
func (r *roster) visible(d *draft) bool {
	return d != nil && !r.disabled(d) && !d.Hidden && d.Mode != modeSubagent
}

func (r *roster) canBeDefault(d *draft) bool {
	return r.visible(d) && (r.standard == nil || r.withinDefault(d.ID))
}

// preferred returns the default agent: the first that can be it, of the chosen one,
// the host's and all others. Failing those, it is the host's or build.
func (r *roster) preferred() *draft {
	candidates := append([]*draft{r.draft(r.choice), r.standard}, r.drafts...)
	if i := slices.IndexFunc(candidates, r.canBeDefault); i >= 0 {
		return candidates[i]
	}
	return cmp.Or(r.standard, r.drafts[0])
}

// unmetChoice says why default_agent is not the default agent, or returns "".
func (r *roster) unmetChoice() string {
	switch d := r.draft(r.choice); {
	case r.choice == "" || d == r.preferred():
		return ""
	case d == nil:
		return fmt.Sprintf("%sTroupe's config and the workspace have no agent %.100q", r.source, r.choice)
	case !r.visible(d):
		return fmt.Sprintf("%s%q is disabled, hidden or only a subagent", r.source, r.choice)
	}
	return fmt.Sprintf("%s%q may do more than %q, and %s", r.source, r.choice, r.standard.ID, r.reason)
}

// agents returns the finished agents, the default one first.
func (r *roster) agents() []Agent {
	first := r.preferred()
	agents := []Agent{r.finish(first)}
	if agents[0].Hidden = false; first.Mode == modeSubagent {
		agents[0].Mode = modeAll
	}
	for _, d := range r.drafts {
		needed := d.ID == agentTitle || d.ID == agentCompaction
		if d != first && (needed || !r.disabled(d)) {
			agents = append(agents, r.finish(d))
		}
	}
	return agents
}

func (r *roster) finish(d *draft) Agent {
	a := d.Agent
	a.Rules = slices.Clip(tighten(r.rules(d), slices.Concat(r.wishes, d.wishes)))
	for _, inherited := range r.inherited(d) {
		if inherited.Steps > 0 {
			a.Steps = min(cmp.Or(a.Steps, inherited.Steps), inherited.Steps)
		}
	}
	return a
}
