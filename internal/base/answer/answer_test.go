package answer

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	schema, err := Compile([]byte("\uFEFF" + `{"type": "object", "required": ["n"], "$defs": {"price": {"multipleOf": 0.01}},
		"properties": {"n": {"type": "integer", "maximum": 12345678901234567890}, "price": {"$ref": "#/$defs/price"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ answer, want, problem string }{
		{answer: ` {"n": 12345678901234567890, "price": 19.990} `, want: `{"n":12345678901234567890,"price":19.990}`},
		{answer: "```json\n{\"n\": 1}\n```", want: `{"n":1}`},
		{answer: "Here it is:\r\n```\r\n{\"n\": 1, \"s\": \"```\"}\r\n```\r\nDone.", want: "{\"n\":1,\"s\":\"```\"}"},
		{answer: `{"n": 12345678901234567891}`, problem: "at '/n': maximum"},
		{answer: `{"price": 0.001}`, problem: "missing property 'n'"},
		{answer: `{"n": 1e999999999}`, problem: "out of range"},
		{answer: `{"n": 1} {"n": 2}`, problem: "is not JSON"},
		{answer: "```\n{\"n\": 1}\n```\n```\n{\"n\": 2}\n```", problem: "is not JSON"},
		{answer: "", problem: "is not JSON"},
		{answer: `"` + strings.Repeat("x", MaxBytes) + `"`, problem: "the limit is"},
	} {
		got, err := schema.Check(c.answer)
		if string(got) != c.want || (c.problem != "" && !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%.80q gives %s and %v, want %s and %q", c.answer, got, err, c.want, c.problem)
		}
	}
}

func TestSchemasThatAreRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "other.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for text, problem := range map[string]string{
		`{"$ref": "file://` + file + `"}`:                      "only to its own parts",
		`{"type": "object", "$schema": "file://` + file + `"}`: "only to its own parts",
		`{"$ref": "other.json"}`:                               "only to its own parts",
		`{"$ref": "#/$defs/missing"}`:                          "not found",
		`{"type": "strnig"}`:                                   "at '/type'",
		`{"maximum": 1e999999999}`:                             "out of range",
		`{"name": "result", "schema": {"type": "object"}}`:     "would pass every answer",
		`[]`: "not a JSON object",
		`{`:  "is not JSON",
	} {
		if _, err := Compile([]byte(text)); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s gives %v, want %q", text, err, problem)
		}
	}
}
