package httpapi

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// The keys of a message's metadata that a transfer reads and writes.
const (
	keepKey        = "keepID"
	extraFieldsKey = "troupe.imported"
)

// extraFields holds the fields of an imported message that Troupe does not use. They are kept
// in the message's metadata, so that the next export has them.
type extraFields struct {
	Native protocol.Fields `json:"native,omitzero"`
	// Ran and Executed hold those fields of the tool calls, by call id.
	Ran      map[string]session.Millis `json:"ran,omitempty"`
	Executed []string                  `json:"executed,omitempty"`
	// Original is a skill or shell message, without its long text.
	Original *protocol.TransferMessage `json:"original,omitempty"`
}

// importedMessage converts a message that [checkMessage] has passed.
func importedMessage(in protocol.TransferMessage) (m session.Message, err error) {
	m = session.Message{
		ID:        in.ID,
		Kind:      in.Type,
		Created:   in.Time.Created,
		Streamed:  in.Time.Streamed,
		Completed: in.Time.Completed,
		Input:     importedInput(in),
		Agent:     in.Agent,
		Model:     refOf(in.Model),
		Finish:    in.Finish,
		RawFinish: in.RawFinish,
		Usage:     importedUsage(in.Tokens, in.Cost),
		Outcome:   in.Outcome,
		Failure:   in.Error.ToSession(),
	}
	extra := extraFields{Native: in.Native}
	metadata := in.Metadata
	delete(metadata, extraFieldsKey)
	switch in.Type {
	case session.AssistantMessage:
		importStep(&m, &extra, in)
	case session.CompactionMessage:
		m.Input.Text = orZero(in.Summary)
		m.Manual = in.Reason == "manual"
		if in.Status != protocol.CompactionRunning {
			m.Completed = max(m.Created, 1)
		}
		if m.Input.Text != "" {
			m.Keep = gjson.ParseBytes(metadata[keepKey]).Str
			delete(metadata, keepKey)
		}
	case "skill":
		m.Kind = session.SyntheticMessage
		m.Input.Description = "Skill: " + in.Name
		extra.Original = &protocol.TransferMessage{Message: protocol.Message{Type: in.Type}, Skill: in.Skill, Name: in.Name}
	case "shell":
		importShell(&m, &extra, in)
	case session.AgentMessage, session.ModelMessage, session.MoveMessage:
		err = importSwitch(&m, in)
	}
	if !reflect.ValueOf(extra).IsZero() {
		metadata = withField(metadata, extraFieldsKey, extra)
	}
	m.Input.Metadata = objectOf(metadata)
	return m, err
}

func importedInput(in protocol.TransferMessage) session.Input {
	input := session.Input{Text: orZero(in.Text), Description: in.Description}
	for _, f := range in.Files {
		input.Files = append(input.Files, session.File{
			URI:         f.Source.URI,
			Name:        f.Name,
			Description: f.Description,
			Mention:     f.Mention,
			MIME:        f.MIME,
			Data:        f.Data,
		})
	}
	for _, a := range in.Agents {
		input.Agents = append(input.Agents, session.Reference{ID: a.Name, Mention: a.Mention})
	}
	for _, s := range in.Skills {
		input.Skills = append(input.Skills, session.Reference{ID: s.ID, Name: s.Name, Text: s.Text, Mention: s.Mention})
	}
	return input
}

func importStep(m *session.Message, extra *extraFields, in protocol.TransferMessage) {
	if s := in.Snapshot; s != nil {
		m.Snapshot = &session.Snapshot{Start: s.Start, End: s.End, Files: s.Files}
	}
	for _, p := range in.Content {
		m.Parts = append(m.Parts, importedPart(p))
		if orZero(p.Executed) {
			extra.Executed = append(extra.Executed, p.ID)
		}
		if p.Time.Ran != 0 {
			if extra.Ran == nil {
				extra.Ran = map[string]session.Millis{}
			}
			extra.Ran[p.ID] = p.Time.Ran
		}
	}
}

// importedFile returns a file of a tool's result, with its content if the URI holds that.
func importedFile(c protocol.ToolContent) session.File {
	if encoded, ok := strings.CutPrefix(c.URI, dataPrefix(c.MIME)); ok {
		if data, err := base64.StdEncoding.DecodeString(encoded); err == nil && len(data) > 0 {
			return session.File{MIME: c.MIME, Name: c.Name, Data: data}
		}
	}
	return session.File{URI: c.URI, MIME: c.MIME, Name: c.Name}
}

