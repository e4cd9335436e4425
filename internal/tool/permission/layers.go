package permission

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// Layers are lists of rules that must all agree, such as a session's and those of
// its ancestors. Joining them into one list would let a later list's allow hide an
// earlier list's deny.
type Layers [][]session.Rule

// Evaluate is [Evaluate] with the strictest effect of any layer. With no layer it asks.
func (l Layers) Evaluate(saved []session.Approval, a Access) (session.Effect, []string) {
	effect, resources := session.Ask, a.Resources
	for i, rules := range l {
		e, causes := Evaluate(rules, saved, a)
		if e == session.Deny {
			return e, causes
		}
		if i == 0 || effect == session.Allow {
			effect, resources = e, causes
		}
	}
	return effect, resources
}

// Offered is [Offered] for all layers.
func (l Layers) Offered(action string) bool {
	return !slices.ContainsFunc(l, func(rules []session.Rule) bool { return !Offered(rules, action) })
}

// ForNamedFiles returns the rules that protect particular files, after one that
// allows everything. A rule for every resource says which tools an agent has, and
// must not cost it its instructions or its skills.
func (l Layers) ForNamedFiles() Layers {
	named := make(Layers, len(l))
	for i, rules := range l {
		named[i] = []session.Rule{{Action: "*", Resource: "*", Effect: session.Allow}}
		for _, rule := range rules {
			if rule.Effect == session.Allow || !coversAll(rule.Resource) {
				named[i] = append(named[i], rule)
			}
		}
	}
	return named
}
