// Package answer checks a model's final answer against a JSON Schema.
//
// It guarantees that a schema reads no file and no network, and that an answer which
// passes comes back as the model wrote it, but for white space: no number loses a digit.
package answer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// maxSchemaBytes and MaxBytes bound a schema and an answer, as package json writes them.
	maxSchemaBytes = 64 << 10
	MaxBytes       = 128 << 10

	// The validator works with exact fractions, whose size grows with a number's exponent.
	maxExponentDigits = 4
	// maxProblemBytes bounds the list of what is wrong.
	maxProblemBytes = 4 << 10
	// location is the schema's own address, which its references are relative to.
	location = "troupe:///schema.json"
)

// Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	text     string
	compiled *jsonschema.Schema
}

// Compile reads a schema of any draft from 4 to 2020-12, which is the default.
func Compile(text []byte) (*Schema, error) {
	compact, value, err := parse(text, maxSchemaBytes)
	if err != nil {
		return nil, fmt.Errorf("the schema %w", err)
	}
	object, isObject := value.(map[string]any)
	if !isObject {
		return nil, errors.New("the schema is not a JSON object")
	}
	if checksNothing(object) {
		return nil, errors.New(`the schema would pass every answer, since it has no keyword such as "type" or "properties" ` +
			`at its top. Give a JSON Schema by itself, and not an example or a request that holds one`)
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(noLoader{})
	if err := compiler.AddResource(location, value); err != nil {
		return nil, fmt.Errorf("the schema is not valid: %s", describe(err))
	}
	compiled, err := compiler.Compile(location)
	if err != nil {
		return nil, fmt.Errorf("the schema is not valid: %s", describe(err))
	}
	return &Schema{text: string(compact), compiled: compiled}, nil
}

// assertions are the keywords, of any draft, that can refuse a value.
const assertions = `$dynamicRef $recursiveRef $ref additionalProperties allOf anyOf const contains dependencies
	dependentRequired dependentSchemas enum exclusiveMaximum exclusiveMinimum format if items maxItems maxLength
	maxProperties maximum minItems minLength minProperties minimum multipleOf not oneOf pattern patternProperties
	prefixItems properties propertyNames required type unevaluatedItems unevaluatedProperties uniqueItems`

// checksNothing reports whether a schema is probably some other JSON, all of whose keys the
// validator would ignore. The empty schema is the usual way to ask for any JSON.
func checksNothing(schema map[string]any) bool {
	for keyword := range strings.FieldsSeq(assertions) {
		if _, has := schema[keyword]; has {
			return false
		}
	}
	return len(schema) > 0
}

type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to its own parts, such as #/$defs/name")
}

// Instruction returns the text that tells a model of the schema.
func (s *Schema) Instruction() string {
	return "A program reads your final message. When the work is done, reply with one JSON value " +
		"and no other text. It must be valid against this JSON Schema:\n" + s.text
}

// Check returns the JSON in an answer, which may stand in one code fence. An error is a
// clause about the answer, such as "is not JSON".
func (s *Schema) Check(answer string) (json.RawMessage, error) {
	compact, value, err := parse([]byte(unfenced(answer)), MaxBytes)
	if err != nil {
		return nil, err
	}
	if err := s.compiled.Validate(value); err != nil {
		return nil, fmt.Errorf("does not match the schema:\n%s", describe(err))
	}
	return compact, nil
}

// unfenced returns what is in the text's one code fence, or else the text. A JSON string holds
// no line break, so no line of a JSON value is taken for a fence.
func unfenced(text string) string {
	blocks := regexp.MustCompile("(?ms)^[ \t]*```+[ \t]*\\w*[ \t\r]*\n(.*?)```+[ \t\r]*$").FindAllStringSubmatch(text, 2)
	if len(blocks) != 1 {
		return text
	}
	return blocks[0][1]
}

// parse returns JSON in its compact form, and as the validator takes it.
func parse(text []byte, limit int) (compact []byte, value any, err error) {
	var b bytes.Buffer
	if err := json.Compact(&b, bytes.TrimPrefix(text, []byte("\uFEFF"))); err != nil {
		return nil, nil, fmt.Errorf("is not JSON: %w", err)
	}
	var stored bytes.Buffer
	json.HTMLEscape(&stored, b.Bytes())
	if stored.Len() > limit {
		return nil, nil, fmt.Errorf("takes %d bytes, and the limit is %d", stored.Len(), limit)
	}
	value, err = jsonschema.UnmarshalJSON(bytes.NewReader(b.Bytes()))
	if err != nil {
		return nil, nil, fmt.Errorf("is not JSON: %w", err)
	}
	return b.Bytes(), value, checkNumbers(value)
}

func checkNumbers(value any) error {
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(value.String()), "e")
		if len(strings.TrimLeft(exponent, "+-0")) > maxExponentDigits {
			return fmt.Errorf("has a number that is out of range: %.40s", value)
		}
	case []any:
		for _, item := range value {
			if err := checkNumbers(item); err != nil {
				return err
			}
		}
	case map[string]any:
		for _, member := range value {
			if err := checkNumbers(member); err != nil {
				return err
			}
		}
	}
	return nil
}

// describe words the validator's error, without the schema's made-up address.
func describe(err error) string {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = invalid.Err
	}
	text := err.Error()
	if _, isList := errors.AsType[*jsonschema.ValidationError](err); isList {
		if _, list, found := strings.Cut(text, "\n"); found {
			text = list
		}
	}
	text = strings.NewReplacer(location, "", "troupe:///", "").Replace(text)
	if len(text) > maxProblemBytes {
		text = strings.ToValidUTF8(text[:maxProblemBytes], "") + "…"
	}
	return text
}
