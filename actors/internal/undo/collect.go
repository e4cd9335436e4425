package undo

import (
	"context"
	"errors"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// messageRange selects the messages from the sequence number from, up to the first one for
// which stopAt is true. With a nil stopAt it runs to the end of the transcript.
type messageRange struct {
	from   uint64
	stopAt func(session.Message) bool
}

// workOf returns what a range of a session's steps, and their subagents, have done to its
// workspace. It also returns the workspace's root on this node. The caller has the workspace open.
func (s *Service) workOf(ctx context.Context, state *lifecycle.State, r messageRange) (string, *Work, error) {
	location, err := s.Offer.Of(&state.Info).Resolve()
	if err != nil {
		return "", nil, err
	}
	collected := collector{service: s}
	if err := collected.addSession(ctx, state, r); err != nil {
		return "", nil, err
	}
	checkout := Checkout{Snapshots: s.Snapshots, Root: location.Root}
	work, err := checkout.Work(ctx, collected.steps, s.neighbours(ctx, location.Project))
	if err != nil {
		return "", nil, err
	}
	for name, reason := range work.unrestored {
		if reason == noSnapshot && !location.Git {
			work.Leave(name, notACheckout)
		}
	}
	for _, child := range collected.missing {
		work.Leave("changes by the subagent "+child, "it was deleted, or worked for the origin of this fork")
	}
	return location.Root, work, nil
}

// collector gathers the steps of a session and of its subagents.
type collector struct {
	service *Service
	steps   []Step
	// missing holds the subagents that are not, or no longer, children of their caller.
	missing []string
}

// addSession recurses into subagents. Each is deeper than its parent, which bounds the recursion.
func (c *collector) addSession(ctx context.Context, state *lifecycle.State, r messageRange) error {
	var subagentCalls []session.Part
	err := c.service.Store.Transcript(state, r.from, func(m session.Message) bool {
		if r.stopAt != nil && r.stopAt(m) {
			return false
		}
		c.steps = append(c.steps, NewStep(state.Info, m))
		for _, p := range m.Parts {
			if p.ChildPrompt != "" {
				subagentCalls = append(subagentCalls, p)
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	for _, call := range subagentCalls {
		if err := c.addSubagent(ctx, state.Info, call); err != nil {
			return err
		}
	}
	return nil
}

// addSubagent adds the steps that a subagent has taken for one call, which end at its next prompt.
func (c *collector) addSubagent(ctx context.Context, parent session.Info, call session.Part) error {
	child, err := c.service.state(ctx, call.Child)
	deleted := errors.Is(err, session.ErrNotFound)
	if err != nil && !deleted {
		return err
	}
	if deleted || child.Info.Parent != parent.ID || child.Info.Depth <= parent.Depth {
		c.missing = append(c.missing, call.Child)
		return nil
	}
	task, err := c.service.Store.MessageSeq(call.Child, call.ChildPrompt)
	if task == nil {
		return err // With no error, the task was never delivered.
	}
	isPrompt := func(m session.Message) bool { return m.Kind == session.UserMessage }
	return c.addSession(ctx, child, messageRange{from: *task + 1, stopAt: isPrompt})
}

func (s *Service) neighbours(ctx context.Context, project string) Neighbours {
	return func(visit func(session.Info, session.Event)) error {
		var sessions []session.Info
		err := s.Store.List(persistence.ListQuery{Scope: store.InProject(project)}, func(info session.Info) bool {
			sessions = append(sessions, info)
			return ctx.Err() == nil
		})
		if err != nil {
			return err
		}
		for _, info := range sessions {
			err := s.Store.Replay(info.ID, 0, func(e session.Event) bool {
				visit(info, e)
				return ctx.Err() == nil
			})
			if err != nil && !errors.Is(err, session.ErrNotFound) {
				return err
			}
		}
		return ctx.Err()
	}
}
