// Package permission decides whether a tool call may run.
//
// It guarantees that a deny rule sees every command that is written out in a
// shell line, however it is spelled, and that a saved approval never overrides
// a deny. Everything here is pure. Callers must pass only rules that passed [Validate].
//
// Rules guard against mistakes. They are no security boundary: an allowed
// program, such as an interpreter, can do anything that a denied one can.
package permission

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// The limits on one list of rules.
const (
	maxRules   = 4096
	maxPattern = 4096
)

// Access is something that a call needs a permission for.
type Access struct {
	Action string
	// Resources must each be allowed. With none, the resource is "*".
	Resources []string
	// Save holds the patterns that an "always" approves.
	Save []string
	// Opaque marks a call that could not be understood. It needs approval, unless it is denied.
	Opaque bool
	// Dynamic marks a call that learns part of what it does only as it runs.
	// It is opaque if a rule for the action restricts anything.
	Dynamic bool
	// Aliases holds other spellings of a resource, such as "touch m" for
	// "/bin/touch m". Rules that deny or ask see them. Rules that allow need
	// the resource itself, so that "git *" does not let "./git x" through.
	Aliases map[string][]string
	// Roots holds the spellings of the directory that relative resources are
	// in, if they are paths. A rule for an absolute path sees them under it.
	Roots []string
	// Approved marks an access that needs no approval. A deny rule still holds.
	Approved bool
	// Implied marks an access that needs no approval of its own once a person has
	// approved another of the same call.
	Implied bool
	// Answered holds resources such as "src/*" that the call has been cleared for.
	// A rule that asks for one of them is not asked again for a resource within it.
	// A narrower rule, such as the one for "*.env", still asks.
	Answered []string
	// NoResource marks a tool that does not say which resource a call uses. The call may
	// use any, so a rule that names its action and restricts one resource holds for it.
	NoResource bool
}

// WholeTool returns the access of a call whose tool names no resource.
func WholeTool(action string) Access {
	return Access{Action: action, Resources: []string{"*"}, Save: []string{"*"}, NoResource: true}
}

// OneResource returns the access of a call that uses one resource. An empty resource, or
// "*", may be any.
func OneResource(action, resource string) (Access, error) {
	if resource == "" || coversAll(resource) {
		return WholeTool(action), nil
	}
	if len(resource) > maxPattern {
		return Access{}, fmt.Errorf("the call's resource has %d bytes, and the limit is %d", len(resource), maxPattern)
	}
	access := Access{Action: action, Resources: []string{resource}}
	// A saved approval is a pattern, so one with a wildcard would cover other resources too.
	if !strings.ContainsAny(resource, "*?") {
		access.Save = []string{resource}
	}
	return access, nil
}

// Defaults returns the rules that come before all others.
func Defaults() []session.Rule {
	return []session.Rule{
		{Action: "*", Resource: "*", Effect: session.Allow},
		{Action: "external_directory", Resource: "*", Effect: session.Ask},
		{Action: "read", Resource: "*.env", Effect: session.Ask},
		{Action: "read", Resource: "*.env.*", Effect: session.Ask},
		{Action: "read", Resource: "*.env.example", Effect: session.Allow},
	}
}

// Evaluate returns the effect of rules on a, and the resources that caused it.
// For each resource the last matching rule wins, and no match asks. One deny
// denies the call. A saved approval overrides an ask, never a deny.
func Evaluate(rules []session.Rule, saved []session.Approval, a Access) (session.Effect, []string) {
	resources := a.Resources
	if len(resources) == 0 {
		resources = []string{"*"}
	}
	if a.NoResource {
		resources = append(slices.Clip(resources), restrictedResources(rules, a.Action)...)
	}
	var denied, asked []string
	for _, resource := range resources {
		switch a.decide(rules, resource) {
		case session.Allow:
		case session.Deny:
			denied = append(denied, resource)
		default:
			if !a.Approved && !approved(saved, a.Action, resource) {
				asked = append(asked, resource)
			}
		}
	}
	switch {
	case len(denied) > 0:
		return session.Deny, denied
	case a.Opaque:
		return session.Ask, resources
	case a.Dynamic && !alwaysHasEffect(rules, a.Action, session.Allow):
		return session.Ask, resources
	case len(asked) > 0:
		return session.Ask, asked
	}
	return session.Allow, resources
}

