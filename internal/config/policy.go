package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// What a policy statement can deny. All but useModel are OpenCode's actions.
const (
	useProvider        = "provider.use"
	useTool            = "tool.use"
	useMCP             = "mcp.use"
	useSkill           = "skill.use"
	usePlugin          = "plugin.use"
	useIntegration     = "integration.use"
	connectIntegration = "integration.connect"
	// useModel's resource is "provider/name".
	useModel = "model.use"
)

const (
	maxStatements = 1024
	statementForm = `a policy is {"action": "provider.use", "resource": "openai", "effect": "deny"}`
)

// policyActions are those that a file may name. "permission" is an older name of
// tool.use. Troupe has no web search, so the last has nothing to deny.
var policyActions = []string{
	useProvider, useTool, useMCP, useSkill, usePlugin, useIntegration,
	connectIntegration, "permission", "websearch.use",
}

// Policies deny providers, models, tools, MCP servers, skills and plugins. They
// only ever take away: each list must allow a thing, so no file lifts another's
// denial, and joining two values with append keeps both in force.
type Policies []statements

// statements is one list, in which the last match decides. If nothing matches, the list allows.
type statements []statement

type statement struct {
	action, resource string
	// denial is the error's text, with its file and line. It is "" for an allow.
	denial string
}

// Model says why a model must not be used, or returns nil.
func (p Policies) Model(ref session.ModelRef) error {
	if len(p) == 0 {
		return nil
	}
	if err := p.Provider(ref.Provider); err != nil {
		return err
	}
	return p.check(useModel, ref.Provider+"/"+ref.ID)
}

// Provider says why a provider must not be used, or returns nil.
func (p Policies) Provider(id string) error { return p.check(useProvider, id) }

// MCP says why an MCP server must not be used, or returns nil.
func (p Policies) MCP(name string) error { return p.check(useMCP, name) }

// Skill says why a skill must not be used, or returns nil.
func (p Policies) Skill(id string) error { return p.check(useSkill, id) }

// Plugin says why a plugin, named by its path or its package, must not be loaded.
func (p Policies) Plugin(target string) error {
	if i := strings.LastIndexByte(target, '@'); i > 0 && !strings.HasPrefix(target, "/") {
		target = target[:i] // Drop the version.
	}
	return p.check(usePlugin, target)
}

func (p Policies) check(action, resource string) error {
	for _, list := range p {
		for _, s := range slices.Backward(list) {
			if s.action != action || !s.covers(resource) {
				continue
			}
			if s.denial != "" {
				return errors.New(s.denial)
			}
			break
		}
	}
	return nil
}

// covers reports whether s is about a name. A denial also covers other spellings, since
// people write "OpenAI" for the provider openai.
func (s statement) covers(name string) bool {
	if permission.Covers(s.resource, name) {
		return true
	}
	return s.denial != "" && permission.Covers(fold(s.resource), fold(name))
}

// fold removes differences of case, of Unicode form, and trailing dots.
func fold(name string) string { return strings.TrimRight(strings.ToLower(norm.NFKC.String(name)), ".") }

// Tools returns the statements about tools as lists of permission rules, each of
// which must allow a call.
func (p Policies) Tools() [][]session.Rule {
	var lists [][]session.Rule
	for _, list := range p {
		rules := []session.Rule{{Action: "*", Resource: "*", Effect: session.Allow}}
		for _, s := range list {
			if s.action == useTool {
				rules = append(rules, s.rules()...)
			}
		}
		if len(rules) > 1 {
			lists = append(lists, rules)
		}
	}
	return lists
}

// rules splits a statement's pattern, which is matched against "action:resource"
// as a whole. So a star before the colon may also cover the colon.
func (s statement) rules() []session.Rule {
	effect := session.Allow
	if s.denial != "" {
		effect = session.Deny
	}
	action, resource, _ := strings.Cut(s.resource, ":")
	rules := []session.Rule{{Action: action, Resource: cmp.Or(resource, "*"), Effect: effect}}
	for i, char := range action {
		if char == '*' {
			rules = append(rules, session.Rule{Action: action[:i+1], Resource: s.resource[i:], Effect: effect})
		}
	}
	return rules
}

