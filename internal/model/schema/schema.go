// Package schema repairs the JSON Schemas of tools, so that one tool's schema does not
// make a provider refuse every request.
//
// It guarantees that the result is an object with a type and properties, that equal inputs
// give equal bytes, that a schema which needs no repair is returned as it is, that numbers keep
// their digits, and that time and size are bounded whatever the references say. What a provider
// cannot be told is dropped or put in words, so callers must still check a tool's input.
package schema

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
)

const (
	// maxDepth bounds the nesting of schemas. Any value is allowed below it.
	maxDepth = 32
	// maxCopied bounds the bytes that references and unions may copy within one schema.
	maxCopied = 256 << 10
)

// Dialect is what a provider needs beyond the repairs that all of them get.
type Dialect struct {
	// NoRefs replaces each $ref by what it leads to, and cuts loops.
	NoRefs bool
	// NoTuples turns prefixItems into items that may be any of them.
	NoTuples bool
	// NoPatterns and NoFormats move those keywords into the description.
	NoPatterns, NoFormats bool
	// NoCounts does so with minItems and maxItems.
	NoCounts bool
	// PlainUnions leaves only anyOf, with the types inside its branches.
	PlainUnions bool
	// PlainNames moves a parameter into the description unless its name matches plainName.
	PlainNames bool
	// BareRoot leaves only type, properties and required at the top. It needs NoRefs.
	BareRoot bool
}

// An object is a schema, or a map of schemas by name. Those of the input are never changed.
type object = map[string]any

// A repair is the work on one schema.
type repair struct {
	Dialect
	source any
	// room is what is left of maxCopied.
	room int
	// open holds the references that are being replaced.
	open []string
	// names holds the name in $defs of each reference that stays, and defs their schemas.
	names map[string]string
	defs  object
}

// Repair returns the parameters of a tool in a form that a provider of dialect d accepts.
// It fails only if raw is neither empty nor JSON.
func Repair(raw json.RawMessage, d Dialect) (json.RawMessage, error) {
	r := &repair{Dialect: d, room: maxCopied, names: map[string]string{}, defs: object{}}
	var compact bytes.Buffer
	if len(raw) > 0 {
		if err := json.Compact(&compact, raw); err != nil {
			return nil, err
		}
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		if err := decoder.Decode(&r.source); err != nil {
			return nil, err
		}
	}
	root := r.root()
	if reflect.DeepEqual(any(root), r.source) {
		return compact.Bytes(), nil // This keeps the author's order of properties.
	}
	return json.RawMessage(encode(root)), nil
}

// afford charges a copy of v, and reports false if there is no room left for one.
func (r *repair) afford(v any) bool {
	if r.room > 0 {
		r.room -= len(encode(v))
	}
	return r.room > 0
}

func encode(v any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(v) // It was decoded from JSON.
	return strings.TrimSuffix(text.String(), "\n")
}

// describe adds a sentence to the description of s.
func describe(s object, sentence string) {
	if old, _ := s["description"].(string); old != "" {
		sentence = old + "\n" + sentence
	}
	s["description"] = sentence
}

func objectAt(s object, key string) object {
	o, _ := s[key].(object)
	return o
}

func listAt(s object, key string) []any {
	list, _ := s[key].([]any)
	return list
}

func is[T any](v any) bool {
	_, ok := v.(T)
	return ok
}
