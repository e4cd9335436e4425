package tool

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/troupe/troupe/internal/tool/repair"
)

const (
	// maxProblems bounds what is reported of one call's arguments.
	maxProblems = 12
	// maxValuesChecked bounds the values that are checked one by one, once the whole has failed.
	maxValuesChecked = 256
	// maxProblemBytes bounds the description of a bad argument, which quotes its value.
	maxProblemBytes = 400
)

// A Checker checks a tool's input against its schema, and tells the model all that is wrong at once.
type Checker struct {
	tool       string
	parameters repair.Parameters
	resolved   *jsonschema.Resolved
}

// NewChecker returns the checker of a tool whose schema is parameters. resolved is the form
// of that which is enforced, or nil for none.
func NewChecker(tool string, parameters json.RawMessage, resolved *jsonschema.Resolved) Checker {
	return Checker{tool: tool, parameters: repair.For(tool, parameters), resolved: resolved}
}

// Check returns an error that is written for the model.
func (c Checker) Check(input json.RawMessage) error {
	var value any
	if err := json.Unmarshal(input, &value); err != nil {
		return c.invalid(err.Error())
	}
	return c.check(input, value)
}

// check is Check for input that has been decoded to value.
func (c Checker) check(input json.RawMessage, value any) error {
	found := problems{list: c.parameters.Doubts(input)}
	if c.resolved != nil {
		if err := c.resolved.Validate(value); err != nil {
			found.root = c.resolved.Schema()
			found.explain(found.root, value, "", err)
		}
	}
	if len(found.list) == 0 {
		return nil
	}
	return c.invalid(found.list[:min(len(found.list), maxProblems)]...)
}

func (c Checker) invalid(problems ...string) error {
	return failf("Invalid arguments for tool %q:\n- %s\n\nUpdate the arguments and call the tool again.",
		c.tool, strings.Join(problems, "\n- "))
}

// problems takes a value apart, since the validator stops at its first error.
type problems struct {
	root    *jsonschema.Schema
	list    []string
	checked int
}

// explain lists what is wrong with the value at path, which has failed its schema with err.
func (p *problems) explain(schema *jsonschema.Schema, value any, path string, err error) {
	before := len(p.list)
	switch value := value.(type) {
	case map[string]any:
		p.check(&jsonschema.Schema{Required: schema.Required}, value, path)
		p.checkKeys(schema, value, path)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			p.check(schema.Properties[key], value[key], strings.TrimPrefix(path+"."+key, "."))
		}
	case []any:
		for i := len(schema.PrefixItems); i < len(value); i++ {
			p.check(schema.Items, value[i], fmt.Sprintf("%s[%d]", path, i))
		}
	}
	if len(p.list) == before {
		p.add(path, err)
	}
}

// check validates one part of the input.
func (p *problems) check(schema *jsonschema.Schema, value any, path string) {
	if schema == nil || p.checked == maxValuesChecked {
		return
	}
	p.checked++
	alone := jsonschema.Schema{Schema: p.root.Schema, Defs: p.root.Defs, Definitions: p.root.Definitions}
	alone.AllOf = []*jsonschema.Schema{schema}
	resolved, err := alone.CloneSchemas().Resolve(nil)
	if err != nil {
		return // It refers to another part, so only the error of the whole can be told.
	}
	err = resolved.Validate(value)
	switch {
	case err == nil:
	case schema.Properties == nil && schema.Items == nil:
		p.add(path, err)
	default:
		p.explain(schema, value, path, err)
	}
}

// checkKeys reports the keys that schema does not know, if it refuses those.
func (p *problems) checkKeys(schema *jsonschema.Schema, object map[string]any, path string) {
	others := schema.AdditionalProperties
	if others == nil || others.Not == nil || schema.PatternProperties != nil {
		return
	}
	isKnown := func(key string) bool { return schema.Properties[key] != nil }
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(object)), isKnown)
	if len(unknown) > 0 {
		known := slices.Sorted(maps.Keys(schema.Properties))
		p.add(path, fmt.Errorf("unexpected additional properties %q; the known ones are %q", unknown, known))
	}
}

var (
	// schemaPath matches the prefixes of the validator's errors, one for each level of the schema.
	schemaPath = regexp.MustCompile(`^(?:validating \S+: )+`)
	// brokenBound matches an error about a whole number's range, which the validator
	// spells as in "minimum: -1/1 is less than 0.000000".
	brokenBound = regexp.MustCompile(`^(\w+imum: -?\d+)/1( .* -?\d+)\.0+$`)
)

// add shortens the validator's error to the argument and its problem.
func (p *problems) add(path string, err error) {
	problem := schemaPath.ReplaceAllString(err.Error(), "")
	problem = strings.Replace(problem, "<invalid reflect.Value>", "null", 1)
	problem = brokenBound.ReplaceAllString(problem, "$1$2")
	if len(problem) > maxProblemBytes {
		// What was expected comes after the value.
		const half = maxProblemBytes / 2
		problem = strings.ToValidUTF8(problem[:half]+"…"+problem[len(problem)-half:], "")
	}
	p.list = append(p.list, cmp.Or(path, "arguments")+": "+problem)
}
