package tool

import (
	"encoding/json"
	"fmt"

	"github.com/google/jsonschema-go/jsonschema"
)

// Input is the schema of a tool's input, inferred from the struct T.
//
// It is stricter than the built-in tools are. An unknown key is refused, since it may be
// a misspelling of one that changes what the call does.
type Input[T any] struct {
	// Schema is the JSON Schema for the model.
	Schema   json.RawMessage
	resolved *jsonschema.Resolved
}

// InputOf infers the schema of T.
func InputOf[T any]() (Input[T], error) {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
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
	return Input[T]{Schema: text, resolved: resolved}, err
}

// Decode checks a call's input against the schema. Its error is written for the model.
func (s Input[T]) Decode(toolName string, input json.RawMessage) (T, error) {
	var decoded T
	var value any
	if err := json.Unmarshal(input, &value); err != nil {
		return decoded, invalidArguments(toolName, err)
	}
	if err := s.resolved.Validate(value); err != nil {
		return decoded, invalidArguments(toolName, describeProblem(err))
	}
	// Decoding input rather than value keeps large integers exact.
	if err := json.Unmarshal(input, &decoded); err != nil {
		return decoded, invalidArguments(toolName, err)
	}
	return decoded, nil
}

func invalidArguments(toolName string, problem error) error {
	return failf("Invalid arguments for tool %q:\n- %w\n\nUpdate the arguments and call the tool again.", toolName, problem)
}
