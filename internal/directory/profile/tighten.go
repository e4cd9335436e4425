package profile

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// The limits on tighten. Past either, an extra "allow" is dropped and an extra "ask" becomes "deny".
const (
	maxExtraRules = 512
	maxRules      = 2048
)

var strictness = map[session.Effect]int{session.Allow: 0, session.Ask: 1, session.Deny: 2}

func stricter(a, b session.Effect) session.Effect {
	if strictness[b] > strictness[a] {
		return b
	}
	return a
}

// tighten returns rules that give each call the stricter of the effects that
// base and extra give it, or a stricter one still where patterns overlap.
//
// The last matching rule wins, so a denial can simply follow base. Any other
// extra rule could hide a stricter rule of base, and is therefore followed by those
// rules again. Comparing resources would not do: one command or path has many
// spellings.
func tighten(base, extra []session.Rule) []session.Rule {
	rules := base
	var limits []session.Rule // the extra rules so far that ask or deny
	for i, rule := range extra {
		hasRoom := i < maxExtraRules && len(rules) < maxRules
		if rule.Effect != session.Allow {
			limits = append(limits, rule)
		} else if !overlapsAny(limits, rule) {
			continue // An allow matters only as an exception to an earlier extra rule.
		}
		if rule.Effect != session.Deny && hasRoom {
			if repeated, ok := forAction(base, rule.Action); ok {
				rules = append(rules, withBaseRepeated(rule, repeated, limits)...)
				continue
			}
		}
		// The rule is a denial, or base cannot be repeated after it. Either way, be strict.
		if rule.Effect != session.Allow {
			rule.Effect = session.Deny
			rules = append(rules, rule)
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
			// The rule covers the whole pattern.
			rule.Action = action
			if rule.Resource == "*" {
				rules = nil // It hides every earlier rule.
			}
		case action == "*", isLiteral(rule.Action) && matches(action, rule.Action):
			// The pattern covers the whole rule, which is kept as it is.
		case isLiteral(action), isLiteral(rule.Action), !mayOverlap(action, rule.Action):
			continue
		default:
			return nil, false
		}
		rules = append(rules, rule)
	}
	return rules, true
}

// withBaseRepeated returns extra, followed by the rules of base that it must not hide.
// base comes from forAction, and limits are the extra rules so far that ask or deny.
func withBaseRepeated(extra session.Rule, base, limits []session.Rule) []session.Rule {
	floor := extra.Effect
	extra.Effect = stricter(floor, base[0].Effect)
	rules := []session.Rule{extra}
	for _, rule := range base[1:] {
		switch {
		case extra.Resource == "*":
			rule.Effect = stricter(rule.Effect, floor)
		case len(rules) == 1 && strictness[rule.Effect] <= strictness[extra.Effect]:
			continue // It is no stricter than extra, so extra may hide it.
		case rule.Effect == session.Allow && !overlapsAny(rules[1:], rule):
			continue // It is not an exception to any repeated rule.
		default:
			// It also matches calls that extra does not, and there the earlier limits must still hold.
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

// mayOverlap reports whether some text could match both patterns, judging only by
// their literal prefixes and suffixes.
func mayOverlap(a, b string) bool {
	ends := func(pattern string) (head, tail string) {
		if isLiteral(pattern) {
			return pattern, pattern
		}
		return pattern[:strings.IndexAny(pattern, "*?")], pattern[strings.LastIndexAny(pattern, "*?")+1:]
	}
	aHead, aTail := ends(a)
	bHead, bTail := ends(b)
	headsAgree := strings.HasPrefix(aHead, bHead) || strings.HasPrefix(bHead, aHead)
	tailsAgree := strings.HasSuffix(aTail, bTail) || strings.HasSuffix(bTail, aTail)
	return headsAgree && tailsAgree
}
