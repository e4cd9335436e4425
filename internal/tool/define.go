package tool

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"text/template"
)

// define completes t with a Plan that checks the input against t.Parameters,
// decodes it into a T and passes that to plan.
func define[T any](t Tool, plan func(env *Env, args T) (*Plan, error)) Tool {
	schema, err := compileArguments(t.Name, t.Parameters)
	if err != nil {
		panic(fmt.Sprintf("parameters of tool %s: %v", t.Name, err))
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, t.Parameters) // It has just been parsed.
	t.Parameters = compact.Bytes()
	t.Plan = func(env *Env, input json.RawMessage) (*Plan, error) {
		var args T
		if err := schema.decode(input, &args); err != nil {
			return nil, err
		}
		return plan(env, args)
	}
	return t
}

// describe fills a tool's Markdown description, a text/template, with its limits.
func describe(text string, limits map[string]any) string {
	var b strings.Builder
	description := template.Must(template.New("").Option("missingkey=error").Parse(text))
	if err := description.Execute(&b, limits); err != nil {
		panic(err)
	}
	return strings.TrimSpace(b.String())
}

// failf returns an error that the model reads. Unlike other Go errors, its text is whole sentences.
func failf(format string, args ...any) error { return fmt.Errorf(format, args...) }