func importedPart(in protocol.TransferPart) session.Part {
	p := session.Part{Kind: in.Type, Text: orZero(in.Text), Created: in.Time.Created, Completed: in.Time.Completed}
	if in.Type != session.ToolPart {
		if field := gjson.ParseBytes(in.Native["reasoningField"]).Str; field != "" && in.Type == session.ReasoningPart {
			p.Field = field
			delete(in.Native, "reasoningField")
		}
		if len(in.Native) > 0 {
			p.Native = objectOf(in.Native)
		}
		return p
	}
	state := in.State
	p.Call = session.Call{
		ID:        in.ID,
		Tool:      in.Name,
		Arguments: importedArguments(state.Input),
		Native:    string(objectOf(in.Native)),
	}
	if state.Status != protocol.ToolCompleted && state.Status != protocol.ToolError {
		return p // It has no result. The host settles it.
	}
	p.Result = &session.Result{Metadata: objectOf(state.Metadata), Failure: state.Error.ToSession()}
	for _, c := range state.Content {
		if c.Type == "text" {
			p.Result.Output = append(p.Result.Output, *c.Text)
		} else {
			p.Result.Files = append(p.Result.Files, importedFile(c))
		}
	}
	if in.Name == "subagent" {
		p.Child = gjson.ParseBytes(state.Metadata["sessionID"]).Str
	}
	return p
}

// importedArguments removes the export file's indentation, which would cost tokens in every model call.
func importedArguments(input json.RawMessage) string {
	if v := gjson.ParseBytes(input); v.Type == gjson.String {
		return v.Str
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, input) // It has been decoded once.
	return compact.String()
}

// importShell turns a user's shell command into the step that Troupe would have recorded for it.
func importShell(m *session.Message, extra *extraFields, in protocol.TransferMessage) {
	original := protocol.TransferMessage{
		Message: protocol.Message{Type: in.Type, Status: in.Status},
		ShellID: in.ShellID,
		Command: in.Command,
		Exit:    in.Exit,
	}
	result := &session.Result{}
	if in.Output != nil {
		result.Output = []string{in.Output.Output}
		original.Output = &protocol.TransferOutput{
			Cursor:    in.Output.Cursor,
			Size:      in.Output.Size,
			Truncated: in.Output.Truncated,
		}
	}
	if exit, ok := in.Exit.(float64); ok {
		result.Metadata = objectOf(withField(nil, "exit", exit))
	}
	if in.Status == "running" {
		original.Status = "killed"
	}
	if original.Status != "exited" {
		result.Failure = &session.Failure{
			Type:    session.FailureAborted,
			Message: "The command did not finish: " + original.Status + ".",
		}
	}
	m.Kind = session.AssistantMessage
	m.Manual = true
	m.Finish = session.FinishStop
	m.Completed = max(m.Completed, m.Created, 1)
	call := session.Call{ID: in.ShellID, Tool: "shell", Arguments: string(objectOf(withField(nil, "command", in.Command)))}
	m.Parts = []session.Part{{
		Kind:      session.ToolPart,
		Call:      call,
		Result:    result,
		Created:   m.Created,
		Completed: m.Completed,
	}}
	extra.Original = &original
}

func importSwitch(m *session.Message, in protocol.TransferMessage) (err error) {
	if m.Kind == session.MoveMessage {
		m.Input.Move = importedPlace(in.Place)
	}
	if gjson.ParseBytes(in.Previous).Type == gjson.Null {
		return nil
	}
	m.Previous = &session.Selection{}
	switch m.Kind {
	case session.AgentMessage:
		m.Previous.Agent, err = recode[string](in.Previous)
	case session.ModelMessage:
		var model protocol.Model
		model, err = recode[protocol.Model](in.Previous)
		m.Previous.Model = refOf(model)
	default:
		var place protocol.Place
		place, err = recode[protocol.Place](in.Previous)
		m.Previous.Location = importedPlace(place)
	}
	if err != nil {
		return fmt.Errorf(`"previous" does not suit the type %s`, in.Type)
	}
	return nil
}

func importedPlace(p protocol.Place) *session.Location {
	return &session.Location{Directory: p.Location.Directory, Project: p.ProjectID, Subpath: p.Subpath}
}

func importedUsage(tokens *protocol.Tokens, cost *float64) session.Usage {
	t := orZero(tokens)
	return session.Usage{
		Input:      t.Input,
		Output:     t.Output,
		Reasoning:  t.Reasoning,
		CacheRead:  t.Cache.Read,
		CacheWrite: t.Cache.Write,
		Cost:       orZero(cost),
	}
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// recode gives a value another type with the same JSON.
func recode[T any](from any) (to T, err error) {
	text, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(text, &to)
	}
	return to, err
}

func objectOf(f protocol.Fields) json.RawMessage {
	if f == nil {
		return nil
	}
	return appendJSON(nil, f)
}

func withField(f protocol.Fields, key string, value any) protocol.Fields {
	if f == nil {
		f = protocol.Fields{}
	}
	f[key] = appendJSON(nil, value)
	return f
}
