package client

import (
	"context"
	"errors"
	"net/http"

	"github.com/troupe/troupe/internal/front/protocol"
)

// The ways in which a turn can end without an outcome of success or failure.
// Test for them with [errors.Is]. A turn that fails ends with a [*session.Failure].
var (
	// ErrInterrupted means that someone stopped the turn, or discarded its prompt.
	ErrInterrupted = errors.New("the turn was interrupted")
	// ErrDeleted means that the turn's session is gone.
	ErrDeleted = errors.New("the session was deleted")
	// ErrLost means that the client cannot follow the turn, which may well go on.
	ErrLost = errors.New("the event stream was lost and could not reconnect")
	// ErrExited means that the process of an owned server has ended.
	ErrExited = errors.New("the server has exited")
	// ErrClosed means that the client was closed, or the turn detached.
	ErrClosed = errors.New("the client has let go")
)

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

// public turns a refusal into the type that callers can name.
func public(err error) error {
	if e, ok := errors.AsType[*protocol.Error](err); ok {
		return &Error{Status: e.Status, Tag: e.Tag, Message: e.Message}
	}
	return err
}

// cutShort reports whether a request has failed with ctx's cause. That says nothing
// about this request, though it may be another's refusal.
func cutShort(ctx context.Context, err error) bool { return errors.Is(context.Cause(ctx), err) }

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

// final reports whether a request would only fail in the same way again.
func final(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && refused(e) && e.Status != http.StatusRequestTimeout && e.Status != http.StatusTooManyRequests
}
