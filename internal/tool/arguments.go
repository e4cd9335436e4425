package tool

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

const (
	// maxInteger keeps an integer argument exact as a float64, and lets a
	// count of milliseconds become a time.Duration without overflow.
	maxInteger = 1 << 40
	// maxProblemBytes bounds the description of a bad argument, which quotes its value.
	maxProblemBytes = 400
)

// An argumentSchema checks and decodes a tool's input. Unknown keys are ignored, and
// a null counts as absent, since models send both.
type argumentSchema struct{ resolved *jsonschema.Resolved }

func compileArguments(parameters json.RawMessage) (argumentSchema, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal(parameters, &schema); err != nil {
		return argumentSchema{}, err
	}
	boundIntegers(&schema)
	resolved, err := schema.Resolve(nil)
	return argumentSchema{resolved}, err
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

// decode fills args, a pointer, from input if that matches the schema.
func (s argumentSchema) decode(input json.RawMessage, args any) error {
	var value any
	if err := json.Unmarshal(input, &value); err != nil {
		return err
	}
	dropIgnoredKeys(s.resolved.Schema(), value)
	if err := s.resolved.Validate(value); err != nil {
		return describeProblem(err)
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

var (
	// schemaPath matches the prefixes of the validator's errors, one for each level
	// of the schema. Its group is the innermost level.
	schemaPath   = regexp.MustCompile(`^(?:validating (\S+): )+`)
	argumentPath = strings.NewReplacer("/properties/", ".", "/items", "[]")
	// brokenBound matches an error about a whole number's range, which the validator
	// spells as in "minimum: -1/1 is less than 0.000000".
	brokenBound = regexp.MustCompile(`^(\w+imum: -?\d+)/1( .* -?\d+)\.0+$`)
)

// describeProblem shortens the validator's error to the argument and its problem.
func describeProblem(err error) error {
	match := schemaPath.FindStringSubmatch(err.Error())
	if match == nil {
		return err
	}
	argument := strings.TrimPrefix(argumentPath.Replace(match[1]), ".")
	if match[1] == "root" {
		argument = "arguments"
	}
	problem := strings.TrimPrefix(err.Error(), match[0])
	problem = strings.Replace(problem, "<invalid reflect.Value>", "null", 1)
	problem = brokenBound.ReplaceAllString(problem, "$1$2")
	if len(problem) > maxProblemBytes {
		// What was expected comes after the value.
		const half = maxProblemBytes / 2
		problem = strings.ToValidUTF8(problem[:half]+"…"+problem[len(problem)-half:], "")
	}
	return fmt.Errorf("%s: %s", argument, problem)
}
