package config

import (
	"slices"
	"strings"
)

// refuseDuplicates fails if a key that was read is set twice. Letting either win
// would silently drop the other, which may be the one with the denials.
func (r *reader) refuseDuplicates(n *node) {
	for _, child := range n.children {
		if !child.read {
			continue
		}
		if child.duplicate != nil {
			r.fail(child.duplicate, "is already set on line %d; keep one", child.line)
		}
		r.refuseDuplicates(child)
	}
}

var (
	// restrictingKeys take something away, or say where prompts go. One that is in the
	// wrong place or misspelt is an error, since it would leave things open.
	restrictingKeys = []string{
		"permissions", "permission", "tools", "disallowedTools", "permissionMode", "primary_tools", "deny",
		"policies", "policy", "enabled_providers", "disabled_providers", "whitelist", "blacklist",
		"disabled", "disable", "enabled", "steps", "maxSteps", "budget", "wrapper", "baseURL",
	}
	// enclosingKeys may hold restrictingKeys, or choose a model or an agent. Misspelling one is an error.
	enclosingKeys = []string{
		"agents", "agent", "default_agent", "model", "small_model", "providers", "settings", "models",
		"experimental", "limits", "shell", "sandbox", "subagent_depth", "tool_output", "disable-model-invocation",
	}
)

// checkUnread looks at each outermost key under n that nothing has read. It fails for
// one that may restrict something, and warns of the others.
func (r *reader) checkUnread(n *node) {
	for _, child := range n.children {
		if child.read {
			r.checkUnread(child)
			continue
		}
		meant := nearest(child.key, n.asked...)
		if child.key == "mode" {
			meant = "" // Other programs' commands have this key, so it is not a typo for "model".
		}
		restricts := mayRestrict(child, n) || slices.Contains(enclosingKeys, meant)
		switch {
		case restricts && meant != "":
			r.fail(child, "unknown key; did you mean %q?", meant)
		case restricts:
			r.fail(child, "this looks like a restriction, and Troupe cannot apply it here; move it or remove it")
		case meant != "":
			r.warn(child, "ignored: did you mean %q?", meant)
		default:
			r.warn(child, "ignored: Troupe does not act on this key")
		}
	}
}

// mayRestrict reports whether the unread member n of owner looks like a restriction.
func mayRestrict(n, owner *node) bool {
	key := nearest(n.key, restrictingKeys...)
	switch {
	case n.is(kindNull), n.key == "//":
		return false
	case key == "enabled", key == "tools": // Guides for Ollama give each model "tools": true.
		return n.literal != "true"
	case key == "disabled", key == "disable":
		return n.literal != "false"
	case key != "", n.key == "<<": // YAML's merge key can bring in anything.
		return true
	case slices.Contains(owner.asked, "permissions") && isAction(n.key):
		return true // A rule that has lost its indentation.
	}
	top, _, _ := strings.Cut(n.path(), ".")
	if n.parent.parent != nil && slices.Contains([]string{"budget", "limits", "oidc", "sandbox"}, top) {
		return true
	}
	return holdsDenial(n)
}

func isAction(name string) bool { return slices.Contains(actions, name) || renamedActions[name] != "" }

func holdsDenial(n *node) bool {
	if n.is(kindString) && (n.literal == "deny" || n.literal == "ask") {
		return true
	}
	return slices.ContainsFunc(n.children, holdsDenial)
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// nearest returns the first candidate that differs from word only in case,
// separators and one typo, or "".
func nearest(word string, candidates ...string) string {
	word = separators.Replace(strings.ToLower(word))
	for _, candidate := range candidates {
		a, b := word, separators.Replace(strings.ToLower(candidate))
		// Strip the common prefix and suffix. What is left is the difference.
		for a != "" && b != "" && a[0] == b[0] {
			a, b = a[1:], b[1:]
		}
		for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
			a, b = a[:len(a)-1], b[:len(b)-1]
		}
		swapped := len(a) == 2 && len(b) == 2 && a[0] == b[1] && a[1] == b[0]
		oneEdit := len(a) <= 1 && len(b) <= 1
		if swapped || oneEdit {
			return candidate
		}
	}
	return ""
}
