package actors

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

var instructionKey = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,127}$`)

// Change updates a session's settings. Nil fields stay as they are.
func (h *Host) Change(ctx context.Context, id string, change session.Changed) error {
	if err := op.CheckChange(change); err != nil {
		return err
	}
	change.Metadata = bytes.Clone(change.Metadata)
	if change.Rules != nil {
		change.Rules = new(append([]session.Rule{}, *change.Rules...)) // A nil slice would reach another node as "no change".
	}
	return h.command(ctx, id, lifecycle.Change(change))
}

// Switch selects a session's agent or model, or both, from its next step on. A
// zero value leaves that one as it is.
func (h *Host) Switch(ctx context.Context, id, agent string, model session.ModelRef) error {
	info, err := h.Info(ctx, id)
	if err != nil {
		return err
	}
	if err := h.parts.Offer.Of(&info).CheckAgent(ctx, agent); err != nil {
		return err
	}
	if err := op.CheckModel(ctx, h.parts.Accounts.Of(info.User), model); err != nil {
		return err
	}
	return h.command(ctx, id, lifecycle.Switch{Agent: agent, Model: model})
}

// Instruct sets an entry of a session's system prompt, from its next step on. An
// entry with no value is removed.
func (h *Host) Instruct(ctx context.Context, id string, entry session.Instruction) error {
	if !instructionKey.MatchString(entry.Key) {
		return fmt.Errorf("%w: the key %.200q does not match %s", session.ErrInvalid, entry.Key, instructionKey)
	}
	if len(entry.Value) == 0 {
		return h.command(ctx, id, lifecycle.Instruct{Key: entry.Key})
	}
	var value bytes.Buffer
	if err := json.Compact(&value, entry.Value); err != nil {
		return fmt.Errorf("%w: the entry's value: %w", session.ErrInvalid, err)
	}
	if err := op.CheckSize("the entry's value", value.Len(), port.MaxInstructionBytes); err != nil {
		return err
	}
	return h.command(ctx, id, lifecycle.Instruct{Key: entry.Key, Value: value.Bytes()})
}

// MarkViewed notes that a person has seen the session as it was when it became
// idle at the given time.
func (h *Host) MarkViewed(ctx context.Context, id string, idle session.Millis) error {
	return h.command(ctx, id, lifecycle.View{Idle: idle})
}

// DropItem discards an undelivered input. Any other id changes nothing.
func (h *Host) DropItem(ctx context.Context, id, item string) error {
	return h.command(ctx, id, lifecycle.DropItem{Item: item})
}

// SetDelivery changes when an undelivered input is delivered. Steering wakes the session.
func (h *Host) SetDelivery(ctx context.Context, id, item string, d session.Delivery) error {
	if err := op.CheckDelivery(d); err != nil {
		return err
	}
	return h.command(ctx, id, lifecycle.ChangeDelivery{Item: item, Delivery: d})
}
