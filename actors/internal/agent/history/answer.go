package history

import (
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// Answer returns the last thing that the model has said since the event at from, or "".
// An answer that the output limit has cut into several steps is joined again.
func (r Reader) Answer(from uint64) (string, error) {
	var answer string // It grows at its front, since the steps are read from the last one back.
	page := store.Page{From: from, Before: r.State.Next, Newest: true, Limit: 1, Kind: session.AssistantMessage}
	for {
		last, err := r.Source.Messages(r.State, page)
		if len(last) == 0 {
			return answer, err
		}
		m := &last[0]
		page.Before = m.Seq
		text := TextOf(m)
		hasText := strings.TrimSpace(text) != ""
		switch {
		case m.Discarded:
		case isCutAnswer(m):
			answer = text + answer
		case answer == "" && hasText:
			answer = text
		case answer != "" && (hasText || hasCalls(m)):
			return answer, nil // This step was whole, so the answer began after it.
		}
	}
}

func isCutAnswer(m *session.Message) bool { return m.Finish == session.FinishLength && !hasCalls(m) }

func hasCalls(m *session.Message) bool {
	return slices.ContainsFunc(m.Parts, func(p session.Part) bool { return p.Kind == session.ToolPart })
}
