package actors

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

// maxForkMessages bounds a fork, which keeps its messages' ids in memory.
const maxForkMessages = 200_000

// Fork makes a new session with a copy of the messages before the given one, or
// of all finished ones if it is empty. The fork owes nothing to its origin.
func (h *Host) Fork(ctx context.Context, id, before string) (session.Info, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	end := v.State.Next
	if before != "" {
		m, err := h.streaming().Message(ctx, id, before)
		if err != nil {
			return session.Info{}, err
		}
		end = min(end, m.Seq)
	}
	if staged := v.State.Staged; staged != nil {
		end = min(end, staged.Seq) // The rest is undone, and so are its changes to the files.
	}
	if err := h.beforeFork(ctx, &v.State.Info); err != nil {
		return session.Info{}, err
	}
	messages := h.finishedMessages(ctx, v.State, end)
	last, count := "", 0
	for m, err := range messages {
		if err != nil {
			return session.Info{}, err
		}
		last, count = m.ID, count+1
		if count > maxForkMessages {
			return session.Info{}, fmt.Errorf("%w: the transcript has more than %d messages", session.ErrInvalid, maxForkMessages)
		}
	}
	if count == 0 && before == "" {
		return session.Info{}, fmt.Errorf("%w: session %s has no message to fork", session.ErrInvalid, id)
	}
	setup := v.State.Info.Setup
	setup.Parent, setup.Depth, setup.Fork = "", 0, &session.Fork{Session: id, Message: before, Before: true}
	if before == "" {
		setup.Fork = &session.Fork{Session: id, Message: last}
	}
	if setup.Title != "" && len(setup.Title) < maxTitleBytes/2 {
		setup.Title += " (fork)"
	}
	return h.seed(ctx, op.Seed{ID: ids.NewSession(), Setup: setup, Instructions: v.State.Instructions}, renameEach(messages))
}

func eachMessage(messages []session.Message) iter.Seq2[session.Message, error] {
	return func(yield func(session.Message, error) bool) {
		for _, m := range messages {
			if !yield(m, nil) {
				return
			}
		}
	}
}

// renameEach gives copies ids of their own, since other hosts want them unique.
func renameEach(messages iter.Seq2[session.Message, error]) iter.Seq2[session.Message, error] {
	return func(yield func(session.Message, error) bool) {
		prefix, position := ids.New("msg_"), 0
		renamed := map[string]string{}
		for m, err := range messages {
			renamed[m.ID] = fmt.Sprintf("%s_%d", prefix, position)
			position++
			m.ID, m.Keep = renamed[m.ID], renamed[m.Keep]
			if !yield(m, err) {
				return
			}
		}
	}
}

// Import makes a session from a transcript, whole or not at all. The id must be
// free, or that of a deleted session. An agent or a model that this host lacks is
// kept, and fails the next turn unless [Host.Switch] replaces it.
func (h *Host) Import(ctx context.Context, info session.Info, messages []session.Message) (session.Info, error) {
	return h.ImportFrom(ctx, info, eachMessage(messages))
}

// ImportFrom is [Host.Import] for a transcript that is too large for memory. It holds
// only a few messages at a time. An error from messages undoes the import.
func (h *Host) ImportFrom(ctx context.Context, info session.Info, messages iter.Seq2[session.Message, error]) (session.Info, error) {
	if err := cmp.Or(checkID("ses", info.ID), checkSize("the names", len(info.Agent+info.Model.String()+info.Model.Variant), maxModelBytes),
		checkChange(session.Changed{Title: &info.Title, Metadata: info.Metadata, Rules: &info.Rules})); err != nil {
		return session.Info{}, err
	}
	if info.Fork != nil {
		if err := cmp.Or(checkID("ses", info.Fork.Session), checkID("msg_", info.Fork.Message)); err != nil {
			return session.Info{}, err
		}
	}
	info.Depth = 0
	if err := h.locate(ctx, &info.Setup); err != nil {
		return session.Info{}, err
	}
	return h.seed(ctx, op.Seed{ID: info.ID, Setup: info.Setup, Done: session.Seeded{
		Usage: info.Usage, Outcome: info.Outcome, Created: info.Created, Busy: info.Busy, Idle: info.Idle, Archived: info.Archived,
	}}, adoptEach(messages))
}

func adoptEach(messages iter.Seq2[session.Message, error]) iter.Seq2[session.Message, error] {
	return func(yield func(session.Message, error) bool) {
		seen, position := map[string]bool{}, 0
		for m, err := range messages {
			position++
			if err == nil {
				if err = adopt(&m, seen); err != nil {
					err = fmt.Errorf("message %d: %w", position, err)
				}
			}
			if !yield(m, err) || err != nil {
				return
			}
		}
	}
}

var messageKinds = []session.MessageKind{
	session.UserMessage, session.AssistantMessage, session.SyntheticMessage, session.SystemMessage, session.IdleMessage,
	session.CompactionMessage, session.AgentMessage, session.ModelMessage, session.MoveMessage,
}

// adopt checks an imported message, and closes what its exporter had left open.
func adopt(m *session.Message, seen map[string]bool) error {
	if err := checkID("msg_", m.ID); err != nil {
		return err
	}
	if seen[m.ID] || !slices.Contains(messageKinds, m.Kind) {
		return fmt.Errorf("%w: %s comes twice, or is of the unknown kind %.50q", session.ErrInvalid, m.ID, m.Kind)
	}
	seen[m.ID] = true
	cutOff := &session.Failure{Type: session.FailureAborted, Message: "This was unfinished when the session was exported."}
	if m.Open() {
		m.Completed, m.Failure, m.Retry = max(m.Created, 1), cmp.Or(m.Failure, cutOff), nil
	}
	m.Parts = slices.Clone(m.Parts)
	for i, p := range m.Parts {
		if p.Kind == session.ToolPart && p.Result == nil {
			m.Parts[i].Result = &session.Result{Failure: cutOff}
		}
	}
	if m.Snapshot != nil {
		m.Snapshot = &session.Snapshot{Start: m.Snapshot.Start, End: m.Snapshot.End, Files: m.Snapshot.Files}
	}
	return nil
}
