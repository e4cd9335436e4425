package config

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/permission"
)

const ruleForm = `a rule is {"action": "shell", "resource": "rm *", "effect": "deny"}`

var (
	// actions are those of Troupe's and OpenCode's own tools.
	actions = []string{
		"shell", "read", "edit", "glob", "grep", "external_directory", "question",
		"subagent", "skill", "webfetch", "websearch", "browser",
	}
	// renamedActions maps names that people take for actions to the real ones.
	renamedActions = map[string]string{"bash": "shell", "write": "edit", "patch": "edit", "task": "subagent"}
)

// rules reads the permissions of an object. Whatever is amiss in them is an
// error, since a denial that matches nothing allows everything.
func (r *reader) rules(owner *node) []session.Rule {
	const key = "permissions"
	n := owner.get(key)
	for _, member := range owner.children {
		if !member.read && renamedKeys[member.key] == "" && nearest(member.key, key) != "" {
			r.fail(member, "unknown key; did you mean %q?", key)
		}
	}
	if n != nil && !n.is(kindList) {
		r.fail(n, "must be a list of rules; %s", ruleForm)
	}
	items := r.list(n)
	var rules []session.Rule
	for _, item := range items {
		rules = append(rules, r.rule(item))
	}
	if permission.Validate(rules) != nil {
		i := sort.Search(len(rules), func(i int) bool { return permission.Validate(rules[:i+1]) != nil })
		r.fail(items[i], "%v", permission.Validate(rules[:i+1]))
	}
	return rules
}

func (r *reader) rule(n *node) session.Rule {
	action, resource, effect := n.get("action"), n.get("resource"), n.get("effect")
	for _, member := range n.children {
		if !member.read {
			r.fail(member, "not part of a rule; %s", ruleForm)
		}
	}
	if action == nil || resource == nil || effect == nil {
		r.fail(n, "needs an action, a resource and an effect; %s", ruleForm)
		return session.Rule{}
	}
	rule := session.Rule{Action: r.action(action), Resource: r.exact(resource)}
	r.choice(effect, (*string)(&rule.Effect), string(session.Allow), string(session.Ask), string(session.Deny))
	if rule.Action != "shell" { // Commands are matched as written, paths in full.
		if rest, ok := strings.CutPrefix(rule.Resource, "$HOME/"); ok {
			rule.Resource = "~/" + rest
		}
		rule.Resource = r.expandHome(resource, rule.Resource)
	}
	return rule
}

// action reads a rule's action. Programs add tools of any name, so only a near
// miss is certainly a mistake.
func (r *reader) action(n *node) string {
	action := r.exact(n)
	if slices.Contains(actions, action) || strings.ContainsAny(action, "*?") {
		return action
	}
	if meant := cmp.Or(renamedActions[strings.ToLower(action)], nearest(action, actions...)); meant != "" {
		r.fail(n, "unknown action; did you mean %q? For a tool of your own with this name, add * to it", meant)
	}
	r.warn(n, "not a built-in action, so the rule applies only to an added tool of that name")
	return action
}
