package actors

import (
	"context"
	"errors"
	"iter"

	"github.com/troupe/troupe/actors/internal/turn"
	"github.com/troupe/troupe/actors/session"
)

// The ways in which a turn can end without success or failure. Test for them with
// [errors.Is]. A turn that fails ends with a [*session.Failure].
var (
	// ErrInterrupted means that someone stopped the turn, discarded its prompt, or
	// rejected one of its calls without feedback.
	ErrInterrupted = turn.ErrInterrupted
	// ErrDeleted means that the turn's session is gone, or is being deleted.
	ErrDeleted = turn.ErrDeleted
)

// BlockedError means that a turn cannot go on until a person acts. Its text says why, and
// what to do. It ends a loop over [Turn.Events], but not the turn: remove the cause, say
// with [Host.SetBudget], and call Events again. A turn reports each cause once.
type BlockedError struct {
	// Status is that of the blocked session, which may be a subagent. It is paused by a
	// budget, stuck in a cancel, or in the state [session.Unknown] or [session.Quarantined].
	Status session.Status
}

func (e *BlockedError) Error() string { return e.Status.Reason + " " + e.Status.Next }

// TurnOptions are the options of [Host.StartTurn].
type TurnOptions struct {
	// WaitForSubagents keeps the turn open until the session and its subagents at any
	// depth are all idle. The turn then also yields the events of background subagents,
	// and of all that the session does meanwhile. It does not wait for background commands.
	WaitForSubagents bool
}

// Turn is the work that one prompt causes, from its delivery until the session is idle or
// moves on to another prompt. It goes on whether or not anyone reads it, and needs no closing.
type Turn struct {
	host     *Host
	spec     turn.Spec
	follower *turn.Follower
}

// StartTurn is [Host.Prompt], and returns the turn to follow. ctx bounds only the admission.
// If the session already has a prompt with p's ID, the turn is that prompt's, from its start.
func (h *Host) StartTurn(ctx context.Context, id string, p Prompt, o TurnOptions) (*Turn, error) {
	item, err := h.prompt(ctx, id, p)
	if err != nil {
		return nil, err
	}
	spec := turn.Spec{Session: id, Prompt: item.ID, WaitForSubagents: o.WaitForSubagents}
	return &Turn{host: h, spec: spec, follower: turn.New(h.turnSource(), spec)}, nil
}

func (h *Host) turnSource() turn.Source {
	return turn.Source{Reader: h.parts.Read, Store: h.parts.Store, Hub: &h.parts.Hub, Closing: h.Closing()}
}

// PromptID returns the id of the turn's prompt, which is also the id of its message.
// A plugin's command has none, and no events.
func (t *Turn) PromptID() string { return t.spec.Prompt }

// Events yields the turn's unread events until the turn ends. A slow reader misses none,
// except approvals and questions that were settled before it came to them. If the turn did
// not succeed, the last value is an error: a [*session.Failure], [ErrInterrupted] or [ErrDeleted].
//
// A break, the end of ctx, a [*BlockedError] and [session.ErrUnavailable] end the loop but
// not the turn. Call Events again to go on where it stopped. Run one loop at a time.
func (t *Turn) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for update, err := range t.follower.Updates(ctx) {
			if update.Blocked != nil {
				err = &BlockedError{Status: *update.Blocked}
			}
			if err != nil {
				yield(Event{}, err)
				return
			}
			e := eventOf(update)
			if e.Kind != "" && !yield(e, nil) {
				return
			}
		}
	}
}

// Stop ends the turn. If its prompt is still pending, Stop only discards that, and the session's
// other work goes on. Otherwise it interrupts the session, and waits until the work has stopped.
// If the turn waits for subagents, that includes the session's background work.
//
// Stop does nothing to a turn that has ended. Any goroutine may call it.
func (t *Turn) Stop(ctx context.Context) error {
	follower := turn.New(t.host.turnSource(), t.spec) // A loop over Events may be using the turn's own.
	err := t.requestStop(ctx, follower)
	if err != nil && !errors.Is(err, session.ErrNotFound) { // A deletion stops the turn too.
		return err
	}
	return follower.SkipToEnd(ctx)
}

// requestStop discards the turn's prompt, or interrupts its session if it is too late for that.
func (t *Turn) requestStop(ctx context.Context, follower *turn.Follower) error {
	h := t.host
	ended, err := follower.SkipToPresent(ctx)
	if ended || err != nil {
		return err
	}
	if err := h.DropItem(ctx, t.spec.Session, t.spec.Prompt); err != nil {
		return err
	}
	ended, err = follower.SkipToPresent(ctx)
	if ended || err != nil {
		return err
	}
	_, err = h.Interrupt(ctx, t.spec.Session, Interrupt{All: t.spec.WaitForSubagents})
	return err
}
