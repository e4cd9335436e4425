package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

const (
	// bytesPerToken errs low, so that a budget in bytes fits its tokens.
	bytesPerToken = 3
	// assumedTokens is the window of a model whose limit is not known.
	assumedTokens     = 128_000
	defaultKeepTokens = 16_000
	// digestBytes is how much of one call's arguments or result is summarised.
	digestBytes = 2 << 10
	// maxShrinks bounds how often a transcript is halved to fit the model.
	maxShrinks = 4
)

// entry is one message of the context, written out for the summariser.
type entry struct {
	id     string
	prompt bool // a model has to answer it
	size   int  // in a request, where nothing is cut
	text   string
}

func (c *coordinator) summarise(e lifecycle.Summarise) {
	s := c.scene()
	c.spawn(&runner{kind: streaming}, func(ctx context.Context) any {
		done, err := s.summarise(ctx, e)
		if err != nil {
			report := s.reportFailure(ctx, plugin.Request{Agent: compactionRequest, Model: plugins.ModelOf(e.Model), Kind: compactionRequest}, e.Ticket, nil, err)
			if failed, ok := report.(lifecycle.StreamFailed); ok {
				failed.Usage = done.Usage
				return failed
			}
			return report
		}
		return done
	})
}

// summarise sends the context as text, and not as a conversation: text can be cut
// to fit when it is the conversation's size that the provider has refused.
func (s scene) summarise(ctx context.Context, e lifecycle.Summarise) (done lifecycle.Summarised, err error) {
	writer, err := s.aside(ctx, compactionRequest, e.Model)
	if err != nil {
		return done, err
	}
	window := cmp.Or(s.host.usableTokens(writer.endpoint), assumedTokens) * bytesPerToken
	entries, err := s.entries(ctx, window)
	if err != nil {
		return done, failing(session.FailureStorage, err)
	}
	if len(entries) == 0 {
		return done, &session.Failure{Type: session.FailureCompaction, Message: "There is nothing to compact."}
	}
	keepBytes := min(cmp.Or(s.host.config.Compaction.KeepTokens, defaultKeepTokens)*bytesPerToken, window/4)
	if e.Hard {
		keepBytes = 0
	}
	done.Ticket, done.Keep = e.Ticket, firstKept(entries, keepBytes)

	texts := make([]string, len(entries))
	for i, entry := range entries {
		texts[i] = entry.text
	}
	transcript := clip(strings.Join(texts, "\n\n"), window)
	show := s.summaryPublisher(e.Message)
	for shrinks := 0; ; shrinks++ {
		question := "<transcript>\n" + transcript + "\n</transcript>\n\nWrite the summary of this conversation."
		done.Summary, done.Usage, err = writer.ask(ctx, question, show)
		if failed, _ := errors.AsType[*model.Error](err); failed == nil || failed.Failure.Type != session.FailureOverflow || shrinks == maxShrinks {
			break
		}
		transcript = clip(transcript, len(transcript)/2)
	}
	if err == nil && done.Summary == "" {
		err = &session.Failure{Type: session.FailureCompaction, Message: "The model gave an empty summary, so the context is unchanged."}
	}
	return done, err
}

// summaryPublisher returns a function that publishes a summary's pieces as deltas.
func (s scene) summaryPublisher(message string) func(text string) {
	offset := 0
	return func(text string) {
		s.host.publishDeltas([]session.Event{{
			Session: s.owner.Session, Directory: s.state.Info.Directory, Seq: s.state.Next - 1, Time: s.host.now(),
			Data: session.Delta{PartRef: summaryPart(message), Text: text, Offset: offset},
		}})
		offset += len(text)
	}
}

func summaryPart(message string) session.PartRef {
	return session.PartRef{Message: message, Kind: session.SummaryPart}
}

// entries returns the context: the previous summary, and what has followed it. Of
// a very long prompt it keeps no more than the window.
func (s scene) entries(ctx context.Context, window int) ([]entry, error) {
	summary, from, err := s.host.store.ContextStart(s.state)
	if err != nil {
		return nil, err
	}
	var entries []entry
	if summary != "" {
		entries = append(entries, entry{text: "[Summary of what came before]\n" + summary})
	}
	var failed error
	err = s.host.store.Transcript(s.state, from, func(m session.Message) bool {
		if seen, ok := forModel(m); ok {
			seen.Input.Text, failed = s.host.clippedText(ctx, seen.Input.Text, window)
			entries = append(entries, entryOf(m.ID, seen))
		}
		return failed == nil
	})
	return entries, cmp.Or(err, failed)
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
	e := entry{id: id, text: "[Assistant]\n" + textOf(&m)}
	for _, p := range m.Parts {
		result := resultText(p.Result)
		e.size += len(p.Text) + len(p.Call.Arguments) + len(result)
		if p.Kind == session.ToolPart {
			e.text += fmt.Sprintf("\n[Call] %s %s\n[Result] %s", p.Call.Tool, clip(p.Call.Arguments, digestBytes), clip(result, digestBytes))
		}
	}
	return e
}

// firstKept returns the first message that stays beside the summary, or "". The
// prompts that the model has yet to answer always stay. Failing those, it is as
// much of the last turn as fits the budget.
func firstKept(entries []entry, budget int) (id string) {
	unanswered := entries[len(entries)-1].prompt
	for _, e := range slices.Backward(entries) {
		budget -= e.size
		if e.id == "" || unanswered && !e.prompt || !unanswered && budget < 0 {
			break
		}
		if id = e.id; e.prompt && !unanswered {
			break
		}
	}
	return id
}
