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
	drafts          []*draft
	global          []session.Rule // the rules for all agents
	restrictionSets []restrictionSet
	choice          string // default_agent
	source          string // where the choice was made, as the start of a message
	problems        []string
	warn            func(path, format string, args ...any)

	// These are set by confine. From then on the layers are untrusted, and can only tighten.
	reason         string         // why the layers are untrusted, for messages
	trustedDefault *draft         // the default agent according to the trusted layers
	untrustedRules []session.Rule // the untrusted layers' rules for all agents
}

// A draft is an agent to which layers are still being applied.
type draft struct {
	Agent
	disabled       bool
	fromUntrusted  bool           // an untrusted layer created it
	builtin        []session.Rule // come before the global rules
	own            []session.Rule // come after the global rules
	untrustedRules []session.Rule // its rules from untrusted layers
}

func newRoster(home string, restrictionSets []restrictionSet, warn func(path, format string, args ...any)) *roster {
	return &roster{drafts: builtinAgents(home), restrictionSets: restrictionSets, warn: warn}
}

// confine marks all later layers as untrusted.
func (r *roster) confine(reason string) {
	r.reason = reason
	r.trustedDefault = r.defaultAgent()
}

// confined reports whether layers are now untrusted.
func (r *roster) confined() bool { return r.trustedDefault != nil }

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
	if !r.confined() {
		r.global = append(r.global, l.Rules...)
	} else {
		r.untrustedRules = append(r.untrustedRules, l.Rules...)
		r.warnOfLoosening(l.Path, r.trustedDefault, l.Rules)
		l.Rules = slices.DeleteFunc(slices.Clone(l.Rules), func(rule session.Rule) bool {
			return rule.Effect == session.Allow
		})
	}
	if l.DefaultAgent != "" {
		r.choice = l.DefaultAgent
		r.source = l.DefaultAgentAt
	}
	if d := r.draft(l.DefaultAgent); d != nil && !r.canBeDefault(d) {
		l.DefaultAgent = ""
	}
}

// addAgent applies one file's entry for an agent, and creates the agent if it is new.
func (r *roster) addAgent(path string, a *config.Agent) {
	d := r.draft(a.ID)
	if d == nil {
		if len(r.drafts) >= maxAgents {
			r.problems = append(r.problems, fmt.Sprintf("%s: too many agents: the limit is %d", path, maxAgents))
			return
		}
		d = &draft{Agent: Agent{ID: a.ID, Name: a.ID, Mode: modePrimary}}
		if r.confined() {
			// Otherwise a new agent would be a way round the default one's rules.
			d.fromUntrusted = true
			d.builtin = r.trustedDefault.builtin
			d.own = r.trustedDefault.own
		}
		r.drafts = append(r.drafts, d)
	}
	if !r.confined() {
		d.own = append(d.own, a.Rules...)
		if a.Disabled != nil {
			d.disabled = *a.Disabled
		}
	} else {
		r.dropLoosening(path, d, a)
		d.untrustedRules = append(d.untrustedRules, a.Rules...)
		d.disabled = d.disabled || a.Disables()
	}
	d.apply(a)
}

// dropLoosening removes from a what would loosen the host's agent d.
func (r *roster) dropLoosening(path string, d *draft, a *config.Agent) {
	r.warnOfLoosening(path, d, a.Rules)
	if d.fromUntrusted {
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

// warnOfLoosening warns of the first of rules that would allow d more than the trusted layers do.
func (r *roster) warnOfLoosening(path string, d *draft, rules []session.Rule) {
	base := r.rules(d)
	for _, rule := range rules {
		access := permission.Access{Action: rule.Action, Resources: []string{rule.Resource}}
		if effect, _ := permission.Evaluate(base, nil, access); strictness[effect] > strictness[rule.Effect] {
			r.warn(path, "the rule %q for %.80q %.80q stays %q: %s",
				rule.Effect, rule.Action, rule.Resource, effect, r.reason)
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

// rules returns d's rules from trusted layers, tightened by the restriction sets.
func (r *roster) rules(d *draft) []session.Rule {
	rules := slices.Concat(permission.Defaults(), d.builtin, r.global, d.own)
	for _, b := range r.restrictionSets {
		if d.fromUntrusted {
			rules = tighten(rules, b.rules(r.trustedDefault.ID))
		}
		if !d.fromUntrusted || b.agents(d.ID) != nil {
			rules = tighten(rules, b.rules(d.ID))
		}
	}
	return rules
}

// inherited returns the entries for d in the restriction sets.
func (r *roster) inherited(d *draft) (found []*config.Agent) {
	for _, b := range r.restrictionSets {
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

// withinDefault reports whether the agent id certainly may do no more than the
// trusted default agent. The roster must be confined.
func (r *roster) withinDefault(id string) bool {
	d := r.draft(id)
	if d == r.trustedDefault || d.fromUntrusted {
		return true
	}
	// No built-in agent's rules give more than the defaults do.
	for _, rule := range r.ownRules(d) {
		if rule.Effect != session.Deny {
			return false
		}
	}
	return len(r.trustedDefault.builtin) == 0 && len(r.ownRules(r.trustedDefault)) == 0
}

// visible reports whether a person can pick d.
func (r *roster) visible(d *draft) bool {
	return d != nil && !r.disabled(d) && !d.Hidden && d.Mode != modeSubagent
}

func (r *roster) canBeDefault(d *draft) bool {
	return r.visible(d) && (!r.confined() || r.withinDefault(d.ID))
}

// defaultAgent returns the first agent that can be the default. It tries default_agent, then
// the trusted default, then all agents. If none can, it returns the trusted default or "build".
func (r *roster) defaultAgent() *draft {
	candidates := append([]*draft{r.draft(r.choice), r.trustedDefault}, r.drafts...)
	if i := slices.IndexFunc(candidates, r.canBeDefault); i >= 0 {
		return candidates[i]
	}
	return cmp.Or(r.trustedDefault, r.drafts[0])
}

// defaultAgentProblem says why default_agent is not the default agent, or returns "".
func (r *roster) defaultAgentProblem() string {
	d := r.draft(r.choice)
	switch {
	case r.choice == "" || d == r.defaultAgent():
		return ""
	case d == nil:
		return fmt.Sprintf("%sTroupe's config and the workspace have no agent %.100q", r.source, r.choice)
	case !r.visible(d):
		return fmt.Sprintf("%s%q is disabled, hidden or only a subagent", r.source, r.choice)
	}
	return fmt.Sprintf("%s%q may do more than %q, and %s", r.source, r.choice, r.trustedDefault.ID, r.reason)
}

// agents returns the finished agents, the default one first.
func (r *roster) agents() []Agent {
	first := r.defaultAgent()
	agents := []Agent{r.finish(first)}
	agents[0].Hidden = false
	if first.Mode == modeSubagent {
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
	a.Rules = slices.Clip(tighten(r.rules(d), slices.Concat(r.untrustedRules, d.untrustedRules)))
	for _, inherited := range r.inherited(d) {
		if inherited.Steps > 0 {
			a.Steps = min(cmp.Or(a.Steps, inherited.Steps), inherited.Steps)
		}
	}
	return a
}
