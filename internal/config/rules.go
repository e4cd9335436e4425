package config

import (
	"cmp"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

const ruleForm = `a rule is {"action": "shell", "resource": "rm *", "effect": "deny"}`

var (
	// actions are those of Troupe's and OpenCode's own tools.
	actions = []string{
		"shell", "read", "edit", "glob", "grep", "external_directory", "question",
		"subagent", "skill", "webfetch", "websearch", "browser",
	}
	notInAction = regexp.MustCompile(`[^!-~]`)
	// renamedActions maps names that people take for actions to the real ones.
	renamedActions = map[string]string{
		"bash":        "shell",
		"write":       "edit",
		"patch":       "edit",
		"apply_patch": "edit",
		"multiedit":   "edit",
		"task":        "subagent",
	}
)

// rules reads the permissions of an object. Every mistake in them is an
// error, since a denial that matches nothing allows everything.
func (r *reader) rules(owner *node) []session.Rule {
	old := r.oldRules(owner)
	n := owner.get("permissions")
	if n.is(kindObject) && n.peek("action") == nil {
		r.fail(n, `must be a list of rules; for rules in this form, rename the key to "permission"`)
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
		// Find the first invalid rule, to report its line.
		i := sort.Search(len(rules), func(i int) bool { return permission.Validate(rules[:i+1]) != nil })
		r.fail(items[i], "%v", permission.Validate(rules[:i+1]))
	}
	rules = append(old, rules...)
	if err := permission.Validate(rules); err != nil {
		r.fail(owner, "%v", err) // The two lists together are too long.
	}
	return rules
}

// oldRules reads OpenCode 1's "tools" and "permission", which OpenCode 2 still
// obeys and most agents' files still use.
func (r *reader) oldRules(owner *node) []session.Rule {
	var rules []session.Rule
	// Several keys stand for "edit", and "edit": true must not undo "write": false.
	denied := map[string]*node{}
	// With an empty effect, add reads the effect from n.
	add := func(n *node, action, resource string, effect session.Effect) {
		rule := session.Rule{Action: action, Resource: resource, Effect: effect}
		if effect == "" {
			r.effect(n, &rule)
		}
		if sibling := denied[action]; sibling != nil && sibling.parent == n.parent {
			return
		}
		if rule.Effect == session.Deny && n.parent.parent == owner {
			denied[action] = n
		}
		rule = r.normalizeRule(n, rule)
		if err := permission.Validate([]session.Rule{rule}); err != nil {
			r.fail(n, "%v", err)
		}
		rules = append(rules, rule)
	}
	action := func(n *node) string { return r.action(n, cmp.Or(renamedActions[n.key], n.key)) }
	for _, tool := range r.members(owner.get("tools")) {
		if !r.isTrue(tool) {
			add(tool, action(tool), "*", session.Deny)
			continue
		}
		// A name that matches no tool allows nothing, so a near miss is harmless here.
		name := cmp.Or(renamedActions[tool.key], tool.key)
		if !r.isKnownAction(name) {
			r.warn(tool, addedToolOnly)
		}
		add(tool, name, "*", session.Allow)
	}
	n := owner.get("permission")
	if n.is(kindString) {
		add(n, "*", "*", "")
		return rules
	}
	for _, member := range r.members(n) {
		name := action(member)
		if !member.is(kindObject) {
			add(member, name, "*", "")
			continue
		}
		for _, pattern := range r.members(member) {
			add(pattern, name, r.strictText(pattern.keyAsValue()), "")
		}
	}
	return rules
}

// ruleKeys returns the three keys of a rule or a policy, or nils if one is missing. It
// fails for any other key. what and form describe n in errors.
func (r *reader) ruleKeys(n *node, what, form string) (action, resource, effect *node) {
	action = n.get("action")
	resource = n.get("resource")
	effect = n.get("effect")
	for _, member := range n.children {
		if !member.read {
			r.fail(member, "not part of a %s; %s", what, form)
		}
	}
	if action == nil || resource == nil || effect == nil {
		r.fail(n, "needs an action, a resource and an effect; %s", form)
		return nil, nil, nil
	}
	return action, resource, effect
}

func (r *reader) rule(n *node) session.Rule {
	action, resource, effect := r.ruleKeys(n, "rule", ruleForm)
	if action == nil {
		return session.Rule{}
	}
	rule := session.Rule{Action: r.action(action, r.strictText(action)), Resource: r.strictText(resource)}
	r.effect(effect, &rule)
	return r.normalizeRule(resource, rule)
}

func (r *reader) effect(n *node, rule *session.Rule) {
	r.choice(n, (*string)(&rule.Effect), string(session.Allow), string(session.Ask), string(session.Deny))
}

// pattern returns a pattern as it looks on the screen. Text that is copied from a web
// page or a terminal brings characters with it that would keep a denial from matching.
func (r *reader) pattern(n *node, text string) string {
	if i := strings.IndexFunc(text, isInvisible); i >= 0 {
		char, _ := utf8.DecodeRuneInString(text[i:])
		r.fail(n, "holds the invisible character %U; type it again", char)
	}
	return strings.ReplaceAll(text, "\u00a0", " ")
}

func isInvisible(char rune) bool {
	if char == '\n' || char == '\t' {
		return false
	}
	return char == '\u200b' || char == '\ufeff' || unicode.IsControl(char)
}

// normalizeRule cleans a rule's resource, and spells out the home directory in it.
func (r *reader) normalizeRule(n *node, rule session.Rule) session.Rule {
	rule.Resource = r.pattern(n, rule.Resource)
	if rule.Action != "shell" { // Commands are matched as written, paths in full.
		if rest, ok := strings.CutPrefix(rule.Resource, "$HOME/"); ok {
			rule.Resource = "~/" + rest
		}
		rule.Resource = r.expandHome(n, rule.Resource)
	}
	return rule
}

// action checks a rule's action. Programs add tools of any name, so only a near
// miss is certainly a mistake.
func (r *reader) action(n *node, action string) string {
	if meant := nearest(action, actions...); meant == "" && notInAction.MatchString(action) {
		r.fail(n, "unknown action; a tool's name has no spaces and only ASCII characters")
	}
	if r.isKnownAction(action) {
		return action
	}
	if meant := cmp.Or(renamedActions[strings.ToLower(action)], nearest(action, actions...)); meant != "" {
		r.fail(n, "unknown action; did you mean %q? For a tool of your own with this name, add * to it", meant)
	}
	r.warn(n, addedToolOnly)
	return action
}

const addedToolOnly = "not a built-in action, so the rule applies only to an added tool of that name"

func (r *reader) isKnownAction(action string) bool {
	return slices.Contains(actions, action) || strings.ContainsAny(action, "*?") || r.isServerTool(action)
}
