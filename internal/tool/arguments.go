package tool

import (
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxInteger keeps an integer argument exact as a float64, and lets a
// count of milliseconds become a time.Duration without overflow.
const maxInteger = 1 << 40

// An argumentSchema checks and decodes a tool's input. Unknown keys are ignored, and
// a null counts as absent, since models send both.
type argumentSchema struct{ Checker }

func compileArguments(tool string, parameters json.RawMessage) (argumentSchema, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(parameters, &schema); err != nil {
		return argumentSchema{}, err
	}
	boundIntegers(&schema)
	resolved, err := schema.Resolve(nil)
	return argumentSchema{NewChecker(tool, parameters, resolved)}, err
}

// boundIntegers gives maxInteger to the integers that have no maximum.
func boundIntegers(schema *jsonschema.Schema) {
	if schema == nil {
		return
	}
	if schema.Type == "integer" && schema.Maximum == nil {
		schema.Maximum = new(float64(maxInteger))
	}
	boundIntegers(schema.Items)
	for _, property := range schema.Properties {
		boundIntegers(property)
	}
}

// decode fills args, a pointer, from input if that matches the schema. Its error is written for the model.
func (s argumentSchema) decode(input json.RawMessage, args any) error {
	var value any
	if err := json.Unmarshal(input, &value); err != nil {
		return s.invalid(err.Error())
	}
	dropIgnoredKeys(s.resolved.Schema(), value)
	if err := s.check(input, value); err != nil {
		return err
	}
	// Decoding value rather than input leaves out the dropped keys, which
	// encoding/json would match regardless of case, and turns 5.0 into 5.
	checked, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(checked, args)
}

// dropIgnoredKeys removes the nulls and the unknown keys from the objects in value.
func dropIgnoredKeys(schema *jsonschema.Schema, value any) {
	if schema == nil {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropIgnoredKeys(schema.Items, item)
		}
	case map[string]any:
		if schema.Properties == nil {
			return // The error is to quote the value as it was sent.
		}
		for key, member := range value {
			property := schema.Properties[key]
			if property == nil || member == nil {
				delete(value, key)
				continue
			}
			dropIgnoredKeys(property, member)
		}
	}
}
