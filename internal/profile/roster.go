package profile

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/permission"
)

// maxAgents bounds the agents of a profile, each of which holds all its rules.
const maxAgents = 256

// A roster holds the agents while layers are added.
type roster struct {
	drafts []*draft
	global []session.Rule // the rules for all agents
	choice string         // default_agent
	source string         // the file that made the choice
	warn   func(path, format string, args ...any)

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

func newRoster(home string, warn func(path, format string, args ...any)) *roster {
	return &roster{drafts: builtinAgents(home), warn: warn}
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
	if id := l.DefaultAgent; id != "" && r.standard != nil && r.draft(id) != nil && !r.withinDefault(id) {
		r.warn(l.Path, "default_agent is ignored: %q may do more than %q, and %s", id, r.standard.ID, r.reason)
		l.DefaultAgent = ""
	}
	if l.DefaultAgent != "" {
		r.choice, r.source = l.DefaultAgent, l.Path
	}
}

func (r *roster) addAgent(path string, a *config.Agent) {
	d := r.draft(a.ID)
	if d == nil {
		if len(r.drafts) >= maxAgents {
			r.warn(path, "some agents are skipped: the limit is %d", maxAgents)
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
		d.own, d.disabled = append(d.own, a.Rules...), a.Disabled
	} else {
		r.restrain(path, d, a)
		d.wishes, d.disabled = append(d.wishes, a.Rules...), d.disabled || a.Disabled
	}
	if d.disabled && (d.ID == agentTitle || d.ID == agentCompaction) {
		if d.disabled = false; d.ID == agentCompaction || r.standard != nil {
			r.warn(path, "the agent %q cannot be disabled here; use compaction.auto or agents.title.disabled in the host's config", d.ID)
		}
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
	if a.Mode != "" && a.Mode != d.Mode {
		ignore("mode")
		a.Mode = ""
	}
	if d.Steps > 0 && a.Steps > d.Steps {
		ignore("steps")
		a.Steps = 0
	}
	// Hiding the default agent would make another one the default.
	if a.Hidden != nil && *a.Hidden != d.Hidden && (d.Hidden || d == r.standard) {
		ignore("hidden")
		a.Hidden = nil
	}
	if a.Disabled && d == r.standard {
		ignore("disabled")
		a.Disabled = false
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

// rules returns d's rules from trusted layers.
func (r *roster) rules(d *draft) []session.Rule {
	return slices.Concat(permission.Defaults(), d.builtin, r.global, d.own)
}

// withinDefault reports whether the agent id is sure to be allowed nothing
// that the confined roster's default agent is not.
func (r *roster) withinDefault(id string) bool {
	d := r.draft(id)
	all := func(rules []session.Rule, effect session.Effect) bool {
		return !slices.ContainsFunc(rules, func(rule session.Rule) bool { return rule.Effect != effect })
	}
	// No built-in agent's rules give more than the defaults do.
	return d == r.standard || d.guest ||
		len(r.standard.builtin)+len(r.standard.own) == 0 && all(d.own, session.Deny)
}

// preferred returns the default agent: the chosen one, else the first that a
// person can pick, else build.
func (r *roster) preferred() *draft {
	usable := func(d *draft) bool { return d != nil && !d.disabled && !d.Hidden && d.Mode != modeSubagent }
	if d := r.draft(r.choice); usable(d) {
		return d
	}
	if r.choice != "" {
		r.warn(r.source, "default_agent is ignored: %.100q is not a visible primary agent", r.choice)
	}
	if r.standard != nil {
		return r.standard
	}
	if i := slices.IndexFunc(r.drafts, usable); i >= 0 {
		return r.drafts[i]
	}
	r.warn("", "no visible primary agent is left, so %q stays", r.drafts[0].ID)
	return r.drafts[0]
}

// agents returns the finished agents, the default one first.
func (r *roster) agents() []Agent {
	first := r.preferred()
	finish := func(d *draft) Agent {
		a := d.Agent
		a.Rules = slices.Clip(tighten(r.rules(d), slices.Concat(r.wishes, d.wishes)))
		return a
	}
	agents := []Agent{finish(first)}
	if agents[0].Hidden = false; first.Mode == modeSubagent {
		agents[0].Mode = modeAll
	}
	for _, d := range r.drafts {
		if d != first && !d.disabled {
			agents = append(agents, finish(d))
		}
	}
	return agents
}
