package actors

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/workspace"
)

// history is what a resident session keeps between steps, so that each message
// is read and encoded once. One streaming runner has it at a time.
type history struct {
	endpoint     *model.Endpoint
	conversation *model.Conversation
	next         uint64 // the first event that the conversation lacks

	// The prompt is fixed for an execution, which keeps a request's prefix stable.
	execution string
	prompt    *model.Prompt
}

// step is a streaming runner's work.
type step struct {
	lifecycle.AskModel
	host    *Host
	owner   store.Owner
	info    session.Info
	history *history
	draft   *draft
	notify  func()
}

func (c *coordinator) askModel(e lifecycle.AskModel) {
	if c.history == nil {
		c.history = &history{}
	}
	c.draft = &draft{ticket: e.Ticket}
	root, self, notice := c.host.system.Root, c.actor.Self(), drafted{c.draft}
	s := &step{e, c.host, c.owner, c.state.Info, c.history, c.draft, func() { root.Send(self, notice) }}
	c.spawn(&runner{kind: streaming}, s.run)
}

func (s *step) run(ctx context.Context) any {
	if failure := s.prepare(); failure != nil {
		return lifecycle.StreamFailed{Ticket: s.Ticket, Failure: *failure}
	}
	if err := s.host.store.Check(s.owner); err != nil {
		return lost(err.Error())
	}
	reply, err := s.history.conversation.Stream(ctx, s.history.prompt, func(delta model.Delta) {
		if s.draft.write(delta) {
			s.notify()
		}
	})
	if failed, ok := errors.AsType[*model.Error](err); ok {
		return lifecycle.StreamFailed{Ticket: s.Ticket, Parts: s.draft.parts(), Failure: failed.Failure, Passing: failed.Passing}
	}
	if err != nil {
		return lost(err.Error())
	}
	ended := lifecycle.StreamEnded{
		Ticket: s.Ticket, Parts: s.draft.parts(), Finish: reply.Finish, RawFinish: reply.RawFinish, Usage: reply.Usage,
	}
	for _, call := range reply.Calls {
		ended.Calls = append(ended.Calls, lifecycle.Call{Call: call, Repeatable: s.host.tools.repeatable(call.Tool)})
	}
	return ended
}

// prepare brings the history up to the step.
func (s *step) prepare() *session.Failure {
	h := s.history
	endpoint, err := s.host.config.Endpoint(s.Model)
	if err != nil {
		return &session.Failure{Type: session.FailureNoModel, Message: err.Error()}
	}
	if h.endpoint != endpoint {
		*h = history{endpoint: endpoint, conversation: s.host.models.NewConversation(endpoint)}
	}
	location, err := workspace.Resolve(s.info.Directory)
	if err == nil && h.execution != s.Execution {
		var system string
		if system, err = workspace.SystemPrompt(location, s.host.config.Instructions, s.host.clock.Now()); err == nil {
			h.execution, h.prompt = s.Execution, s.host.tools.prompt(system, s.info.Rules)
		}
	}
	if err != nil {
		return &session.Failure{Type: session.FailureWorkspace, Message: err.Error()}
	}
	err = s.host.store.Transcript(s.owner.Session, h.next, s.Before, func(m session.Message) bool {
		if h.next = m.Seq; m.ID != s.Message {
			h.conversation.Add(m)
			h.next++
		}
		return true
	})
	if err != nil {
		return &session.Failure{Type: session.FailureStorage, Message: err.Error()}
	}
	return nil
}
