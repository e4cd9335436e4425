package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	historyPage = 50
	// wakeTime is what a session gets to start an execution that it owes.
	wakeTime = time.Second
)

// rootHistory makes the facts of a turn from OpenCode's messages, since its log is empty.
func (c *Client) rootHistory(ctx context.Context, at place, s *snapshot) error {
	// A session may rest only because its execution is about to start. So one that
	// rests with no end in its history is looked at twice.
	for _, pause := range []time.Duration{0, wakeTime} {
		if !sleep(ctx, pause) {
			return context.Cause(ctx)
		}
		busy, err := active(ctx, c.reread)
		if err != nil {
			return err
		}
		waiting := false
		if !at.delivered && at.prompt != "" {
			if waiting, err = pending(ctx, c.reread, at.root, at.prompt); err != nil {
				return err
			}
		}
		var messages []entry
		if !waiting {
			if messages, err = c.turnHistory(ctx, at); err != nil {
				return err
			}
		}
		if s.facts[at.root] = factsOf(at.root, messages); len(messages) > 0 {
			s.prompt = messages[0].ID
		}
		ended := slices.ContainsFunc(messages, func(m entry) bool { return m.Type == session.IdleMessage })
		if ended || slices.Contains(busy, at.root) || waiting && at.admitOnly {
			return nil
		}
	}
	if s.verdict = ErrInterrupted; s.prompt == "" && !at.delivered {
		s.verdict = errParked
	}
	return nil
}

// turnHistory returns the messages from the turn's prompt on. Without it there are none.
func (c *Client) turnHistory(ctx context.Context, at place) ([]entry, error) {
	first := func(m entry) bool { return m.ID == at.prompt }
	oldest := first
	if at.prompt == "" {
		oldest = func(m entry) bool { return m.ID == at.predecessor }
		first = func(m entry) bool { return m.Type == session.UserMessage && !oldest(m) }
	}
	messages, err := c.history(ctx, at.root, oldest)
	if i := slices.IndexFunc(messages, first); i >= 0 {
		return messages[i:], nil
	}
	return nil, err
}

func (c *Client) subagentHistory(ctx context.Context, at place, id string) ([]fact, error) {
	earlier := func(m entry) bool { return m.Time.Created < at.since }
	messages, err := c.history(ctx, id, earlier)
	return factsOf(id, slices.DeleteFunc(messages, earlier)), err
}

// entry is as much of a message as could be read.
type entry struct {
	protocol.Message
	flaw error
}

// history returns a session's messages, from the latest for which oldest holds.
func (c *Client) history(ctx context.Context, id string, oldest func(entry) bool) (messages []entry, _ error) {
	for text, err := range paged[json.RawMessage](ctx, c.reread, sessionPath(id)+"/message", url.Values{}, historyPage) {
		if err != nil {
			return nil, err
		}
		if len(messages) == maxBacklog {
			return nil, errBacklog
		}
		var m entry
		m.flaw = json.Unmarshal(text, &m.Message)
		if messages = append(messages, m); oldest(m) {
			break
		}
	}
	slices.Reverse(messages)
	return messages, nil
}

// factsOf returns the events that would have led to some messages, under the same identities.
func factsOf(id string, messages []entry) (facts []fact) {
	for _, m := range messages {
		add := func(kind string, data any) {
			facts = append(facts, fact{kind: kind, session: id, message: m.ID, at: m.Time.Created, replayed: true, data: data})
		}
		switch m.Type {
		case session.UserMessage, session.SyntheticMessage:
			add(protocol.EventDelivered, protocol.InboxData{InboxID: m.ID, Item: &protocol.InboxEntry{Type: string(m.Type)}})
		case session.AssistantMessage:
			stepFacts(m.Message, add)
		case session.CompactionMessage:
			add(protocol.EventCompactionStarted, protocol.CompactionData{})
			if m.Status != protocol.CompactionRunning {
				add(protocol.EventCompactionEnded, protocol.CompactionData{Error: m.Error})
			}
		case session.IdleMessage:
			kind := protocol.EventExecutionInterrupted
			switch m.Outcome {
			case session.Succeeded:
				kind = protocol.EventExecutionSucceeded
			case session.Failed:
				kind = protocol.EventExecutionFailed
			}
			add(kind, protocol.ExecutionData{Error: m.Error})
		}
		if m.flaw != nil {
			add("", flaw{fmt.Errorf("skipped a part of the message %s: %w", m.ID, m.flaw)})
		}
	}
	return facts
}

func stepFacts(m protocol.Message, add func(kind string, data any)) {
	add(protocol.EventStepStarted, protocol.StepStartedData{Started: m.Time.Created})
	if m.Retry != nil && m.Time.Streamed == 0 && m.Time.Completed == 0 {
		add(protocol.EventRetry, protocol.RetryData{Retry: *m.Retry})
		return
	}
	ordinals := map[session.PartKind]int{}
	for _, p := range m.Content {
		// Text that is still streaming reads as empty, and its live events may yet come whole.
		if said := p.Text != nil && *p.Text != ""; said && p.Type == session.TextPart {
			add(protocol.EventTextEnded, protocol.PartData{Ordinal: ordinals[p.Type], Text: p.Text})
		} else if said && p.Type == session.ReasoningPart {
			add(protocol.EventReasoningEnded, protocol.PartData{Ordinal: ordinals[p.Type], Text: p.Text})
		}
		if ordinals[p.Type]++; p.State == nil {
			continue
		}
		add(protocol.EventToolInputStarted, protocol.ToolStartedData{ID: p.ID, Name: p.Name})
		if status := p.State.Status; status == protocol.ToolRunning || status == protocol.ToolCompleted || status == protocol.ToolError {
			add(protocol.EventToolCalled, protocol.ToolData{ID: p.ID, Input: p.State.Input})
		}
	}
	if m.Time.Streamed != 0 {
		add(protocol.EventStepStreamed, protocol.StepRef{})
	}
	for _, p := range m.Content {
		if s := p.State; s != nil && (s.Status == protocol.ToolCompleted || s.Status == protocol.ToolError) {
			add(protocol.EventToolSuccess, protocol.ToolData{ID: p.ID, Content: s.Content, Error: s.Error, Metadata: s.Metadata})
		}
	}
	if m.Time.Completed != 0 && m.Error != nil {
		add(protocol.EventStepFailed, protocol.StepEndedData{Error: m.Error})
	} else if m.Time.Completed != 0 {
		add(protocol.EventStepEnded, protocol.StepEndedData{})
	}
}
