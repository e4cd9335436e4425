package profile

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// Past this many wishes or rules, a wish to allow is dropped and a wish to ask denies.
const (
	maxWishes = 512
	maxRules  = 2048
)

var strictness = map[session.Effect]int{session.Allow: 0, session.Ask: 1, session.Deny: 2}

func stricter(a, b session.Effect) session.Effect {
	if strictness[b] > strictness[a] {
		return b
	}
	return a
}

// tighten returns rules that give each call the stricter of the effects that
// base and wishes give it, or a stricter one still where patterns overlap.
//
// The last matching rule wins, so a denial can simply follow base. Any other
// wish could hide a stricter rule of base, and is therefore followed by those
// rules again. Comparing resources would not do: one command or path has many
// spellings.
func tighten(base, wishes []session.Rule) []session.Rule {
	rules := base
	var limits []session.Rule // the wishes so far that restrict
	for i, wish := range wishes {
		room := i < maxWishes && len(rules) < maxRules
		if wish.Effect == session.Allow && (!room || !overlapsAny(limits, wish)) {
			continue // It is an exception to nothing.
		}
		if wish.Effect != session.Allow {
			limits = append(limits, wish)
		}
		if wish.Effect != session.Deny && room {
			if again, ok := forAction(base, wish.Action); ok {
				rules = append(rules, guarded(wish, again, limits)...)
				continue
			}
		}
		if wish.Effect != session.Allow {
			wish.Effect = session.Deny
			rules = append(rules, wish)
		}
	}
	return rules
}

// forAction returns the rules that decide the calls which the action pattern
// covers, narrowed to it. The first covers them all. It fails if some rule's
// action overlaps with the pattern in a way that no pattern describes.
func forAction(base []session.Rule, action string) (rules []session.Rule, ok bool) {
	for _, rule := range base {
		switch {
		case rule.Action == "*", rule.Action == action, isLiteral(action) && matches(rule.Action, action):
			if rule.Action = action; rule.Resource == "*" {
				rules = nil
			}
		case action == "*", isLiteral(rule.Action) && matches(action, rule.Action):
		case isLiteral(action), isLiteral(rule.Action), !mayOverlap(action, rule.Action):
			continue
		default:
			return nil, false
		}
		rules = append(rules, rule)
	}
	return rules, true
}

// guarded returns wish, and after it what must be repeated of the base rules for its action.
func guarded(wish session.Rule, base, limits []session.Rule) []session.Rule {
	floor := wish.Effect
	wish.Effect = stricter(floor, base[0].Effect)
	rules := []session.Rule{wish}
	for _, rule := range base[1:] {
		switch {
		case wish.Resource == "*":
			rule.Effect = stricter(rule.Effect, floor)
		case len(rules) == 1 && strictness[rule.Effect] <= strictness[wish.Effect]:
			continue // The wish may hide it.
		case rule.Effect == session.Allow && !overlapsAny(rules[1:], rule):
			continue // It is an exception to nothing that is repeated.
		default:
			// It reaches beyond the wish, where earlier wishes must still hold.
			for _, limit := range limits {
				if overlap(limit, rule) {
					rule.Effect = stricter(rule.Effect, limit.Effect)
				}
			}
		}
		rules = append(rules, rule)
	}
	return rules
}

func isLiteral(pattern string) bool { return !strings.ContainsAny(pattern, "*?") }

// matches reports whether an action pattern covers a literal action.
func matches(pattern, action string) bool {
	rules := []session.Rule{{Action: pattern, Resource: "*", Effect: session.Allow}}
	effect, _ := permission.Evaluate(rules, nil, permission.Access{Action: action})
	return effect == session.Allow
}

func overlapsAny(rules []session.Rule, rule session.Rule) bool {
	return slices.ContainsFunc(rules, func(other session.Rule) bool { return overlap(other, rule) })
}

func overlap(a, b session.Rule) bool {
	// A final " *" is optional.
	loose := func(resource string) string { return strings.Replace(resource, " *", "*", 1) }
	return mayOverlap(a.Action, b.Action) && mayOverlap(loose(a.Resource), loose(b.Resource))
}

// mayOverlap is false if two patterns begin or end in ways that no text has both of.
func mayOverlap(a, b string) bool {
	ends := func(pattern string) (head, tail string) {
		if isLiteral(pattern) {
			return pattern, pattern
		}
		return pattern[:strings.IndexAny(pattern, "*?")], pattern[strings.LastIndexAny(pattern, "*?")+1:]
	}
	aHead, aTail := ends(a)
	bHead, bTail := ends(b)
	return (strings.HasPrefix(aHead, bHead) || strings.HasPrefix(bHead, aHead)) &&
		(strings.HasSuffix(aTail, bTail) || strings.HasSuffix(bTail, aTail))
}
