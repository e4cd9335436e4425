package schema

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// root returns the whole schema as a plain object, which every provider insists on.
func (r *repair) root() object {
	s := r.flatten(r.node(r.source, 0), 0)
	for _, key := range []string{"enum", "const", "not", "if", "then", "else", "items", "prefixItems"} {
		delete(s, key)
	}
	s["type"] = "object"
	if s["properties"] == nil {
		s["properties"] = object{}
	}
	repairRequired(s, nil)
	if r.PlainNames {
		describeOddNames(s)
	}
	if r.BareRoot {
		maps.DeleteFunc(s, func(key string, _ any) bool { return key != "type" && key != "properties" && key != "required" })
	}
	if len(r.defs) > 0 && strings.Contains(encode(s), defsPrefix) {
		s["$defs"] = r.defs
	}
	return s
}

// flatten returns a copy of s with no reference and no union at its top.
func (r *repair) flatten(s object, depth int) object {
	if depth > maxDepth {
		return object{}
	}
	if s["$ref"] != nil {
		return r.flatten(r.expand(s), depth+1)
	}
	flat := maps.Clone(s)
	for _, key := range []string{"allOf", "anyOf", "oneOf"} {
		delete(flat, key)
		var branches []object
		for _, branch := range listAt(s, key) {
			branches = append(branches, r.flatten(branch.(object), depth+1))
		}
		if key != "allOf" {
			addAlternatives(flat, branches)
			continue
		}
		for _, part := range branches {
			intersect(flat, part)
		}
	}
	return flat
}

// addAlternatives gives s the properties of all the branches. Only those that every branch
// requires stay required, and the description says what the others need.
func addAlternatives(s object, branches []object) {
	branches = slices.DeleteFunc(branches, func(b object) bool {
		return b["type"] != nil && !slices.Contains(typesOf(b), "object")
	})
	if len(branches) == 0 {
		return
	}
	forms := map[string][]any{}
	needs := map[any]int{}
	var choices []any
	for _, branch := range branches {
		for name, property := range objectAt(branch, "properties") {
			forms[name] = append(forms[name], property)
		}
		for _, name := range listAt(branch, "required") {
			needs[name]++
		}
		choices = append(choices, needsOf(branch))
	}
	properties := object{}
	for name, schemas := range forms {
		properties[name] = anyOf(schemas)
	}
	required := slices.DeleteFunc(slices.Clone(listAt(branches[0], "required")), func(name any) bool {
		return needs[name] < len(branches)
	})
	intersect(s, object{"properties": properties, "required": required})
	choices = union(nil, choices)
	if len(choices) > 1 {
		describe(s, fmt.Sprintf("Give one of these sets of parameters: %s", choices))
	}
}

// needsOf says in words which properties a branch requires, and the value of each that has only one.
func needsOf(branch object) string {
	var needs []string
	for _, name := range listAt(branch, "required") {
		need := name.(string)
		property := objectAt(objectAt(branch, "properties"), need)
		if value, ok := property["const"]; ok {
			need += "=" + encode(value)
		} else if values := listAt(property, "enum"); len(values) == 1 {
			need += "=" + encode(values[0])
		}
		needs = append(needs, need)
	}
	return "(" + strings.Join(needs, ", ") + ")"
}

var plainName = regexp.MustCompile(`^[\w.-]{1,64}$`)

// describeOddNames moves the parameters whose names a provider refuses into the description.
// The model can still pass them, under the names that the tool knows.
func describeOddNames(s object) {
	properties := maps.Clone(objectAt(s, "properties"))
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if plainName.MatchString(name) {
			continue
		}
		need := "optional"
		if slices.Contains(listAt(s, "required"), any(name)) {
			need = "required"
		}
		describe(s, fmt.Sprintf("There is also the %s parameter %s: %s", need, encode(name), encode(properties[name])))
		delete(properties, name)
		delete(s, "additionalProperties")
	}
	s["properties"] = properties
	repairRequired(s, nil)
}
