package config

import (
	"strings"

	"github.com/troupe/troupe/internal/tool/formatter"
)

// formatter reads the key "formatter": true, false, or formatters by name. An untrusted
// workspace may only turn formatters off.
func (r *reader) formatter(n *node) (s formatter.Setting) {
	switch {
	case n == nil:
		return s
	case n.is(kindObject):
		s.On = !r.untrusted()
		for _, member := range r.members(n) {
			s.Entries = append(s.Entries, r.formatterEntry(r.object(member), member.key))
		}
		return s
	}
	on := r.isTrue(n)
	if on && r.untrusted() {
		r.ignoreUntrusted(n)
		return s
	}
	return formatter.Setting{Reset: true, On: on, Off: !on}
}

func (r *reader) formatterEntry(n *node, name string) formatter.Entry {
	e := formatter.Entry{Name: name}
	if disabled := n.get("disabled"); disabled != nil {
		e.Disabled = new(r.isTrue(disabled))
	}
	if r.untrusted() {
		if e.Disabled != nil && *e.Disabled {
			n.skip()
			return e
		}
		r.ignoreUntrusted(n)
		return formatter.Entry{Name: name}
	}
	for i, item := range r.list(n.get("command")) {
		var word string
		r.text(item, &word)
		if i == 0 && word == "" {
			r.fail(item, "must name a program")
		}
		e.Command = append(e.Command, r.expandHome(item, word))
	}
	if extensions := n.get("extensions"); extensions != nil {
		e.Extensions = []string{}
		for _, item := range r.list(extensions) {
			e.Extensions = append(e.Extensions, "."+strings.TrimLeft(r.strictText(item), "*."))
		}
	}
	e.Env = r.environment(n.get("environment"))
	return e
}