// denial returns the statement by which the key n denies something.
func denial(n *node, action, resource, reason string) statement {
	return statement{action: action, resource: resource, denial: n.sprintf("%s", reason)}
}

// policies reads every key of a config that denies something outright.
func (r *reader) policies(root *node) Policies {
	var written statements
	for _, owner := range []*node{r.object(root.get("experimental")), root} {
		for i, item := range r.list(owner.get("policies")) {
			if i == maxStatements {
				r.fail(item, "is one too many: the limit is %d", maxStatements)
			}
			written = append(written, r.statement(item))
		}
	}
	// An integration is where a provider's key comes from, and has the provider's id.
	// An allow under one action must not lift a denial under the other.
	var integrations statements
	for _, s := range written {
		if s.action == useIntegration {
			integrations = append(integrations, statement{action: useProvider, resource: s.resource, denial: s.denial})
		}
	}
	all := Policies{
		written,
		integrations,
		r.allowList(root.get("enabled_providers"), useProvider, ""),
		r.denyList(root.get("disabled_providers"), useProvider, ""),
	}
	for _, p := range r.members(root.get("providers")) {
		all = append(all,
			r.allowList(r.object(p).get("whitelist"), useModel, p.key+"/"),
			r.denyList(r.object(p).get("blacklist"), useModel, p.key+"/"))
	}
	if n := root.get("websearch"); n != nil && n.literal == "false" {
		all = append(all, statements{denial(n, useTool, "websearch:*", "turns it off")})
	} else if n != nil {
		n.skip()
		r.warn(n, "ignored: Troupe has no web search")
	}
	return slices.DeleteFunc(all, func(list statements) bool { return len(list) == 0 })
}

// statement reads one policy statement, and converts older forms to the current one.
func (r *reader) statement(n *node) statement {
	action, resource, effect := r.ruleKeys(n, "policy", statementForm)
	if action == nil {
		return statement{}
	}
	var s statement
	var verdict string
	r.choice(action, &s.action, policyActions...)
	r.choice(effect, &verdict, "allow", "deny")
	if verdict == "deny" {
		s.denial = n.sprintf("denies it")
	}
	s.resource = strings.TrimSpace(r.pattern(resource, r.strictText(resource)))
	kind, rest, _ := strings.Cut(s.resource, ":")
	switch {
	case kind == "":
		r.fail(resource, `must name something; "*" matches everything`)
	case s.action == useIntegration && slices.Contains([]string{"mcp", "skill", "plugin"}, kind):
		// This is OpenCode's form before 2.2.3.
		s.action = kind + ".use"
		s.resource = rest
	case s.action == useTool || s.action == "permission":
		s.action = useTool
		r.action(resource, kind)
		if rest != "" {
			s.resource = kind + ":" + r.normalizeRule(resource, session.Rule{Action: kind, Resource: rest}).Resource
		}
	}
	if s.action == usePlugin {
		s.resource = r.expandHome(resource, s.resource)
	}
	return s
}

// allowList reads a list of the only names that may follow prefix.
func (r *reader) allowList(n *node, action, prefix string) statements {
	if n == nil {
		return nil
	}
	list := statements{denial(n, action, prefix+"*", "does not list it")}
	for _, item := range r.list(n) {
		list = append(list, statement{action: action, resource: prefix + r.listedName(item)})
	}
	return list
}

// denyList reads a list of names that must not follow prefix.
func (r *reader) denyList(n *node, action, prefix string) statements {
	var list statements
	for _, item := range r.list(n) {
		list = append(list, denial(item, action, prefix+r.listedName(item), "denies it"))
	}
	return list
}

func (r *reader) listedName(n *node) string {
	name := strings.TrimSpace(r.pattern(n, r.strictText(n)))
	if name == "" || strings.Contains(name, ",") {
		r.fail(n, "must be one name")
	}
	return name
}
