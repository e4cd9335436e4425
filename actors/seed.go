package actors

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/codec"
	"github.com/troupe/troupe/internal/ids"
)

const (
	// maxSeedMessages bounds a forked or imported transcript, and seedBatch the
	// part of it that one append takes.
	maxSeedMessages = 200_000
	seedBatch       = 256
)

// Fork makes a new session with a copy of the messages before the given one, or
// of all finished ones if it is empty. The fork owes nothing to its origin.
func (h *Host) Fork(ctx context.Context, id, before string) (session.Info, error) {
	v, err := h.view(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	if before != "" {
		if _, err := h.Message(ctx, id, before); err != nil {
			return session.Info{}, err
		}
	}
	if err := h.beforeFork(ctx, &v.state.Info); err != nil {
		return session.Info{}, err
	}
	var messages []session.Message
	err = h.store.Transcript(v.state, 0, func(m session.Message) bool {
		if staged := v.state.Staged; staged != nil && m.Seq >= staged.Seq {
			return false // These are undone, and so are their changes to the files.
		}
		if m.ID != before && !m.Open() {
			messages = append(messages, m)
		}
		return m.ID != before && len(messages) <= maxSeedMessages
	})
	if err != nil {
		return session.Info{}, err
	}
	if len(messages) == 0 && before == "" {
		return session.Info{}, fmt.Errorf("%w: session %s has no message to fork", session.ErrInvalid, id)
	}
	setup := v.state.Info.Setup
	setup.Parent, setup.Depth, setup.Fork = "", 0, &session.Fork{Session: id, Message: before, Before: true}
	if before == "" {
		setup.Fork = &session.Fork{Session: id, Message: messages[len(messages)-1].ID}
	}
	if setup.Title != "" && len(setup.Title) < maxTitleBytes/2 {
		setup.Title += " (fork)"
	}
	rename(messages)
	return h.seed(ctx, seedOp{ID: ids.NewSession(), Setup: setup, Messages: messages, Instructions: v.state.Instructions})
}

// rename gives copies ids of their own, since other hosts want them unique.
func rename(messages []session.Message) {
	prefix := ids.New("msg_")
	renamed := make(map[string]string, len(messages))
	for i := range messages {
		m := &messages[i]
		renamed[m.ID] = fmt.Sprintf("%s_%d", prefix, i)
		m.ID, m.Keep = renamed[m.ID], renamed[m.Keep]
	}
}

// Import makes a session from a transcript, whole or not at all. The id must be
// free, or that of a deleted session. An agent or a model that this host lacks is
// kept, and fails the next turn unless [Host.Switch] replaces it.
func (h *Host) Import(ctx context.Context, info session.Info, messages []session.Message) (session.Info, error) {
	if err := cmp.Or(checkID("ses", info.ID), checkSize("the names", len(info.Agent+info.Model.String()+info.Model.Variant), maxModelBytes),
		checkChange(session.Changed{Title: &info.Title, Metadata: info.Metadata, Rules: &info.Rules})); err != nil {
		return session.Info{}, err
	}
	if info.Fork != nil {
		if err := cmp.Or(checkID("ses", info.Fork.Session), checkID("msg_", info.Fork.Message)); err != nil {
			return session.Info{}, err
		}
	}
	messages = slices.Clone(messages)
	seen := make(map[string]bool, len(messages))
	for i := range messages {
		if err := adopt(&messages[i], seen); err != nil {
			return session.Info{}, fmt.Errorf("message %d: %w", i+1, err)
		}
	}
	info.Depth = 0
	if err := h.locate(ctx, &info.Setup); err != nil {
		return session.Info{}, err
	}
	return h.seed(ctx, seedOp{ID: info.ID, Setup: info.Setup, Messages: messages, Done: session.Seeded{
		Usage: info.Usage, Outcome: info.Outcome, Created: info.Created, Busy: info.Busy, Idle: info.Idle, Archived: info.Archived,
	}})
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
	if _, err := codec.Encode(session.Event{Data: session.Copied{Message: *m}}); err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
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

func (h *Host) seed(ctx context.Context, op seedOp) (session.Info, error) {
	if len(op.Messages) > maxSeedMessages {
		return session.Info{}, fmt.Errorf("%w: the transcript has more than %d messages", session.ErrInvalid, maxSeedMessages)
	}
	if err := h.Ready(); err != nil {
		return session.Info{}, err
	}
	return h.create(ctx, op.ID, op)
}

// seedOp creates a session with a transcript, in as many appends as that takes.
type seedOp struct {
	ID           string
	Setup        session.Setup
	Messages     []session.Message
	Instructions []session.Instruction
	Done         session.Seeded
}

func (op seedOp) perform(c *coordinator, r *request) {
	err := c.flush()
	switch {
	case err != nil:
	case c.state.Deleting:
		err = fmt.Errorf("%w: session %s is being deleted; try again", session.ErrUnavailable, op.ID)
	case c.state.Next > 0:
		err = fmt.Errorf("%w: session %s exists", session.ErrConflict, op.ID)
	default:
		if err = op.write(c); err != nil {
			c.report(lifecycle.Delete{})
		}
	}
	r.finish(c.state.Info, err)
}

func (op seedOp) write(c *coordinator) error {
	c.history = nil
	if err := c.command(lifecycle.Create{ID: op.ID, Setup: op.Setup, Seeding: true}); err != nil {
		return err
	}
	for batch := range slices.Chunk(op.Messages, seedBatch) {
		if err := c.command(lifecycle.Seed{Messages: batch}); err != nil {
			return err
		}
	}
	return c.command(lifecycle.Seed{Instructions: op.Instructions, Done: &op.Done})
}
