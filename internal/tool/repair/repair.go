// Package repair turns a tool call whose meaning is plain into one that its tool accepts:
// other agents' names for tools and parameters, values of the wrong JSON type, and input
// that is wrapped or is not quite JSON. It works from the tool's schema, so every tool gains.
//
// It guarantees that input which needs no repair comes back byte for byte, that numbers
// never pass through a float, and that it does not guess. What has two meanings or none,
// such as a text that was cut short, stays as it is for the tool to refuse.
package repair

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// maxWrappers bounds the layers that are taken off the input.
	maxWrappers = 4
	// maxDepth bounds how far values are followed into lists and objects, and schemas through references.
	maxDepth = 16
	// maxSteps bounds the schemas that are looked at for one call, since alternatives multiply.
	maxSteps = 100_000
)

// Parameters are those of one tool.
type Parameters struct {
	tool string
	root schema
}

// For returns a tool's parameters. A JSON Schema that cannot be read says nothing about them.
func For(tool string, jsonSchema json.RawMessage) Parameters {
	p := Parameters{tool: tool}
	_ = json.Unmarshal(jsonSchema, &p.root)
	return p
}

// Expect names a value that a parameter can have, where the schema leaves that open. A string
// that differs only in case from just one such value is then repaired to it.
func (params Parameters) Expect(parameter, value string) {
	if property := params.root.child("properties").child(parameter); property != nil {
		property["enum"] = append(property.list("enum"), value)
	}
}

// A pass is the work on one call.
type pass struct {
	Parameters
	steps int
}

// top returns the schema of the input itself. A union becomes one object, as it does for the model.
func (p *pass) top() schema {
	all := p.alternatives(p.root, 0)
	if len(all) == 1 {
		return all[0]
	}
	properties := schema{}
	for _, s := range all {
		if s["properties"] == nil {
			return nil // It allows anything.
		}
		for name, property := range s.child("properties") {
			properties[name] = map[string]any{"anyOf": append(properties.child(name).list("anyOf"), property)}
		}
	}
	return schema{"properties": map[string]any(properties)}
}

// Repair returns a call's arguments as the tool takes them. The result is a JSON object, or
// else it is text itself.
func (params Parameters) Repair(text string) string {
	p := &pass{Parameters: params}
	top := p.top()
	requiresNothing := func(s schema) bool { return len(s.list("required")) == 0 }
	if isEmpty(text) && slices.ContainsFunc(p.alternatives(p.root, 0), requiresNothing) {
		return "{}"
	}
	input, ok := parse(withoutEcho(text))
	for range maxWrappers {
		inner, wrapped := p.unwrap(top, input)
		if !wrapped {
			break
		}
		input, ok = parse(inner)
	}
	if !ok || !input.IsObject() {
		return text
	}
	repaired := p.object(top, input, 0)
	if repaired == strings.TrimSpace(text) {
		return text
	}
	return repaired
}

func isEmpty(text string) bool {
	return slices.Contains([]string{"", "null", `""`}, strings.TrimSpace(text))
}

// unwrap takes one layer off the input: a string, a list of one, or an envelope.
func (p *pass) unwrap(top schema, input gjson.Result) (inner string, ok bool) {
	switch {
	case input.Type == gjson.String:
		return input.Str, true
	case input.IsArray():
		return onlyItem(input)
	case !input.IsObject() || len(top.child("properties")) == 0:
		return "", false
	}
	for _, m := range membersOf(input) {
		_, declared := top.child("properties")[m.key]
		switch {
		case declared:
			return "", false
		case m.key == "name" && Name(m.value.Str, []string{p.tool}) == p.tool:
		case inner == "" && (slices.Contains(envelopes, fold(m.key)) || m.key == p.tool):
			inner = m.value.Raw
		default:
			return "", false
		}
	}
	// An "args" that holds no parameter is something else, which the tool may or may not know.
	content, _ := parse(inner)
	if content.Type == gjson.String {
		content, _ = parse(content.Str)
	}
	isParameter := func(m member) bool { return p.property(top, m.key, 0) != "" || slices.Contains(envelopes, fold(m.key)) }
	members := membersOf(content)
	return content.Raw, content.IsObject() && (len(members) == 0 || slices.ContainsFunc(members, isParameter))
}

func onlyItem(list gjson.Result) (raw string, ok bool) {
	count := 0
	for _, item := range list.ForEach {
		raw = item.Raw
		count++
		if count > 1 {
			break
		}
	}
	return raw, count == 1
}
