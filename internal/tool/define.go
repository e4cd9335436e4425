package tool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/template"
)

const (
	// maxInteger keeps an integer argument exact as a float64, and lets a
	// count of milliseconds become a time.Duration without overflow.
	maxInteger = 1 << 40
	// maxProblems is how many faults of one input are reported.
	maxProblems = 10
)

// define completes t with a Plan that checks the input against t.Parameters,
// decodes it into a T and passes that to plan. Unknown keys are ignored, and a
// null counts as absent, since models send both.
func define[T any](t Tool, plan func(env *Env, args T) (*Plan, error)) Tool {
	var s schema
	var compact bytes.Buffer
	if err := json.Unmarshal(t.Parameters, &s); err != nil {
		panic(fmt.Sprintf("parameters of tool %s: %v", t.Name, err))
	}
	_ = json.Compact(&compact, t.Parameters) // It has just been parsed.
	t.Parameters = compact.Bytes()
	t.Plan = func(env *Env, input json.RawMessage) (*Plan, error) {
		var args T
		if problems := s.decode(input, &args); len(problems) > 0 {
			return nil, failf("Invalid arguments for tool %q:\n- %s\n\nUpdate the arguments and call the tool again.",
				t.Name, strings.Join(problems[:min(len(problems), maxProblems)], "\n- "))
		}
		return plan(env, args)
	}
	return t
}

// describe fills a tool's Markdown description, a text/template, with its limits.
func describe(text string, limits map[string]any) string {
	var b strings.Builder
	if err := template.Must(template.New("").Option("missingkey=error").Parse(text)).Execute(&b, limits); err != nil {
		panic(err)
	}
	return strings.TrimSpace(b.String())
}

// failf returns an error for the model. Unlike Go's errors, it is whole sentences.
func failf(format string, args ...any) error { return fmt.Errorf(format, args...) }

// schema is the part of JSON Schema that the built-in tools use.
type schema struct {
	Type             string
	Properties       map[string]*schema
	Required         []string
	Items            *schema
	Minimum          *float64
	ExclusiveMinimum *float64
	Maximum          *float64
	MinLength        int
	MinItems         int
}

func (s *schema) decode(input json.RawMessage, args any) (problems []string) {
	var v any
	if err := json.Unmarshal(input, &v); err != nil {
		return []string{err.Error()}
	}
	if problems = s.check("", v); len(problems) > 0 {
		return problems
	}
	// Decoding v rather than input leaves out the keys that check removed,
	// which encoding/json would match regardless of case, and turns 5.0 into 5.
	checked, err := json.Marshal(v)
	if err == nil {
		err = json.Unmarshal(checked, args)
	}
	if err != nil {
		return []string{err.Error()}
	}
	return nil
}

// check lists what is wrong with v, the value at the given path, and removes
// the keys that s does not know.
func (s *schema) check(at string, v any) (problems []string) {
	wrong := func(format string, args ...any) []string {
		return []string{strings.TrimPrefix(at+": ", ": ") + fmt.Sprintf(format, args...)}
	}
	if got := typeOf(v); got != s.Type && (got != "integer" || s.Type != "number") {
		return wrong("Expected %s, got %s", s.Type, got)
	}
	switch v := v.(type) {
	case string:
		if len(v) < s.MinLength {
			return wrong("Expected a length of at least %d", s.MinLength)
		}
	case float64:
		switch {
		case s.Minimum != nil && v < *s.Minimum:
			return wrong("Expected at least %.0f, got %v", *s.Minimum, v)
		case s.ExclusiveMinimum != nil && v <= *s.ExclusiveMinimum:
			return wrong("Expected more than %.0f, got %v", *s.ExclusiveMinimum, v)
		case s.Maximum != nil && v > *s.Maximum:
			return wrong("Expected at most %.0f, got %v", *s.Maximum, v)
		case math.Abs(v) > maxInteger:
			return wrong("Expected at most %d, got %v", maxInteger, v)
		}
	case []any:
		if len(v) < s.MinItems {
			return wrong("Expected a length of at least %d", s.MinItems)
		}
		for i := 0; i < len(v) && len(problems) < maxProblems; i++ {
			problems = append(problems, s.Items.check(fmt.Sprintf("%s[%d]", at, i), v[i])...)
		}
	case map[string]any:
		return s.checkObject(at, v)
	}
	return problems
}

func (s *schema) checkObject(at string, object map[string]any) (problems []string) {
	if at != "" {
		at += "."
	}
	maps.DeleteFunc(object, func(key string, v any) bool { return v == nil || s.Properties[key] == nil })
	for _, key := range s.Required {
		if object[key] == nil {
			problems = append(problems, at+key+": Missing key")
		}
	}
	for key, v := range object {
		problems = append(problems, s.Properties[key].check(at+key, v)...)
	}
	slices.Sort(problems)
	return problems
}

func typeOf(v any) string {
	switch v := v.(type) {
	case string:
		return "string"
	case bool:
		return "boolean"
	case float64:
		if v == math.Trunc(v) {
			return "integer"
		}
		return "number"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "null"
}
