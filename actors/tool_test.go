package actors

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

type deployment struct {
	Target string            `json:"target" jsonschema:"where to deploy"`
	Build  int64             `json:"build,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
}

func (d deployment) PermissionResource() string { return d.Target }

// deployTool returns the tool deploy, and a recorder of the calls that ran.
func deployTool(change func(*Tool)) (Tool, *recorder[deployment]) {
	ran := &recorder[deployment]{}
	deploy := NewTool("deploy", "Deploys.", func(_ context.Context, _ ToolCall, d deployment) (string, error) {
		ran.add(d)
		return "deployed", nil
	})
	if change != nil {
		change(&deploy)
	}
	return deploy, ran
}

// startDeploying starts a world whose model passes each prompt to the tool deploy as its arguments.
func startDeploying(t *testing.T, rules string, change func(*Tool)) (*world, *recorder[deployment]) {
	deploy, ran := deployTool(change)
	model := func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return scripted.Run(scripted.Call{Tool: "deploy", Arguments: r.Prompt()})
		}
		return scripted.Reply{Text: []string{"done"}}
	}
	return startWith(t, model, withTools(deploy), configured(`"permissions":[`+rules+`]`)), ran
}

func rule(action, resource string, effect session.Effect) string {
	return fmt.Sprintf(`{"action":%q,"resource":%q,"effect":%q}`, action, resource, effect)
}

func to(target string) string { return fmt.Sprintf(`{"target":%q}`, target) }

func withoutResource(t *Tool) { t.Resource = nil }

func TestARuleDeniesOneResourceOfATool(t *testing.T) {
	w, ran := startDeploying(t, rule("deploy", "prod", session.Deny), nil)
	contains(t, w.chat().turn(to("prod")).results()[0], "denies deploy for: prod. Do not")
	for _, anywhere := range []string{"", "*"} {
		contains(t, w.chat().turn(to(anywhere)).results()[0], "denies deploy for: prod.")
	}
	w.chat().turn(to("staging"))
	equal(t, ran.all(), []deployment{{Target: "staging"}})
}

func TestAnApprovalIsSavedForOneResourceOfATool(t *testing.T) {
	w, ran := startDeploying(t, rule("deploy", "prod-*", session.Ask), nil)
	w.chat().turn(to("staging"))

	c := w.chat().prompt(to("prod-eu"))
	asked := c.asked()
	equal(t, asked.Resources, []string{"prod-eu"})
	must(t, c.answer(asked, session.Always))
	c.wait()
	w.chat().turn(to("prod-eu"))

	// A wildcard from the model must not become a pattern that covers prod-us.
	c = w.chat().prompt(to("prod-*"))
	must(t, c.answer(c.asked(), session.Always))
	c.wait()
	equal(t, w.chat().prompt(to("prod-us")).asked().Resources, []string{"prod-us"})
	equal(t, ran.all(), []deployment{{Target: "staging"}, {Target: "prod-eu"}, {Target: "prod-eu"}, {Target: "prod-*"}})
}

func TestARuleForOneResourceHoldsForAToolThatNamesNone(t *testing.T) {
	t.Run("deny", func(t *testing.T) {
		w, ran := startDeploying(t, rule("deploy", "prod", session.Deny)+","+rule("deploy", "qa", session.Ask), withoutResource)
		contains(t, w.chat().turn(to("staging")).results()[0], "for: prod. This tool does not say which resource")
		equal(t, len(ran.all()), 0)
	})
	t.Run("ask", func(t *testing.T) {
		w, ran := startDeploying(t, rule("deploy", "prod", session.Ask), withoutResource)
		c := w.chat().prompt(to("prod"))
		contains(t, c.asked().Preview.Arguments, "prod")
		must(t, c.answer(c.asked(), session.Always))
		c.wait().turn(to("prod"))
		equal(t, len(ran.all()), 2)
	})
	for name, rules := range map[string]string{
		"for every action": rule("*", "*.env", session.Deny),
		"for another tool": rule("destroy", "prod", session.Deny),
		"overridden":       rule("deploy", "prod", session.Deny) + "," + rule("deploy", "*", session.Allow),
	} {
		t.Run("not one that is "+name, func(t *testing.T) {
			w, _ := startDeploying(t, rules, withoutResource)
			equal(t, w.chat().turn(to("prod")).results(), []string{"deployed"})
		})
	}
}

func TestBadInputGoesBackToTheModelBeforeAnyoneIsAsked(t *testing.T) {
	w, ran := startDeploying(t, rule("deploy", "*", session.Ask), nil)
	for input, problem := range map[string]string{
		`{}`:                              `missing properties: ["target"]`,
		`{"target":[5]}`:                  `target: type: [5] has type "array", want "string"`,
		`{"target":"qa","Target":"prod"}`: `additional properties ["Target"]`,
		`{"target":"qa","build":1e30}`:    "build",
		to(strings.Repeat("x", 5000)):     "resource has 5000 bytes",
	} {
		contains(t, w.chat().turn(input).results()[0], problem)
	}
	equal(t, len(ran.all()), 0)
}

func TestATypedToolGetsItsInputWhole(t *testing.T) {
	var schema json.RawMessage
	w, ran := startDeploying(t, "", func(deploy *Tool) {
		schema = deploy.Parameters
		deploy.Resource = nil // Run must check the input by itself.
	})
	contains(t, string(schema), `"target":{"type":"string","description":"where to deploy"}`)
	contains(t, w.chat().turn(`{}`).results()[0], "Invalid arguments")
	w.chat().turn(`{"target":"qa","build":9007199254740993,"labels":{"a":"b"}}`)
	equal(t, ran.all(), []deployment{{Target: "qa", Build: 9007199254740993, Labels: map[string]string{"a": "b"}}})
}

func TestATypedToolTakesRawJSONAndBytes(t *testing.T) {
	type upload struct {
		Options json.RawMessage `json:"options"`
		Content []byte          `json:"content"`
	}
	echo := NewTool("echo", "", func(_ context.Context, _ ToolCall, in upload) (string, error) {
		return string(in.Options) + string(in.Content), nil
	})
	got, err := echo.Run(t.Context(), ToolCall{Input: json.RawMessage(`{"options":{"a":1},"content":"aGk="}`)})
	must(t, err)
	equal(t, got, `{"a":1}hi`)
}

func toolOf[In any]() Tool {
	return NewTool("bad", "", func(context.Context, ToolCall, In) (string, error) { return "", nil })
}

func TestOpenRefusesAToolWhoseInputHasNoSchema(t *testing.T) {
	type named struct {
		deployment `json:"to"`
	}
	type quoted struct {
		Count int `json:"count,string"`
	}
	must(t, toolOf[struct{ deployment }]().err)
	for problem, bad := range map[string]Tool{
		"embedded field deployment":   toolOf[struct{ List []*named }](),
		"Count has the option string": toolOf[quoted](),
		"must be a struct":            NewTool("bad", "", func(context.Context, ToolCall, string) (string, error) { return "", nil }),
		"chan int":                    NewTool("bad", "", func(context.Context, ToolCall, struct{ C chan int }) (string, error) { return "", nil }),
		"needs Run":                   NewTool[deployment]("bad", "", nil),
	} {
		_, err := Open(Options{DataDir: t.TempDir(), Tools: []Tool{bad}})
		wantErr(t, err, session.ErrInvalid)
		contains(t, err.Error(), problem)
	}
}
