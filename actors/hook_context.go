package actors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

// contextOf returns a request as hooks see it. It shares nothing with its sources.
func contextOf(header plugin.Request, prompt *model.Prompt, messages []session.Message) plugin.SessionContext {
	e := plugin.SessionContext{
		Request: header, System: textParts(prompt.System), Messages: []plugin.Message{},
		Options: map[string]json.RawMessage{}, Tools: map[string]plugin.ToolSchema{},
	}
	for _, t := range prompt.Tools {
		e.Tools[t.Name] = plugin.ToolSchema{Description: t.Description, Input: bytes.Clone(t.Parameters)}
	}
	for _, m := range messages {
		e.Messages = append(e.Messages, showMessage(m)...)
	}
	return e
}

func textParts(texts ...string) []plugin.Part {
	parts := make([]plugin.Part, len(texts))
	for i, text := range texts {
		parts[i] = plugin.Part{Type: "text", Text: text}
	}
	return parts
}

func showMessage(m session.Message) []plugin.Message {
	shown := plugin.Message{ID: m.ID, Role: "user", Content: textParts(), Metadata: bytes.Clone(m.Input.Metadata)}
	if m.Kind != session.AssistantMessage {
		shown.Content = textParts(m.Input.Text)
		for _, f := range m.Input.Files {
			shown.Content = append(shown.Content, plugin.Part{Type: "media", MediaType: f.MIME, Filename: cmp.Or(f.Name, f.URI), Data: bytes.Clone(f.Data)})
		}
		return []plugin.Message{shown}
	}
	shown.Role = "assistant"
	results := plugin.Message{Role: "tool"}
	for _, p := range m.Parts {
		if p.Kind != session.ToolPart {
			shown.Content = append(shown.Content, plugin.Part{Type: string(p.Kind), Text: p.Text})
			continue
		}
		input, _ := p.Call.Input()
		shown.Content = append(shown.Content, plugin.Part{Type: "tool-call", ID: p.Call.ID, Name: p.Call.Tool, Input: input})
		result := &plugin.PartResult{Type: "text", Value: resultText(p.Result)}
		if p.Result == nil || p.Result.Failure != nil {
			result.Type = "error"
		}
		results.Content = append(results.Content, plugin.Part{Type: "tool-result", ID: p.Call.ID, Name: p.Call.Tool, Result: result})
	}
	if results.Content == nil {
		return []plugin.Message{shown}
	}
	return []plugin.Message{shown, results}
}

// promptFrom returns the prompt that the hooks have made of the original one.
func promptFrom(e *plugin.SessionContext, original *model.Prompt) *model.Prompt {
	p := &model.Prompt{System: joinText(e.System), NoCalls: original.NoCalls, Headers: original.Headers, Body: original.Body}
	var names []string
	for _, t := range original.Tools {
		names = append(names, t.Name)
	}
	left := maps.Clone(e.Tools)
	for _, name := range slices.Concat(names, slices.Sorted(maps.Keys(left))) {
		if t, ok := left[name]; ok {
			p.Tools = append(p.Tools, model.Tool{Name: name, Description: t.Description, Parameters: t.Input})
			delete(left, name)
		}
	}
	return p
}

func joinText(parts []plugin.Part) string {
	var texts []string
	for _, p := range parts {
		if p.Type == "text" {
			texts = append(texts, p.Text)
		}
	}
	return strings.Join(texts, "\n\n")
}

// messagesFrom returns the messages that the hooks have made of the original ones.
// A result without its call is dropped, and a call without its result is repaired
// later, so the history is well formed whatever they did.
func messagesFrom(hooked []plugin.Message, original []session.Message) (messages []session.Message) {
	byID := make(map[string]session.Message, len(original))
	for _, m := range original {
		byID[m.ID] = m
	}
	step := -1 // the latest assistant message
	for _, m := range hooked {
		switch m.Role {
		case "assistant":
			step, messages = len(messages), append(messages, stepFrom(m, byID[m.ID]))
		case "tool":
			if step >= 0 {
				answer(messages[step].Parts, m.Content)
			}
		default:
			said := note(joinText(m.Content))
			for _, p := range m.Content {
				if p.Type == "media" {
					said.Input.Files = append(said.Input.Files, session.File{Name: p.Filename, MIME: p.MediaType, Data: p.Data})
				}
			}
			messages = append(messages, said)
		}
	}
	return messages
}

// stepFrom keeps the provider's signatures on the parts that the hooks have kept.
func stepFrom(m plugin.Message, original session.Message) session.Message {
	step, unused := session.Message{Kind: session.AssistantMessage, Model: original.Model}, original.Parts
	for _, p := range m.Content {
		part := session.Part{Kind: session.PartKind(p.Type), Text: p.Text}
		if p.Type == "tool-call" {
			part = session.Part{Kind: session.ToolPart, Call: session.Call{ID: p.ID, Tool: p.Name, Arguments: string(p.Input)}}
		}
		same := func(o session.Part) bool {
			return o.Kind == part.Kind && o.Text == part.Text && o.Call.ID == part.Call.ID
		}
		if i := slices.IndexFunc(unused, same); i >= 0 {
			part.Field, part.Native, part.Call.Native = unused[i].Field, unused[i].Native, unused[i].Call.Native
			unused = unused[i+1:]
		}
		step.Parts = append(step.Parts, part)
	}
	return step
}

func answer(calls []session.Part, results []plugin.Part) {
	for _, r := range results {
		i := slices.IndexFunc(calls, func(p session.Part) bool { return p.Kind == session.ToolPart && p.Call.ID == r.ID })
		if i < 0 || r.Result == nil {
			continue
		}
		value, _ := json.Marshal(r.Result.Value) // What has no JSON becomes an empty result.
		calls[i].Result = &session.Result{Output: []string{plugins.Text(value)}}
		if r.Result.Type == "error" {
			calls[i].Result = &session.Result{Failure: &session.Failure{Type: session.FailureTool, Message: plugins.Text(value)}}
		}
	}
}
