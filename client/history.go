package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	historyPage = 50
	// startDelay is how long an idle session gets to start the execution for a pending prompt.
	startDelay = time.Second
)

// rootHistory rebuilds a turn's events from OpenCode's messages, since OpenCode's log is empty.
func (c *Client) rootHistory(ctx context.Context, at position, missed *catchUp) error {
	// An idle session may be about to start its execution. So if its history does not show
	// the turn's end, look a second time before calling the turn interrupted.
	for _, delay := range []time.Duration{0, startDelay} {
		if !await.Sleep(ctx, delay) {
			return context.Cause(ctx)
		}
		busy, err := active(ctx, c.readForRecovery)
		if err != nil {
			return err
		}
		inInbox := false
		if !at.delivered && at.prompt != "" {
			inInbox, err = pending(ctx, c.readForRecovery, at.root, at.prompt)
			if err != nil {
				return err
			}
		}
		var messages []historyEntry
		if !inInbox {
			messages, err = c.turnHistory(ctx, at)
			if err != nil {
				return err
			}
		}
		missed.events[at.root] = eventsOf(at.root, messages)
		if len(messages) > 0 {
			missed.prompt = messages[0].ID
		}
		ended := slices.ContainsFunc(messages, func(m historyEntry) bool { return m.Type == session.IdleMessage })
		queuedOnPurpose := inInbox && at.admitOnly
		if ended || queuedOnPurpose || slices.Contains(busy, at.root) {
			return nil
		}
	}
	missed.outcome = ErrInterrupted
	if missed.prompt == "" && !at.delivered {
		missed.outcome = errParked
	}
	return nil
}

// turnHistory returns the messages from the turn's prompt on, or none if the prompt is not there.
func (c *Client) turnHistory(ctx context.Context, at position) ([]historyEntry, error) {
	isPrompt := func(m historyEntry) bool { return m.ID == at.prompt }
	isOldest := isPrompt
	if at.prompt == "" {
		isOldest = func(m historyEntry) bool { return m.ID == at.previousMessage }
		isPrompt = func(m historyEntry) bool { return m.Type == session.UserMessage && !isOldest(m) }
	}
	messages, err := c.history(ctx, at.root, isOldest)
	if i := slices.IndexFunc(messages, isPrompt); i >= 0 {
		return messages[i:], nil
	}
	return nil, err
}

func (c *Client) subagentHistory(ctx context.Context, at position, id string) ([]serverEvent, error) {
	beforeTurn := func(m historyEntry) bool { return m.Time.Created < at.deliveredAt }
	messages, err := c.history(ctx, id, beforeTurn)
	return eventsOf(id, slices.DeleteFunc(messages, beforeTurn)), err
}

// historyEntry is a message. If err is set, only a part of it could be decoded.
type historyEntry struct {
	protocol.Message
	err error
}

// history reads a session's messages backwards until isOldest holds, and returns them oldest first.
func (c *Client) history(ctx context.Context, id string, isOldest func(historyEntry) bool) ([]historyEntry, error) {
	var messages []historyEntry
	path := sessionPath(id) + "/message"
	for text, err := range paged[json.RawMessage](ctx, c.readForRecovery, path, url.Values{}, historyPage) {
		if err != nil {
			return nil, err
		}
		if len(messages) == maxBacklog {
			return nil, errBacklog
		}
		var m historyEntry
		m.err = json.Unmarshal(text, &m.Message)
		messages = append(messages, m)
		if isOldest(m) {
			break
		}
	}
	slices.Reverse(messages)
	return messages, nil
}

// eventsOf returns the events that led to some messages, with the ids that they had live.
func eventsOf(id string, messages []historyEntry) (events []serverEvent) {
	for _, m := range messages {
		add := func(kind string, data any) {
			events = append(events, serverEvent{
				kind:     kind,
				session:  id,
				message:  m.ID,
				at:       m.Time.Created,
				replayed: true,
				data:     data,
			})
		}
		switch m.Type {
		case session.UserMessage, session.SyntheticMessage:
			payload := protocol.Payload{Description: m.Description, Metadata: m.Metadata}
			item := &protocol.InboxEntry{Type: string(m.Type), Payload: payload}
			add(protocol.EventDelivered, protocol.InboxData{InboxID: m.ID, Item: item})
		case session.AssistantMessage:
			stepEvents(m.Message, add)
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
		if m.err != nil {
			add("", malformed{fmt.Errorf("skipped a part of the message %s: %w", m.ID, m.err)})
		}
	}
	return events
}

func hasResult(s *protocol.ToolState) bool {
	return s.Status == protocol.ToolCompleted || s.Status == protocol.ToolError
}

func stepEvents(m protocol.Message, add func(kind string, data any)) {
	add(protocol.EventStepStarted, protocol.StepStartedData{Started: m.Time.Created})
	if m.Retry != nil && m.Time.Streamed == 0 && m.Time.Completed == 0 {
		add(protocol.EventRetry, protocol.RetryData{Retry: *m.Retry})
		return
	}
	ordinals := map[session.PartKind]int{}
	for _, p := range m.Content {
		// Text that is still streaming reads as empty, and its live events may yet come whole.
		if p.Text != nil && *p.Text != "" {
			data := protocol.PartData{Ordinal: ordinals[p.Type], Text: p.Text}
			switch p.Type {
			case session.TextPart:
				add(protocol.EventTextEnded, data)
			case session.ReasoningPart:
				add(protocol.EventReasoningEnded, data)
			}
		}
		ordinals[p.Type]++
		if p.State == nil {
			continue
		}
		add(protocol.EventToolInputStarted, protocol.ToolStartedData{ID: p.ID, Name: p.Name})
		if p.State.Status == protocol.ToolRunning || hasResult(p.State) {
			add(protocol.EventToolCalled, protocol.ToolData{ID: p.ID, Input: p.State.Input})
		}
	}
	if m.Time.Streamed != 0 {
		add(protocol.EventStepStreamed, protocol.StepRef{})
	}
	for _, p := range m.Content {
		if s := p.State; s != nil && hasResult(s) {
			result := protocol.ToolData{ID: p.ID, Content: s.Content, Error: s.Error, Metadata: s.Metadata}
			add(protocol.EventToolSuccess, result)
		}
	}
	if m.Time.Completed != 0 && m.Error != nil {
		add(protocol.EventStepFailed, protocol.StepEndedData{Error: m.Error})
	} else if m.Time.Completed != 0 {
		add(protocol.EventStepEnded, protocol.StepEndedData{Finish: m.Finish})
	}
}
