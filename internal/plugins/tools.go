package plugins

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
	"github.com/troupe/troupe/plugin"
)

var toolName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

func describeTools(own []tool.Tool) *plugin.Tools {
	e := &plugin.Tools{ByName: map[string]plugin.Tool{}}
	for _, t := range own {
		e.ByName[t.Name] = plugin.Tool{Description: t.Description, Input: bytes.Clone(t.Parameters), Permission: t.Action}
	}
	return e
}

func named(name string) func(tool.Tool) bool {
	return func(t tool.Tool) bool { return t.Name == name }
}

func checkTools(e *plugin.Tools, own []tool.Tool) error {
	return checkEntries("tool", &e.ByName, func(name string, t plugin.Tool) error {
		switch {
		case !toolName.MatchString(name):
			return fmt.Errorf("its name does not match %s", toolName)
		case t.Execute == nil && !slices.ContainsFunc(own, named(name)):
			return errors.New("it has nothing to execute")
		case t.Execute != nil && name == "subagent":
			return errors.New("it cannot be replaced") // Its calls are repeated after a crash.
		case len(t.Input) > 0 && !isObject(t.Input), len(t.Output) > 0 && !isObject(t.Output):
			return errors.New("a schema is not a JSON object")
		}
		return nil
	})
}

func (l *Location) adoptTools(e *plugin.Tools, own []tool.Tool) (tools []tool.Tool) {
	known := make([]string, len(own))
	for i, t := range own {
		known[i] = t.Name
	}
	for _, name := range inOrder(e.ByName, known) {
		t := e.ByName[name]
		adopted := tool.Tool{Name: name, Action: cmp.Or(t.Permission, name)}
		if t.Execute == nil {
			adopted = own[slices.Index(known, name)]
		} else {
			adopted.Plan = l.planner(name, adopted.Action, t)
		}
		adopted.Description = t.Description
		adopted.Parameters = t.Input
		tools = append(tools, adopted)
	}
	return tools
}

func (l *Location) planner(name, action string, t plugin.Tool) func(*tool.Env, json.RawMessage) (*tool.Plan, error) {
	inputSchema, _ := compileSchema(t.Input) // Both have been checked.
	outputSchema, _ := compileSchema(t.Output)
	checker := tool.NewChecker(name, t.Input, inputSchema.resolved)
	return func(env *tool.Env, input json.RawMessage) (*tool.Plan, error) {
		if err := checker.Check(input); err != nil {
			return nil, err
		}
		call := plugin.ToolCall{
			Call:  plugin.Call{SessionID: env.Session, Agent: env.Agent, MessageID: env.Message, ID: env.Call},
			Input: input,
		}
		call.Progress = func(metadata json.RawMessage) {
			if isObject(metadata) && len(metadata) <= maxEventBytes {
				l.announce(Progress{call.Call, metadata})
			}
		}
		run := func(ctx context.Context) (session.Result, error) {
			var result plugin.ToolResult
			err := l.call(func() (err error) {
				result, err = t.Execute(ctx, call)
				return err
			})
			switch {
			case errors.Is(err, plugin.ErrInDoubt), errors.Is(err, errPanic):
				return ResultOf(result), &session.Failure{Type: session.FailureUnknown, Message: err.Error()}
			case err != nil && ctx.Err() != nil:
				return ResultOf(result), ctx.Err()
			case err != nil:
				return FailureOf(err)
			}
			if err := outputSchema.check(result.Output); err != nil {
				return FailureOf(fmt.Errorf("the tool ran, but its output does not fit its schema: %w", err))
			}
			return ResultOf(result), nil
		}
		return &tool.Plan{Access: []permission.Access{permission.WholeTool(action)}, Run: run}, nil
	}
}

// ResultOf returns a plugin's result as the host stores it.
func ResultOf(r plugin.ToolResult) session.Result {
	result := session.Result{Metadata: r.Metadata}
	for _, part := range r.Content {
		if part.Type == "text" {
			result.Output = append(result.Output, part.Text)
		} else {
			result.Files = append(result.Files, session.File{Name: part.Filename, MIME: part.MediaType, Data: part.Data})
		}
	}
	if len(r.Content) == 0 && len(r.Output) > 0 {
		result.Output = []string{Text(r.Output)}
	}
	return result
}

// FailureOf returns a plugin's error as the failure of a tool call.
func FailureOf(err error) (session.Result, error) {
	var result session.Result
	if detailed, ok := errors.AsType[*plugin.Error](err); ok {
		result.Metadata = detailed.Metadata
	}
	return result, &session.Failure{Type: session.FailureTool, Message: err.Error()}
}

// Text returns a JSON string's text, and any other value as it is written.
func Text(value json.RawMessage) string {
	var text string
	if err := json.Unmarshal(value, &text); err != nil {
		return string(value)
	}
	return text
}
