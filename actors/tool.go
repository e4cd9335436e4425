package actors

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool"
	"github.com/troupe/troupe/internal/tool/permission"
)

// Tool is a tool of the embedding program's own. [NewTool] makes one from a typed function.
// Permission rules know it by its Name, as the action.
type Tool struct {
	// Name has 1 to 64 letters, digits, "_" and "-".
	Name        string
	Description string
	// Parameters is the JSON Schema of the input. Empty means no parameters.
	Parameters json.RawMessage
	// Repeatable declares that the tool has no effects. Its calls then run side
	// by side, and again after a crash. Other calls never run twice.
	Repeatable bool
	// Run must return soon after ctx ends: a cancel waits for it. Its output, or
	// its error's text, goes to the model.
	Run func(ctx context.Context, call ToolCall) (string, error)
	// Resource says what a call acts on, such as "prod" for a tool that deploys. Permission
	// rules are matched against it, and an approval is saved for it alone. An error refuses
	// the call before anyone is asked, and goes to the model. Resource may be called several
	// times for one call, and must have no effects.
	//
	// If it is nil or returns "", the call may act on anything. A rule that names the tool,
	// and denies or asks for one resource, then holds for the call.
	Resource func(call ToolCall) (string, error)

	// err is why NewTool has failed. Open returns it.
	err error
}

// ToolCall is one call of a [Tool].
type ToolCall struct {
	Session   string
	ID        string
	Directory string
	// Input is a JSON object. Only a tool from [NewTool] checks it against the schema.
	Input json.RawMessage
}

// NewTool returns a tool whose input is the struct In.
//
// The schema comes from In's fields. A json tag names a field, which is required unless the
// tag has omitempty or omitzero, and a jsonschema tag describes it. Input that does not
// match the schema never reaches run: the model is told what is wrong, and can call again.
// [Open] fails if In has no schema, as with a channel, an embedded struct that has a json
// name, or the json option string.
//
// If In has the method
//
//	PermissionResource() string
//
// that gives the tool's Resource.
func NewTool[In any](name, description string, run func(context.Context, ToolCall, In) (string, error)) Tool {
	input, err := tool.InputOf[In](name)
	if err != nil || run == nil {
		return Tool{Name: name, err: err}
	}
	return Tool{
		Name:        name,
		Description: description,
		Parameters:  input.Schema,
		Run: func(ctx context.Context, call ToolCall) (string, error) {
			in, err := input.Decode(call.Input)
			if err != nil {
				return "", err
			}
			return run(ctx, call, in)
		},
		Resource: func(call ToolCall) (string, error) {
			in, err := input.Decode(call.Input)
			if err != nil {
				return "", err
			}
			if named, ok := any(&in).(interface{ PermissionResource() string }); ok {
				return named.PermissionResource(), nil
			}
			return "", nil
		},
	}
}

// convertTools checks the program's tools, and returns them in the form that runners call.
func convertTools(own []Tool) ([]tool.Tool, error) {
	var tools []tool.Tool
	for _, t := range own {
		if t.err != nil {
			return nil, fmt.Errorf("%w: the tool %s: %w", session.ErrInvalid, t.Name, t.err)
		}
		if len(t.Parameters) == 0 {
			t.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		if t.Run == nil || !op.IsObject(t.Parameters) {
			return nil, fmt.Errorf("%w: the tool %s needs Run, and a JSON object as Parameters", session.ErrInvalid, t.Name)
		}
		tools = append(tools, tool.Tool{
			Name:        t.Name,
			Description: t.Description,
			Parameters:  t.Parameters,
			Action:      t.Name,
			Repeatable:  t.Repeatable,
			Plan:        t.plan,
		})
	}
	return tools, nil
}

func (t Tool) plan(env *tool.Env, input json.RawMessage) (*tool.Plan, error) {
	call := ToolCall{Session: env.Session, ID: env.Call, Directory: env.Directory, Input: input}
	access, err := t.access(call)
	if err != nil {
		return nil, err
	}
	run := func(ctx context.Context) (session.Result, error) {
		output, err := t.Run(ctx, call)
		if output == "" && err != nil {
			return session.Result{}, err
		}
		return session.Result{Output: []string{output}}, err
	}
	return &tool.Plan{Access: []permission.Access{access}, Run: run}, nil
}

func (t Tool) access(call ToolCall) (permission.Access, error) {
	if t.Resource == nil {
		return permission.WholeTool(t.Name), nil
	}
	resource, err := t.Resource(call)
	if err != nil {
		return permission.Access{}, err
	}
	return permission.OneResource(t.Name, resource)
}
