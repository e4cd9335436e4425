// Package hooks shows prompts and model calls to plugins, and takes their changes back.
//
// It guarantees that a plugin gets copies, so it cannot change what is stored, and that
// the history is well formed whatever plugins have done to it.
package hooks

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

// ContextOf returns a model call as plugins see it. It shares no memory with its arguments.
func ContextOf(header plugin.Request, prompt *model.Prompt, messages []session.Message) plugin.SessionContext {
	e := plugin.SessionContext{
		Request:  header,
		System:   TextParts(prompt.System),
		Messages: []plugin.Message{},
		Options:  map[string]json.RawMessage{},
		Tools:    map[string]plugin.ToolSchema{},
	}
	for _, t := range prompt.Tools {
		e.Tools[t.Name] = plugin.ToolSchema{Description: t.Description, Input: bytes.Clone(t.Parameters)}
	}
	for _, m := range messages {
		if m.Kind == session.AssistantMessage {
			e.Messages = append(e.Messages, assistantMessages(m)...)
		} else {
			e.Messages = append(e.Messages, userMessage(m))
		}
	}
	return e
}

// TextParts returns one part for each text.
func TextParts(texts ...string) []plugin.Part {
	parts := make([]plugin.Part, len(texts))
	for i, text := range texts {
		parts[i] = plugin.Part{Type: "text", Text: text}
	}
	return parts
}

// ResultParts returns the text and the files of a tool's result.
func ResultParts(r session.Result) []plugin.Part {
	return append(TextParts(r.Output...), mediaParts(r.Files)...)
}

func mediaParts(files []session.File) []plugin.Part {
	var parts []plugin.Part
	for _, f := range files {
		parts = append(parts, plugin.Part{
			Type:      "media",
			MediaType: f.MIME,
			Filename:  cmp.Or(f.Name, f.URI),
			Data:      bytes.Clone(f.Data),
		})
	}
	return parts
}

func userMessage(m session.Message) plugin.Message {
	content := append(TextParts(m.Input.Text), mediaParts(m.Input.Files)...)
	return plugin.Message{ID: m.ID, Role: "user", Content: content, Metadata: bytes.Clone(m.Input.Metadata)}
}

// assistantMessages returns a step's message, followed by one with its tool results if it has any.
func assistantMessages(m session.Message) []plugin.Message {
	step := plugin.Message{ID: m.ID, Role: "assistant", Content: []plugin.Part{}, Metadata: bytes.Clone(m.Input.Metadata)}
	var results []plugin.Part
	for _, p := range m.Parts {
		if p.Kind != session.ToolPart {
			step.Content = append(step.Content, plugin.Part{Type: string(p.Kind), Text: p.Text})
			continue
		}
		input, _ := p.Call.Input()
		step.Content = append(step.Content, plugin.Part{Type: "tool-call", ID: p.Call.ID, Name: p.Call.Tool, Input: input})
		result := &plugin.PartResult{Type: "text", Value: history.ResultText(p.Result)}
		if p.Result == nil || p.Result.Failure != nil {
			result.Type = "error"
		}
		results = append(results, plugin.Part{Type: "tool-result", ID: p.Call.ID, Name: p.Call.Tool, Result: result})
	}
	if results == nil {
		return []plugin.Message{step}
	}
	return []plugin.Message{step, {Role: "tool", Content: results}}
}

// PromptFrom returns the prompt that plugins have made of the original. Its tools keep
// their order, and new ones follow by name.
func PromptFrom(e *plugin.SessionContext, original *model.Prompt) *model.Prompt {
	p := &model.Prompt{
		System:  joinText(e.System),
		NoCalls: original.NoCalls,
		Headers: original.Headers,
		Body:    original.Body,
	}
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

// MessagesFrom returns the messages that plugins have made of the original ones. A result
// without its call is dropped here. A call without its result gets one when it is encoded.
func MessagesFrom(changed []plugin.Message, original []session.Message) []session.Message {
	byID := make(map[string]session.Message, len(original))
	for _, m := range original {
		byID[m.ID] = m
	}
	var messages []session.Message
	var lastStep, lastOriginal []session.Part // the parts of the latest assistant message
	for _, m := range changed {
		switch m.Role {
		case "assistant":
			step := stepFrom(m, byID[m.ID])
			lastStep = step.Parts
			lastOriginal = byID[m.ID].Parts
			messages = append(messages, step)
		case "tool":
			setResults(lastStep, m.Content)
			restoreFiles(lastStep, lastOriginal)
		default:
			messages = append(messages, noteFrom(m))
		}
	}
	return messages
}

func noteFrom(m plugin.Message) session.Message {
	note := history.Note(joinText(m.Content))
	for _, p := range m.Content {
		if p.Type == "media" {
			note.Input.Files = append(note.Input.Files, session.File{Name: p.Filename, MIME: p.MediaType, Data: p.Data})
		}
	}
	return note
}

// stepFrom keeps the provider's signatures on the parts that plugins have left unchanged.
func stepFrom(m plugin.Message, original session.Message) session.Message {
	step := session.Message{Kind: session.AssistantMessage, Model: original.Model}
	unmatched := original.Parts
	for _, p := range m.Content {
		part := session.Part{Kind: session.PartKind(p.Type), Text: p.Text}
		if p.Type == "tool-call" {
			call := session.Call{ID: p.ID, Tool: p.Name, Arguments: string(p.Input)}
			part = session.Part{Kind: session.ToolPart, Call: call}
		}
		same := func(o session.Part) bool {
			return o.Kind == part.Kind && o.Text == part.Text && o.Call.ID == part.Call.ID
		}
		if i := slices.IndexFunc(unmatched, same); i >= 0 {
			part.Field = unmatched[i].Field
			part.Native = unmatched[i].Native
			part.Call.Native = unmatched[i].Call.Native
			unmatched = unmatched[i+1:]
		}
		step.Parts = append(step.Parts, part)
	}
	return step
}

// setResults gives each result to the tool call among parts that has its id.
func setResults(parts []session.Part, results []plugin.Part) {
	for _, r := range results {
		i := slices.IndexFunc(parts, func(p session.Part) bool { return p.Kind == session.ToolPart && p.Call.ID == r.ID })
		if i < 0 || r.Result == nil {
			continue
		}
		value, _ := json.Marshal(r.Result.Value) // A value that has no JSON form becomes an empty result.
		text := plugins.Text(value)
		if r.Result.Type == "error" {
			parts[i].Result = &session.Result{Failure: &session.Failure{Type: session.FailureTool, Message: text}}
		} else {
			parts[i].Result = &session.Result{Output: []string{text}}
		}
	}
}

// restoreFiles gives results their files back, which plugins are not shown. A result whose
// text a plugin has cut or replaced goes without them.
func restoreFiles(parts, original []session.Part) {
	for _, was := range original {
		if was.Result == nil || len(was.Result.Files) == 0 {
			continue
		}
		for _, p := range parts {
			sameCall := p.Result != nil && p.Call.ID == was.Call.ID
			if sameCall && strings.Contains(history.ResultText(p.Result), history.ResultText(was.Result)) {
				p.Result.Files = was.Result.Files
			}
		}
	}
}
