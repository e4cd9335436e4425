package tool

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// Input is the schema of a tool's input, inferred from the struct T.
//
// It is stricter than the built-in tools are. An unknown key is refused, since it may be
// a misspelling of one that changes what the call does.
type Input[T any] struct {
	// Schema is the JSON Schema for the model.
	Schema  json.RawMessage
	checker Checker
}

// byteSchemas describe the byte slices that encoding/json does not decode from arrays of numbers.
var byteSchemas = map[reflect.Type]*jsonschema.Schema{
	reflect.TypeFor[json.RawMessage](): {},
	reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
}

// InputOf infers the schema of T, the input of the named tool.
func InputOf[T any](tool string) (Input[T], error) {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: byteSchemas})
	if err != nil {
		return Input[T]{}, err
	}
	if err := checkTags(reflect.TypeFor[T](), map[reflect.Type]bool{}); err != nil {
		return Input[T]{}, err
	}
	if schema.Type != "object" {
		return Input[T]{}, fmt.Errorf("the input must be a struct or a map, not %T", *new(T))
	}
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{} // Some providers refuse an object without them.
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return Input[T]{}, err
	}
	text, err := json.Marshal(schema)
	return Input[T]{Schema: text, checker: NewChecker(tool, text, resolved)}, err
}

// checkTags refuses the json tags that encoding/json obeys and the inferred schema does not.
// With one of them, input that matches the schema would be dropped, or could not be decoded.
func checkTags(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkTags(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if err := checkFieldTags(field, seen); err != nil {
				return err
			}
		}
	}
	return nil
}

func checkFieldTags(field reflect.StructField, seen map[reflect.Type]bool) error {
	tag := field.Tag.Get("json")
	name, options, _ := strings.Cut(tag, ",")
	switch {
	case field.Anonymous && name != "":
		return fmt.Errorf("the embedded field %s has a json name; make it an ordinary field", field.Name)
	case tag == "-", !field.IsExported() && !field.Anonymous:
		return nil
	case slices.Contains(strings.Split(options, ","), "string"):
		return fmt.Errorf("the field %s has the option string in its json tag; remove it", field.Name)
	}
	return checkTags(field.Type, seen)
}

// Decode checks a call's input against the schema. Its error is written for the model.
func (s Input[T]) Decode(input json.RawMessage) (T, error) {
	var decoded T
	if err := s.checker.Check(input); err != nil {
		return decoded, err
	}
	if err := json.Unmarshal(input, &decoded); err != nil {
		return decoded, s.checker.invalid(err.Error())
	}
	return decoded, nil
}
