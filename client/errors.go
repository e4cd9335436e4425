package client

import (
	"context"
	"errors"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// The ways in which a turn can end without an outcome of success or failure.
// Test for them with [errors.Is]. A turn that fails ends with a [*session.Failure].
var (
	// ErrInterrupted means that someone stopped the turn, or discarded its prompt.
	ErrInterrupted = errors.New("the turn was interrupted")
	// ErrDeleted means that the turn's session is gone.
	ErrDeleted = errors.New("the session was deleted")
	// ErrLost means that the client cannot follow the turn, which may still be running.
	ErrLost = errors.New("the event stream was lost and could not reconnect")
	// ErrExited means that the process of an owned server has ended.
	ErrExited = errors.New("the server has exited")
	// ErrClosed means that the client was closed, or the turn detached.
	ErrClosed = errors.New("the client was closed, or the turn was detached")
)

// BlockedError means that a turn cannot go on until a person acts. Its text says why,
// and what to do. Only Troupe reports it, about a second after the turn's last event.
//
// It ends a loop over [Turn.Events], but not the turn. The caller can:
//
//   - remove the cause, say with [Client.SetBudget], and call Events again;
//   - just call Events again, to wait for someone else to remove it;
//   - call [Turn.Detach], to leave the turn waiting on the server;
//   - call [Turn.Stop] or [Client.Close], which interrupt it.
//
// A turn reports each cause once. If its session becomes unknown or quarantined while
// it runs, the turn fails instead, with a [*session.Failure] that says how to resume.
type BlockedError struct {
	// Status is that of the turn's session, or of the blocked background subagent.
	// One of these holds:
	//
	//   - Paused is set: a budget has reached a limit, cannot be read, or limits the
	//     cost of a model that has no price.
	//   - Stuck is true: cancelled work has not stopped.
	//   - State is [session.Unknown] or [session.Quarantined].
	Status session.Status
}

func (e *BlockedError) Error() string { return e.Status.Reason + " " + e.Status.Next }

// Error is a server's refusal of a request.
type Error struct {
	// Status is the HTTP status.
	Status int
	// Tag names the cause, such as "SessionNotFoundError". It is empty if the
	// server has no such route, as OpenCode has none of Troupe's own.
	Tag     string
	Message string
}

func (e *Error) Error() string { return e.Message }

// DoubtError means that a prompt may or may not have been admitted. Sending it
// again with PromptID as its ID is safe: it then has one turn either way. A
// command, though, may run its code again.
type DoubtError struct {
	// PromptID is empty for a command on OpenCode, which chooses the id itself.
	PromptID string
	Err      error
}

func (e *DoubtError) Error() string { return "the prompt may have been admitted: " + e.Err.Error() }
func (e *DoubtError) Unwrap() error { return e.Err }

// publicError converts the internal protocol's error type to [*Error].
func publicError(err error) error {
	if e, ok := errors.AsType[*protocol.Error](err); ok {
		return &Error{Status: e.Status, Tag: e.Tag, Message: e.Message}
	}
	return err
}

// endedByContext reports whether a request failed only because ctx ended. The cause may
// be an [*Error], but then it is another request's, and this one may have succeeded.
func endedByContext(ctx context.Context, err error) bool { return errors.Is(context.Cause(ctx), err) }

func notFound(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status == http.StatusNotFound
}

func sessionGone(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Tag == protocol.TagSessionNotFound
}

// refused reports whether a server has said that a request changed nothing.
func refused(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Status < http.StatusInternalServerError
}

// permanent reports whether a request would only fail in the same way again.
func permanent(err error) bool {
	e, ok := errors.AsType[*Error](err)
	if !ok || !refused(e) {
		return false
	}
	return e.Status != http.StatusRequestTimeout && e.Status != http.StatusTooManyRequests
}