// restrictedResources returns the particular resources for which a rule denies action or asks.
// A rule for every action, such as one for "*.env", is about files, and does not count.
func restrictedResources(rules []session.Rule, action string) []string {
	var resources []string
	for _, rule := range rules {
		if rule.Effect == session.Allow || coversAll(rule.Resource) || coversAll(rule.Action) {
			continue
		}
		if match(rule.Action, action) {
			resources = append(resources, rule.Resource)
		}
	}
	return resources
}

// decide returns the effect of the last rule that matches resource, or a
// stricter one that a later rule gives to one of its aliases.
func (a *Access) decide(rules []session.Rule, resource string) session.Effect {
	effect, at := a.last(rules, resource)
	later := rules[at+1:]
	for _, alias := range a.Aliases[resource] {
		if effect == session.Deny {
			break
		}
		aliasEffect, index := a.last(later, alias)
		if index >= 0 && aliasEffect != session.Allow {
			effect = aliasEffect
		}
	}
	return effect
}

// last returns the effect and index of the last matching rule, or Ask and -1. An ask rule
// that [Access.Answered] covers counts as an allow, unless the next matching rule before it
// is an ask that has not been answered.
func (a *Access) last(rules []session.Rule, resource string) (session.Effect, int) {
	answered := -1
	for i, rule := range slices.Backward(rules) {
		switch {
		case !a.matches(rule, resource):
			continue
		case rule.Effect == session.Ask && a.isAnswered(rule):
			answered = max(answered, i)
		case rule.Effect == session.Ask || answered < 0:
			return rule.Effect, i
		default:
			return session.Allow, answered
		}
	}
	if answered >= 0 {
		return session.Allow, answered
	}
	return session.Ask, -1
}

// isAnswered reports whether rule matches a resource that the call was already approved for.
func (a *Access) isAnswered(rule session.Rule) bool {
	return slices.ContainsFunc(a.Answered, func(resource string) bool { return a.matches(rule, resource) })
}

func (a *Access) matches(rule session.Rule, resource string) bool {
	if !match(rule.Action, a.Action) {
		return false
	}
	return Covers(rule.Resource, resource) || a.coversUnderRoot(rule.Resource, resource)
}

func (a *Access) coversUnderRoot(pattern, resource string) bool {
	if !path.IsAbs(pattern) || path.IsAbs(resource) {
		return false
	}
	return slices.ContainsFunc(a.Roots, func(root string) bool { return Covers(pattern, path.Join(root, resource)) })
}

func approved(saved []session.Approval, action, resource string) bool {
	return slices.ContainsFunc(saved, func(a session.Approval) bool {
		return match(a.Action, action) && Covers(a.Resource, resource)
	})
}

// Offered reports whether a model should be told of the tools with this
// action. It is false when the rules deny the action for every resource.
func Offered(rules []session.Rule, action string) bool {
	return !alwaysHasEffect(rules, action, session.Deny)
}

// alwaysHasEffect reports whether the rules give every resource of action this effect.
func alwaysHasEffect(rules []session.Rule, action string, effect session.Effect) bool {
	for _, rule := range slices.Backward(rules) {
		switch {
		case !match(rule.Action, action):
		case rule.Effect != effect:
			return false
		case coversAll(rule.Resource):
			return true
		}
	}
	return false
}

func coversAll(pattern string) bool { return pattern != "" && strings.Trim(pattern, "*") == "" }

// Validate names the first rule that is malformed. Its error wraps [session.ErrInvalid].
func Validate(rules []session.Rule) error {
	if len(rules) > maxRules {
		return fmt.Errorf("%w: %d permission rules, and the limit is %d", session.ErrInvalid, len(rules), maxRules)
	}
	for i, rule := range rules {
		var problem string
		switch {
		case rule.Action == "":
			problem = "action is empty"
		case rule.Resource == "":
			problem = `resource is empty; "*" matches everything`
		case max(len(rule.Action), len(rule.Resource)) > maxPattern:
			problem = fmt.Sprintf("a pattern is longer than %d bytes", maxPattern)
		case rule.Effect != session.Allow && rule.Effect != session.Ask && rule.Effect != session.Deny:
			problem = fmt.Sprintf("effect %.40q is not allow, ask or deny", rule.Effect)
		default:
			continue
		}
		return fmt.Errorf("%w: permission rule %d: %s", session.ErrInvalid, i+1, problem)
	}
	return nil
}
