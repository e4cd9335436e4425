package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// maxCallBytes is how much of one tool call's arguments or result is summarised.
const maxCallBytes = 2 << 10

// Entries are the context written out as text, for the model that summarises it.
type Entries []entry

// entry is one message, or the previous summary.
type entry struct {
	id     string // empty for the summary
	prompt bool   // a model has to answer it
	size   int    // its bytes in a step's model call, where nothing is cut
	text   string
}

// Entries returns the previous summary and the messages after it. A prompt that is
// stored in blobs is cut to about limit bytes.
func (r Reader) Entries(ctx context.Context, limit int) (Entries, error) {
	summary, from, err := r.Source.ContextStart(r.State)
	if err != nil {
		return nil, err
	}
	var entries Entries
	if summary != "" {
		entries = append(entries, entry{text: "[Summary of what came before]\n" + summary})
	}
	var loadErr error
	err = r.Source.RecentTranscript(r.State, nil, from, func(m session.Message) bool {
		if shown, ok := forModel(m); ok {
			shown.Input.Text, loadErr = r.clippedText(ctx, shown.Input.Text, limit)
			entries = append(entries, entryOf(m.ID, shown))
		}
		return loadErr == nil
	})
	if err != nil {
		return nil, err
	}
	return entries, loadErr
}

func entryOf(id string, m session.Message) entry {
	if m.Kind != session.AssistantMessage {
		e := entry{id: id, prompt: true, size: len(m.Input.Text), text: "[User]\n" + m.Input.Text}
		for _, f := range m.Input.Files {
			e.size += int(f.Size())
			e.text += fmt.Sprintf("\n[Attached: %s]", cmp.Or(f.Name, f.URI, f.MIME))
		}
		return e
	}
	e := entry{id: id, text: "[Assistant]\n" + TextOf(&m)}
	for _, p := range m.Parts {
		result := ResultText(p.Result)
		e.size += len(p.Text) + len(p.Call.Arguments) + len(result)
		if p.Kind == session.ToolPart {
			e.text += fmt.Sprintf("\n[Call] %s %s\n[Result] %s",
				p.Call.Tool, Clip(p.Call.Arguments, maxCallBytes), Clip(result, maxCallBytes))
		}
	}
	return e
}

// Text joins the entries.
func (entries Entries) Text() string {
	texts := make([]string, len(entries))
	for i, e := range entries {
		texts[i] = e.text
	}
	return strings.Join(texts, "\n\n")
}

// FirstKept returns the id of the first message that stays beside a new summary, or "".
// Prompts that the model has yet to answer always stay. If there are none, as much of the
// last turn stays as fits in budget bytes. There must be at least one entry.
func (entries Entries) FirstKept(budget int) string {
	id := ""
	if entries[len(entries)-1].prompt {
		for _, e := range slices.Backward(entries) {
			if e.id == "" || !e.prompt {
				break
			}
			id = e.id
		}
		return id
	}
	for _, e := range slices.Backward(entries) {
		budget -= e.size
		if e.id == "" || budget < 0 {
			break
		}
		id = e.id
		if e.prompt {
			break
		}
	}
	return id
}
