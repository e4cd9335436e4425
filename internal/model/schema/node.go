package schema

import (
	"encoding/json"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
)

// node returns a repaired copy of the schema v.
func (r *repair) node(v any, depth int) object {
	source, ok := v.(object)
	if name, isName := v.(string); isName {
		source, ok = object{"type": name}, true
	}
	if !ok || depth > maxDepth {
		return object{}
	}
	s := object{}
	for _, key := range slices.Sorted(maps.Keys(source)) { // In order, since room may run out.
		if value, keep := r.keyword(key, source[key], depth+1); keep {
			s[key] = value
		}
	}
	r.followRef(s, source["$ref"], depth+1)
	upgradeBounds(s)
	repairType(s)
	repairRequired(s, source)
	r.repairItems(s)
	r.repairString(s)
	if r.PlainUnions {
		r.simplifyUnions(s)
	}
	return s
}

// keyword returns the repaired value of one keyword, and whether to keep it.
func (r *repair) keyword(key string, value any, depth int) (any, bool) {
	switch key {
	case "$schema", "$id", "id", "$ref", "$defs", "definitions", "$anchor", "$dynamicRef", "$recursiveRef":
		return nil, false // The references that stay are written anew.
	case "properties", "patternProperties", "dependentSchemas":
		return r.byName(value, depth), is[object](value)
	case "anyOf", "oneOf", "allOf", "prefixItems":
		branches := r.list(value, depth)
		return branches, len(branches) > 0
	case "items":
		if is[[]any](value) {
			return r.list(value, depth), true
		}
		return r.node(value, depth), is[object](value) || is[string](value)
	case "additionalProperties", "unevaluatedProperties":
		if is[bool](value) {
			return value, true
		}
		return r.node(value, depth), is[object](value)
	case "additionalItems", "contains", "propertyNames", "not", "if", "then", "else":
		return r.node(value, depth), is[object](value)
	case "dependencies", "unevaluatedItems", "contentSchema":
		return nil, false // Few providers know them, and they may hide references.
	case "description", "title", "pattern", "format":
		return value, is[string](value)
	case "enum", "examples":
		values, _ := value.([]any)
		return value, len(values) > 0
	case "minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems":
		return value, is[json.Number](value)
	case "const", "default":
		return value, true
	}
	return value, value != nil
}

func (r *repair) byName(value any, depth int) object {
	source, _ := value.(object)
	schemas := object{}
	for _, name := range slices.Sorted(maps.Keys(source)) {
		if source[name] != false { // Nothing matches the schema false.
			schemas[name] = r.node(source[name], depth)
		}
	}
	return schemas
}

func (r *repair) list(value any, depth int) (schemas []any) {
	source, _ := value.([]any)
	for _, item := range source {
		if item != false {
			schemas = append(schemas, r.node(item, depth))
		}
	}
	return schemas
}

// upgradeBounds rewrites the exclusive bounds of draft 4, which are flags.
func upgradeBounds(s object) {
	for flag, bound := range map[string]string{"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"} {
		if s[flag] == true && s[bound] != nil {
			s[flag] = s[bound]
			delete(s, bound)
		} else if !is[json.Number](s[flag]) {
			delete(s, flag)
		}
	}
}

// typeNames holds the types, and the names that authors take for them from their own languages.
var typeNames = map[string]string{
	"string": "string", "str": "string", "integer": "integer", "int": "integer",
	"number": "number", "float": "number", "double": "number", "boolean": "boolean", "bool": "boolean",
	"array": "array", "list": "array", "object": "object", "dict": "object", "null": "null",
}

// repairType corrects the type of s, or infers it if it is missing.
func repairType(s object) {
	names := typesOf(s)
	if len(names) == 0 && s["$ref"] == nil {
		names = impliedTypes(s)
	}
	var types []any
	for _, name := range names {
		text, _ := name.(string)
		known, ok := typeNames[strings.ToLower(text)]
		if !ok {
			delete(s, "type")
			return
		}
		types = union(types, []any{known})
	}
	switch len(types) {
	case 0:
		delete(s, "type")
	case 1:
		s["type"] = types[0]
	default:
		s["type"] = types
	}
}

func typesOf(s object) []any {
	if name, ok := s["type"].(string); ok {
		return []any{name}
	}
	return listAt(s, "type")
}

func impliedTypes(s object) (types []any) {
	switch {
	case s["properties"] != nil:
		return []any{"object"}
	case s["items"] != nil, s["prefixItems"] != nil:
		return []any{"array"}
	}
	for _, value := range listAt(s, "enum") {
		switch value.(type) {
		case string:
			types = append(types, "string")
		case json.Number:
			types = append(types, "number")
		case bool:
			types = append(types, "boolean")
		case nil:
			types = append(types, "null")
		default:
			return nil
		}
	}
	return types
}

// repairRequired makes required a list of declared properties, each named once. In draft 3
// it was a flag of the property.
func repairRequired(s, source object) {
	properties := objectAt(s, "properties")
	names := slices.Clone(listAt(s, "required"))
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if objectAt(objectAt(source, "properties"), name)["required"] == true {
			names = append(names, name)
		}
	}
	names = slices.DeleteFunc(union(nil, names), func(v any) bool {
		name, ok := v.(string)
		return !ok || properties != nil && properties[name] == nil
	})
	delete(s, "required")
	if len(names) > 0 {
		s["required"] = names
	}
}

// repairItems rewrites the tuples of older drafts, and gives every array its items.
func (r *repair) repairItems(s object) {
	if tuple, ok := s["items"].([]any); ok {
		delete(s, "items")
		if len(tuple) > 0 {
			s["prefixItems"] = tuple
		}
		if rest := s["additionalItems"]; rest != nil {
			s["items"] = rest
		}
	}
	delete(s, "additionalItems")
	if tuple := listAt(s, "prefixItems"); r.NoTuples && tuple != nil {
		if rest := objectAt(s, "items"); len(rest) > 0 {
			tuple = append(tuple, rest)
		}
		s["items"] = anyOf(tuple)
		delete(s, "prefixItems")
	}
	if s["items"] == nil && slices.Contains(typesOf(s), "array") {
		s["items"] = object{}
	}
	for _, key := range []string{"minItems", "maxItems"} {
		if count := s[key]; count != nil && r.NoCounts {
			describe(s, key+": "+encode(count))
			delete(s, key)
		}
	}
}

// unportable matches what Go's regular expressions have, and those of some provider lack:
// Unicode and POSIX classes, code points in braces, flags and named groups.
var unportable = regexp.MustCompile(`\\[pPQAz]|\\x\{|\[:\w+:\]|\(\?[^:]`)

// repairString puts a pattern or a format in words if a provider might refuse it. Like Go,
// OpenAI takes no lookaround and no backreference.
func (r *repair) repairString(s object) {
	if pattern, ok := s["pattern"].(string); ok && (r.NoPatterns || !portable(pattern)) {
		describe(s, "Pattern: "+pattern)
		delete(s, "pattern")
	}
	if format, ok := s["format"].(string); ok && r.NoFormats {
		describe(s, "Format: "+format)
		delete(s, "format")
	}
	for pattern := range objectAt(s, "patternProperties") {
		if r.NoPatterns || !portable(pattern) {
			delete(s, "patternProperties")
			delete(s, "additionalProperties") // It would forbid what the patterns allowed.
		}
	}
}

func portable(pattern string) bool {
	_, err := syntax.Parse(pattern, syntax.Perl)
	return err == nil && !unportable.MatchString(pattern)
}
