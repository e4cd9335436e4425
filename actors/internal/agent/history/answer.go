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
	var answer string
	page := store.Page{From: from, Before: r.State.Next, Newest: true, Limit: 1, Kind: session.AssistantMessage}
	for {
		last, err := r.Source.Messages(r.State, page)
		if len(last) == 0 {
			return answer, err
		}
		m := &last[0]
		page.Before = m.Seq
		text := TextOf(m)
		switch {
		case m.Discarded:
		case isCutAnswer(m):
			answer = text + answer
		case answer == "" && strings.TrimSpace(text) != "":
			answer = text
		case answer != "" && (hasCalls(m) || strings.TrimSpace(text) != ""):
			return answer, nil
		}
	}
}

func isCutAnswer(m *session.Message) bool { return m.Finish == session.FinishLength && !hasCalls(m) }

func hasCalls(m *session.Message) bool {
	return slices.ContainsFunc(m.Parts, func(p session.Part) bool { return p.Kind == session.ToolPart })
}
