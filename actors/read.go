package actors

import (
	"context"

	"github.com/troupe/troupe/actors/session"
)

type (
	// ListQuery selects a page of sessions for [Host.List].
	ListQuery = session.ListQuery
	// MessageQuery selects a page of a transcript for [Host.Messages].
	MessageQuery = session.MessageQuery
	// Job is a background job, with the session that it belongs to.
	Job = session.SessionJob
)

// Info returns a session's description.
func (h *Host) Info(ctx context.Context, id string) (session.Info, error) {
	return h.parts.Read.Info(ctx, id)
}

// Status returns where a session stands, why, and what a person can do next.
func (h *Host) Status(ctx context.Context, id string) (session.Status, error) {
	return h.parts.Read.Status(ctx, id)
}

// Instructions returns a session's instruction entries.
func (h *Host) Instructions(ctx context.Context, id string) ([]session.Instruction, error) {
	return h.parts.Read.Instructions(ctx, id)
}

// List returns a page of sessions, ordered by their last update. It wakes none of them.
func (h *Host) List(ctx context.Context, q ListQuery) ([]session.Info, error) {
	return h.parts.Read.List(ctx, q)
}

// Active returns the ids of the busy sessions, sorted.
func (h *Host) Active(ctx context.Context) ([]string, error) {
	return h.parts.Read.Active(ctx)
}

// Jobs returns the background jobs of the sessions in a directory, or of all
// sessions if it is empty, oldest first. It reads an index of them, and waits for no
// session. A very long command is cut short; [Host.Status] has all of it.
func (h *Host) Jobs(ctx context.Context, directory string) ([]Job, error) {
	return h.parts.Read.Jobs(ctx, directory)
}

// Outputs returns the latest output of each command that runs in a directory's sessions.
func (h *Host) Outputs(ctx context.Context, directory string) ([]session.Output, error) {
	return h.parts.Read.Outputs(ctx, directory)
}

// Messages returns a page of a session's transcript, with the text so far of a
// step that is streaming.
func (h *Host) Messages(ctx context.Context, id string, q MessageQuery) ([]session.Message, error) {
	messages, err := h.parts.Read.Messages(ctx, id, q)
	if err != nil {
		return nil, err
	}
	for i, m := range messages {
		messages[i], err = h.parts.Store.LoadMessage(m)
		if err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// Message returns one message of a session.
func (h *Host) Message(ctx context.Context, id, message string) (session.Message, error) {
	m, err := h.parts.Read.Message(ctx, id, message)
	if err != nil {
		return session.Message{}, err
	}
	return h.parts.Store.LoadMessage(m)
}

// Inbox returns a session's undelivered inputs, in the order of their admission.
func (h *Host) Inbox(ctx context.Context, id string) ([]session.Item, error) {
	items, err := h.parts.Read.Inbox(ctx, id)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		items[i].Input, err = h.parts.Store.LoadBlobs(item.Input)
		if err != nil {
			return nil, err
		}
	}
	return items, nil
}

// Item returns an input that was admitted, whatever has become of it.
func (h *Host) Item(ctx context.Context, id, item string) (session.Item, error) {
	found, err := h.parts.Read.Item(ctx, id, item)
	if err != nil {
		return session.Item{}, err
	}
	found.Input, err = h.parts.Store.LoadBlobs(found.Input)
	return found, err
}
