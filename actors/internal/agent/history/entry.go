package history

import (
	"context"
	"errors"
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
	id       string // empty for the summary, and for the prompts that it has carried over
	seq      uint64
	fromUser bool
	input    bool // it is a prompt or other input, which a model has to answer
	cut      bool // it is the note that asks for the rest of a cut answer
	size     int  // its bytes in a step's model call, where nothing is cut
	text     string
}

// Entries returns the previous summary and the messages after it, and what that summary's
// compaction has carried over. A prompt that is stored in blobs is cut to about limit bytes.
func (r Reader) Entries(ctx context.Context, limit int) (Entries, session.Carry, error) {
	start, err := r.start()
	if err != nil {
		return nil, start.carry, err
	}
	prompts, _, err := r.fit(start.prompts, start.carry)
	if err != nil {
		return nil, start.carry, err
	}
	var entries Entries
	if start.summary != "" {
		entries = append(entries, entry{size: len(start.summary), text: "[Summary of what came before]\n" + start.summary})
	}
	for _, m := range prompts {
		entries = append(entries, entryOf(m))
	}
	var loadErr error
	err = r.Source.RecentTranscript(r.State, nil, start.from, func(m session.Message) bool {
		shown, ok := forModel(m)
		if !ok {
			return true
		}
		shown.Input.Text, loadErr = r.clippedText(ctx, shown.Input.Text, limit)
		e := entryOf(shown)
		e.id = m.ID
		e.seq = m.Seq
		e.fromUser = m.Kind == session.UserMessage
		if cause := session.CauseOf(m.Input.Metadata); cause != "" && !e.fromUser {
			e.input = false // The host's note means nothing without the steps before it.
			e.cut = cause == session.CauseCut
		}
		entries = append(entries, e)
		return loadErr == nil
	})
	return entries, start.carry, errors.Join(err, loadErr)
}

func entryOf(m session.Message) entry {
	if m.Kind != session.AssistantMessage {
		e := entry{input: true, size: len(m.Input.Text), text: "[User]\n" + m.Input.Text}
		e.attach(m.Input.Files)
		return e
	}
	e := entry{text: "[Assistant]\n" + TextOf(&m)}
	for _, p := range m.Parts {
		result := ResultText(p.Result)
		e.size += len(p.Text) + len(p.Call.Arguments) + len(result)
		if p.Kind == session.ToolPart {
			e.text += fmt.Sprintf("\n[Call] %s %s\n[Result] %s",
				p.Call.Tool, Clip(p.Call.Arguments, maxCallBytes), Clip(result, maxCallBytes))
		}
		if p.Result != nil {
			e.attach(p.Result.Files)
		}
	}
	return e
}

func (e *entry) attach(files []session.File) {
	for _, f := range files {
		e.size += weightOf(f)
		e.text += fmt.Sprintf("\n[Attached: %s]", nameOf(f))
	}
}

// Text joins the entries.
func (entries Entries) Text() string {
	texts := make([]string, len(entries))
	for i, e := range entries {
		texts[i] = e.text
	}
	return strings.Join(texts, "\n\n")
}

// Size returns about how many bytes the entries take in a step's model call.
func (entries Entries) Size() (size int) {
	for _, e := range entries {
		size += e.size
	}
	return size
}

// Prompts counts the user's prompts, except for those that were carried over.
func (entries Entries) Prompts() (count int) {
	for _, e := range entries {
		if e.fromUser {
			count++
		}
	}
	return count
}

// FirstID returns the id of the first entry's message, or "".
func (entries Entries) FirstID() string {
	if len(entries) == 0 {
		return ""
	}
	return entries[0].id
}

// EndsInCut reports whether the model is about to go on with an answer that was cut off.
func (entries Entries) EndsInCut() bool { return entries[len(entries)-1].cut }

// Kept returns the last entries, which stay beside a new summary. Input that the model is
// about to answer always stays. If there is none, as much of the last turn stays as fits in
// budget bytes. There must be at least one entry.
func (entries Entries) Kept(budget int, stepFollows bool) Entries {
	if stepFollows && entries[len(entries)-1].input {
		return entries.lastInputs()
	}
	return entries.lastTurn(budget)
}

// lastInputs returns the inputs at the end.
func (entries Entries) lastInputs() Entries {
	for i, e := range slices.Backward(entries) {
		if e.id == "" || !e.input {
			return entries[i+1:]
		}
	}
	return entries
}

// lastTurn returns the entries from the last input on, or the last of those that fit in budget bytes.
func (entries Entries) lastTurn(budget int) Entries {
	for i, e := range slices.Backward(entries) {
		budget -= e.size
		if e.id == "" || budget < 0 {
			return entries[i+1:]
		}
		if e.input {
			return entries[i:]
		}
	}
	return entries
}
