package plugins

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// A schema checks JSON values. The zero schema accepts every value.
type schema struct{ resolved *jsonschema.Resolved }

// compileSchema fails only if text is not a JSON object. A schema that the validator does
// not support, such as one with a look-ahead in a pattern, is accepted and not enforced.
func compileSchema(text json.RawMessage) (schema, error) {
	if len(text) > 0 && !isObject(text) {
		return schema{}, errors.New("a schema is not a JSON object")
	}
	var parsed jsonschema.Schema
	var s schema
	if err := json.Unmarshal(text, &parsed); err == nil {
		// The validator knows two versions, each by one spelling.
		if strings.Contains(parsed.Schema, "draft-0") {
			parsed.Schema = "http://json-schema.org/draft-07/schema#"
		} else {
			parsed.Schema = ""
		}
		s.resolved, _ = parsed.Resolve(nil)
	}
	return s, nil
}

// check validates text. Empty text counts as null.
func (s schema) check(text json.RawMessage) error {
	var value any
	if len(text) > 0 {
		if err := json.Unmarshal(text, &value); err != nil {
			return err
		}
	}
	if s.resolved == nil {
		return nil
	}
	return s.resolved.Validate(value)
}

func isObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text)
}
