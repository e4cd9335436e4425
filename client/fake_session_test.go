package client

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// fakeSession keeps its events, its log and its history in step. Its exported
// methods take the fake's lock.
type fakeSession struct {
	fake       *fake
	id, parent string
	busy       bool
	// queues keeps prompts in the inbox.
	queues   bool
	items    map[string]*session.Item
	log      []string
	messages []*protocol.Message
	asking   []protocol.Permission
	step     *protocol.Message
	texts    int
	draft    string
}

func (f *fake) session(id, parent string) *fakeSession {
	defer f.lock()()
	s := &fakeSession{fake: f, id: id, parent: parent, items: map[string]*session.Item{}}
	f.sessions[id] = s
	s.record(protocol.EventCreated, object{"parentID": parent})
	return s
}

// turn starts a turn in a new session.
func (f *fake) turn(c *Client, id string) (*fakeSession, *Turn) {
	s := f.session(id, "")
	return s, must(c.Prompt(f.t.Context(), id, Prompt{Text: "go"}))
}

func (s *fakeSession) publish(kind string, d object, durable *protocol.Durable) string {
	s.fake.now++
	d["sessionID"] = s.id
	if s.step != nil {
		d["assistantMessageID"] = s.step.ID
	}
	frame := string(must(json.Marshal(protocol.Event{Type: kind, Created: s.fake.now, Data: must(json.Marshal(d)), Durable: durable})))
	s.fake.send(frame)
	return frame
}

func (s *fakeSession) record(kind string, d object) {
	s.log = append(s.log, s.publish(kind, d, &protocol.Durable{Seq: uint64(len(s.log) * logStride)}))
}

func (s *fakeSession) append(m protocol.Message) *protocol.Message {
	m.Time.Created = s.fake.now
	s.messages = append(s.messages, &m)
	return &m
}

func (s *fakeSession) admit(id string) {
	if s.items[id] == nil {
		s.items[id], s.busy = &session.Item{WakePending: true}, true
		s.record(protocol.EventEnqueued, object{"inboxID": id, "item": object{"type": "user"}})
		if !s.queues {
			s.deliver(id)
		}
	}
}

func (s *fakeSession) deliver(id string) {
	s.items[id].PromotedSeq, s.busy = new(uint64(len(s.log))), true
	s.record(protocol.EventDelivered, object{"inboxID": id})
	s.append(protocol.Message{ID: id, Type: session.UserMessage})
}

func (s *fakeSession) begin() {
	if s.step == nil {
		s.fake.now++
		s.step, s.texts = s.append(protocol.Message{ID: fmt.Sprint("msg_", s.fake.now), Type: session.AssistantMessage}), 0
		s.record(protocol.EventStepStarted, object{"started": s.step.Time.Created})
	}
}

func (s *fakeSession) endText() {
	if s.draft != "" {
		s.step.Content[len(s.step.Content)-1].Text = new(s.draft)
		s.record(protocol.EventTextEnded, object{"ordinal": s.texts, "text": s.draft})
		s.draft, s.texts = "", s.texts+1
	}
}

func (s *fakeSession) endStep() {
	s.endText()
	if s.step != nil {
		s.record(protocol.EventStepEnded, object{})
		s.step.Time.Completed, s.step = s.fake.now, nil
	}
}

func (s *fakeSession) end(outcome session.Outcome) {
	s.endStep()
	if !s.busy {
		return
	}
	s.busy = false
	for _, item := range s.items {
		item.WakePending = item.WakePending && item.PromotedSeq == nil && outcome == session.Succeeded
		s.busy = s.busy || item.WakePending
	}
	var failure *protocol.Failure
	if outcome == session.Failed {
		failure = &protocol.Failure{Type: "provider.auth", Message: "wrong key"}
	}
	s.record("session.execution."+string(outcome), object{"error": failure})
	s.append(protocol.Message{ID: fmt.Sprint("msg_", s.fake.now), Type: session.IdleMessage, Outcome: outcome, Error: failure})
}

func (s *fakeSession) settle(id string) {
	s.asking = slices.DeleteFunc(s.asking, func(p protocol.Permission) bool { return p.ID == id })
	s.publish(protocol.EventPermissionReplied, object{"requestID": id}, nil)
}

// Do runs some of the unexported methods.
func (s *fakeSession) Do(act func()) {
	defer s.fake.lock()()
	act()
}

// Say streams text, which the history shows only once it has ended.
func (s *fakeSession) Say(delta string) {
	defer s.fake.lock()()
	s.begin()
	if s.draft == "" {
		s.step.Content = append(s.step.Content, protocol.Part{Type: session.TextPart, Text: new("")})
		s.record(protocol.EventTextStarted, object{"ordinal": s.texts})
	}
	s.draft += delta
	s.publish(protocol.EventTextDelta, object{"ordinal": s.texts, "delta": delta}, nil)
}

// Retry starts the step afresh.
func (s *fakeSession) Retry() {
	defer s.fake.lock()()
	s.record(protocol.EventRetry, object{"attempt": 2})
	s.step.Content, s.draft, s.texts, s.step.Time.Created = nil, "", 0, s.fake.now+1
	s.record(protocol.EventStepStarted, object{"started": s.step.Time.Created})
}

func (s *fakeSession) Call(tool string) {
	defer s.fake.lock()()
	s.begin()
	s.endText()
	s.step.Content = append(s.step.Content, protocol.Part{Type: session.ToolPart, ID: "call", Name: tool, State: &protocol.ToolState{Status: protocol.ToolRunning}})
	s.record(protocol.EventToolInputStarted, object{"id": "call", "name": tool})
	s.record(protocol.EventToolCalled, object{"id": "call"})
}

// Result settles the call, and so ends its step.
func (s *fakeSession) Result(text string, metadata object) {
	defer s.fake.lock()()
	state := s.step.Content[len(s.step.Content)-1].State
	state.Status, state.Content, state.Metadata = protocol.ToolCompleted, []protocol.ToolContent{{Text: &text}}, must(json.Marshal(metadata))
	s.record(protocol.EventToolSuccess, object{"id": "call", "content": state.Content, "metadata": metadata})
	s.endStep()
}

// Ask raises a request whose id and action are both name.
func (s *fakeSession) Ask(name string) {
	defer s.fake.lock()()
	s.asking = append(s.asking, protocol.Permission{ID: name, SessionID: s.id, Action: name})
	s.publish(protocol.EventPermissionAsked, object{"id": name, "action": name}, nil)
}

func (s *fakeSession) Settle(id string)            { s.Do(func() { s.settle(id) }) }
func (s *fakeSession) End(outcome session.Outcome) { s.Do(func() { s.end(outcome) }) }

// Finish gives the call its result, and the turn its last words.
func (s *fakeSession) Finish() {
	s.Result("ran", nil)
	s.Say("Done.")
	s.End(session.Succeeded)
}

// finished is the story of a call of the shell, and of [fakeSession.Finish].
const finished = "call shell | result ran | text Done."

// working starts a turn that has called the shell.
func (f *fake) working(c *Client, id string) (*fakeSession, *Turn) {
	s, turn := f.turn(c, id)
	s.Call("shell")
	return s, turn
}
