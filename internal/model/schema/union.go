package schema

import (
	"maps"
	"slices"
)

// union returns the values of a and b in order, each once.
func union(a, b []any) (all []any) {
	seen := map[string]bool{}
	for _, v := range slices.Concat(a, b) {
		if text := encode(v); !seen[text] {
			seen[text] = true
			all = append(all, v)
		}
	}
	return all
}

// anyOf returns a schema that allows what one of the branches does.
func anyOf(branches []any) object {
	branches = union(nil, branches)
	if len(branches) == 1 {
		return branches[0].(object)
	}
	return object{"anyOf": branches}
}

// intersect adds to s what other says. Where both say something, s wins. It changes only the
// top of s, since what is below may be shared.
func intersect(s, other object) {
	for key, value := range other {
		switch {
		case s[key] == nil:
			s[key] = value
		case key == "required":
			s[key] = union(listAt(s, key), listAt(other, key))
		case key == "allOf":
			s[key] = slices.Concat(listAt(s, key), listAt(other, key))
		case key == "properties":
			properties := maps.Clone(objectAt(other, key))
			for name, own := range objectAt(s, key) {
				merged := maps.Clone(own.(object))
				intersect(merged, objectAt(properties, name))
				properties[name] = merged
			}
			s[key] = properties
		}
	}
}

// annotations say nothing of which values are allowed.
var annotations = []string{"description", "title", "default", "examples"}

// simplifyUnions rewrites s so that its only union is an anyOf, with nothing but annotations beside it.
func (r *repair) simplifyUnions(s object) {
	for _, part := range listAt(s, "allOf") {
		intersect(s, part.(object))
	}
	branches := slices.Concat(listAt(s, "anyOf"), listAt(s, "oneOf"))
	if types := listAt(s, "type"); branches == nil {
		for _, name := range types {
			branches = append(branches, object{"type": name})
		}
	}
	for _, key := range []string{"allOf", "anyOf", "oneOf"} {
		delete(s, key)
	}
	if branches == nil {
		return
	}
	shared := maps.Clone(s)
	maps.DeleteFunc(shared, func(key string, _ any) bool { return slices.Contains(annotations, key) })
	var spread []any
	for _, branch := range branches {
		if !r.afford(shared) {
			return // Without its branches, s only allows more.
		}
		own := maps.Clone(branch.(object))
		if own["anyOf"] == nil {
			intersect(own, shared)
			narrow(own)
		}
		spread = append(spread, own)
	}
	maps.DeleteFunc(s, func(key string, _ any) bool { return !slices.Contains(annotations, key) })
	s["anyOf"] = spread
}

// narrow drops what a branch has inherited and that belongs to another type than its own.
func narrow(branch object) {
	if branch["type"] == "null" {
		maps.DeleteFunc(branch, func(key string, _ any) bool { return key != "type" && key != "description" })
	} else if values := listAt(branch, "enum"); slices.Contains(values, nil) && len(values) > 1 && branch["type"] == "string" {
		branch["enum"] = slices.DeleteFunc(slices.Clone(values), func(v any) bool { return v == nil })
	}
	for key, owner := range map[string]string{"items": "array", "properties": "object", "required": "object"} {
		if name, ok := branch["type"].(string); ok && name != owner {
			delete(branch, key)
		}
	}
}
