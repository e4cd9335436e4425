package repair

import (
	"slices"
	"strings"
)

// A schema is a JSON Schema of any draft. It is read leniently, since it may come from anywhere.
// A nil one allows everything.
type schema map[string]any

func asSchema(value any) schema {
	s, _ := value.(map[string]any)
	return s
}

func (s schema) child(key string) schema { return asSchema(s[key]) }

func (s schema) list(key string) []any {
	list, _ := s[key].([]any)
	return list
}

func (s schema) requires(name string) bool { return slices.Contains(s.list("required"), any(name)) }

// invitesOtherKeys reports whether s expects keys beside its properties, and does not just tolerate them.
func (s schema) invitesOtherKeys() bool {
	others := s["additionalProperties"]
	return s["patternProperties"] != nil || others == true || asSchema(others) != nil
}

// types returns the JSON types that s allows, or none if it does not say.
func (s schema) types() []string {
	var types []string
	for _, name := range append(slices.Clip(s.list("type")), s["type"]) {
		if name, ok := name.(string); ok {
			types = append(types, name)
		}
	}
	switch {
	case len(types) > 0:
	case s["properties"] != nil:
		types = []string{"object"}
	case len(s.list("enum")) > 0 && !slices.ContainsFunc(s.list("enum"), isNoString):
		types = []string{"string"}
	default:
		return nil
	}
	if s["nullable"] == true {
		types = append(types, "null")
	}
	return types
}

func isNoString(value any) bool {
	_, ok := value.(string)
	return !ok
}

// item returns the schema of a list's item.
func (s schema) item(i int) schema {
	for _, tuple := range [][]any{s.list("prefixItems"), s.list("items")} {
		if i < len(tuple) {
			return asSchema(tuple[i])
		}
	}
	return s.child("items")
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// alternatives returns the schemas of which a value has to match one, with references followed.
func (p *pass) alternatives(s schema, depth int) []schema {
	p.steps++
	if depth > maxDepth || p.steps > maxSteps {
		return []schema{nil}
	}
	if ref, ok := s["$ref"].(string); ok {
		return p.alternatives(p.resolve(ref), depth+1)
	}
	options := slices.Concat(s.list("anyOf"), s.list("oneOf"))
	if len(options) == 0 && len(s.list("allOf")) == 1 {
		options = s.list("allOf")
	}
	if len(options) == 0 || s["properties"] != nil || (s["type"] != nil && s["type"] != "object") {
		return []schema{s}
	}
	var all []schema
	for _, option := range options {
		all = append(all, p.alternatives(asSchema(option), depth+1)...)
	}
	return all
}

// resolve follows a reference within the tool's schema. Any other gives nil.
func (p *pass) resolve(ref string) schema {
	path := strings.Split(ref, "/")
	if path[0] != "#" {
		return nil
	}
	s := p.root
	for _, key := range path[1:] {
		s = s.child(pointerEscapes.Replace(key))
	}
	return s
}
