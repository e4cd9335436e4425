package seed

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/filemap"
	"github.com/troupe/troupe/internal/base/media"
)

var messageKinds = []session.MessageKind{
	session.UserMessage,
	session.AssistantMessage,
	session.SyntheticMessage,
	session.SystemMessage,
	session.IdleMessage,
	session.CompactionMessage,
	session.AgentMessage,
	session.ModelMessage,
	session.MoveMessage,
}

// Import makes a session from an exported transcript. The caller has checked info, and
// Import checks the messages. An error from messages undoes the import.
func (s *Seeder) Import(ctx context.Context, info session.Info, messages Messages) (session.Info, error) {
	if err := s.checkID(ctx, info.ID); err != nil {
		return session.Info{}, err
	}
	totals := session.Seeded{
		Usage:    info.Usage,
		Outcome:  info.Outcome,
		Created:  info.Created,
		Busy:     info.Busy,
		Idle:     info.Idle,
		Archived: info.Archived,
	}
	return s.create(ctx, op.Seed{ID: info.ID, Setup: info.Setup, Done: totals}, s.importable(ctx, messages))
}

// importable yields the messages as they are to be stored. It ends with an error at the first bad one.
func (s *Seeder) importable(ctx context.Context, messages Messages) Messages {
	return func(yield func(session.Message, error) bool) {
		seen := map[string]bool{}
		for m, err := range messages {
			if err != nil {
				yield(session.Message{}, err)
				return
			}
			if err := checkMessage(m, seen); err != nil {
				yield(session.Message{}, fmt.Errorf("message %d: %w", len(seen)+1, err))
				return
			}
			seen[m.ID] = true
			m, err = filemap.Message(withoutLocalState(m), func(f session.File) (session.File, error) { return s.fit(ctx, f) })
			if !yield(m, err) || err != nil {
				return
			}
		}
	}
}

// fit fits an image to what providers take. One that cannot be fitted stays as it is, since
// it is part of a history. If a provider refuses it, the step is repeated without it.
func (s *Seeder) fit(ctx context.Context, f session.File) (session.File, error) {
	if fitted, err := media.Fit(ctx, f.Data, s.Images); err == nil {
		f.MIME = fitted.Type
		f.Data = fitted.Data
	}
	return f, ctx.Err()
}

func checkMessage(m session.Message, seen map[string]bool) error {
	if err := op.CheckID("msg_", m.ID); err != nil {
		return err
	}
	if seen[m.ID] {
		return fmt.Errorf("%w: the id %s comes twice", session.ErrInvalid, m.ID)
	}
	if !slices.Contains(messageKinds, m.Kind) {
		return fmt.Errorf("%w: %s is of the unknown kind %.50q", session.ErrInvalid, m.ID, m.Kind)
	}
	return nil
}

// withoutLocalState removes what had meaning only on the exporting host. It closes unfinished
// steps and tool calls as aborted, and drops the snapshot details that a revert would act on.
func withoutLocalState(m session.Message) session.Message {
	aborted := &session.Failure{Type: session.FailureAborted, Message: "This was unfinished when the session was exported."}
	if m.Open() {
		m.Completed = max(m.Created, 1) // Zero would mean that it is still open.
		m.Failure = cmp.Or(m.Failure, aborted)
		m.Retry = nil
	}
	m.Parts = slices.Clone(m.Parts)
	for i, p := range m.Parts {
		if p.Kind == session.ToolPart && p.Result == nil {
			m.Parts[i].Result = &session.Result{Failure: aborted}
		}
	}
	if m.Snapshot != nil {
		m.Snapshot = &session.Snapshot{Start: m.Snapshot.Start, End: m.Snapshot.End, Files: m.Snapshot.Files}
	}
	return m
}
