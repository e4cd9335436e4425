package repair

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// A member is one key of an object with its value.
type member struct {
	key, rawKey string
	value       gjson.Result
}

// membersOf returns an object's members in order, also those whose key is repeated.
func membersOf(object gjson.Result) (members []member) {
	if !object.IsObject() {
		return nil
	}
	for key, value := range object.ForEach {
		members = append(members, member{key.Str, key.Raw, value})
	}
	return members
}

// object repairs the keys and values of an object.
func (p *pass) object(s schema, object gjson.Result, depth int) string {
	sent := membersOf(object)
	// meant holds the members under their real names. Those that give one name different
	// values stay as they were sent, for [Parameters.Doubts] to report.
	meant := make([]member, len(sent))
	values := map[string]string{}
	conflicts := map[string]bool{}
	for i, m := range sent {
		meant[i] = p.member(s, m, object, depth)
		key, raw := meant[i].key, meant[i].value.Raw
		if raw != "" {
			conflicts[key] = conflicts[key] || (values[key] != "" && values[key] != raw)
			values[key] = raw
		}
	}
	var parts []string
	changed := false
	written := map[string]bool{}
	for i, m := range meant {
		switch {
		case m.value.Raw == "" || written[m.key]:
			changed = true
			continue
		case conflicts[m.key]:
			m = sent[i]
		default:
			written[m.key] = true
		}
		changed = changed || m.key != sent[i].key || m.value.Raw != sent[i].value.Raw
		parts = append(parts, m.rawKey+":"+m.value.Raw)
	}
	if !changed {
		return object.Raw
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// member returns m as it was meant. Its value is empty if it stands for no value at all.
func (p *pass) member(s schema, m member, object gjson.Result, depth int) member {
	if depth == 0 {
		m = p.timeout(m)
	}
	name := p.property(s, m.key, depth)
	if name == "" {
		if s["additionalProperties"] == false && !s.invitesOtherKeys() && isDispensable(m, depth) {
			return member{}
		}
		if s["patternProperties"] == nil {
			m.value = gjson.Parse(p.value(s.child("additionalProperties"), m.value, depth+1))
		}
		return m
	}
	property := s.child("properties").child(name)
	renamed := name != m.key
	if (renamed || !s.requires(name)) && p.standsForNothing(property, m.value) {
		return member{}
	}
	value := gjson.Parse(p.value(property, p.idiom(name, property, m.value, object), depth+1))
	if depth == 0 && value.Raw == "0" && zeroIsDefault[p.tool] == name {
		return member{}
	}
	if depth == 0 && builtinParameters[p.tool] != nil && (name == "path" || name == "workdir") {
		value = withoutFileScheme(value)
	}
	if renamed && slices.Contains(opposites[fold(name)], fold(m.key)) {
		if !value.IsBool() {
			return m
		}
		value = gjson.Parse(strconv.FormatBool(!value.Bool()))
	}
	if renamed {
		m.key, m.rawKey = name, quote(name)
	}
	m.value = value
	return m
}

// isDispensable reports whether a member that the schema does not know can be dropped. Any other may
// be meant to narrow the call, so the tool is to judge it: without its filter, a call could
// delete everything.
func isDispensable(m member, depth int) bool {
	empty := m.value.Type == gjson.Null || m.value.Raw == "{}"
	return empty || (depth == 0 && slices.Contains(remarks, fold(m.key)))
}

// property returns the one property of s that a key stands for, or "".
func (p *pass) property(s schema, key string, depth int) string {
	properties := s.child("properties")
	if _, ok := properties[key]; ok {
		return key
	}
	p.steps += len(properties)
	if p.steps > maxSteps {
		return ""
	}
	key = fold(key)
	var spelled, synonyms []string
	for name := range properties {
		switch {
		case s.invitesOtherKeys() && !s.requires(name):
		case key != "" && fold(name) == key:
			spelled = append(spelled, name)
		case areSynonyms(fold(name), key), depth == 0 && slices.Contains(builtinParameters[p.tool][name], key):
			synonyms = append(synonyms, name)
		}
	}
	if len(spelled) == 0 {
		spelled = synonyms
	}
	if len(spelled) != 1 {
		return ""
	}
	return spelled[0]
}

// standsForNothing reports whether value is a placeholder that the schema does not allow.
// Models fill parameters with those if they think that all are required.
func (p *pass) standsForNothing(s schema, value gjson.Result) bool {
	placeholder := slices.Contains([]string{"null", `""`, `"null"`, `"None"`, "{}", "[]"}, value.Raw)
	return placeholder && !slices.ContainsFunc(p.alternatives(s, 0), func(s schema) bool { return s.allows(value) })
}

// quote returns text as a JSON string that a model reads easily: "<" and "&" stay as they are.
func quote(text string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return strings.TrimSuffix(b.String(), "\n")
}

// withoutFileScheme returns the path that a file: URL of this machine names, and any other
// value as it is. A "#" or a "?" is taken for a part of the file's name.
func withoutFileScheme(value gjson.Result) gjson.Result {
	rest, isURL := strings.CutPrefix(value.Str, "file://")
	path := strings.TrimPrefix(rest, "localhost")
	if !isURL || !strings.HasPrefix(path, "/") {
		return value
	}
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	return gjson.Parse(quote(path))
}
