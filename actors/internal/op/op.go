// Package op holds the requests that can be made of a session, and their replies.
//
// It guarantees that each request has one type of reply, which [Ask] returns, and
// that requests, replies and the kinds of their errors arrive on another node as
// they were sent. Their wire names are fixed in wire.go, so a Go type can be renamed
// freely. A request for a session on this node is never encoded.
package op

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/identity"
)

// ErrClosing refuses a request to a host that has begun to close.
var ErrClosing = fmt.Errorf("%w: it is shutting down", session.ErrUnavailable)

// ErrNotAdmitted answers a prompt that an interrupt has reached before its admission.
var ErrNotAdmitted = fmt.Errorf("%w: the prompt was interrupted while it was prepared, and was not admitted", session.ErrConflict)

// Request is one of the request types of this package. It is plain data.
type Request interface{ request() }

// Reply is one of the reply types of this package.
type Reply interface{ reply() }

// Returning is a request whose reply is an R.
type Returning[R Reply] interface {
	Request
	returns(R)
}

// Envelope is a request on its way to a session.
type Envelope struct {
	Session string
	Caller  identity.Caller
	Request Request
}

// Sessions reaches any session, on whichever node owns it.
type Sessions interface {
	// Send has a request performed, and returns its reply. If ctx ends first, the
	// request may be performed all the same.
	Send(ctx context.Context, e Envelope) (Reply, error)
	// Wake sends w and does not wait. A wake may be lost, which the sweep makes up for.
	Wake(id string, w Wake)
}

// Ask performs a request on a session, for the caller in ctx.
func Ask[R Reply](ctx context.Context, s Sessions, id string, r Returning[R]) (R, error) {
	var none R
	if !ids.Valid("ses", id) {
		return none, fmt.Errorf("%w: %.300q", session.ErrNotFound, id)
	}
	if err := ctx.Err(); err != nil {
		return none, err
	}
	reply, err := s.Send(ctx, Envelope{Session: id, Caller: identity.From(ctx), Request: r})
	if err != nil {
		return none, err
	}
	return reply.(R), nil
}

// Do has a session decide a command that needs nothing else, such as a change of title.
func Do(ctx context.Context, s Sessions, id string, cmd lifecycle.Command) error {
	request := Command{cmd}
	// One node would need no name, so a missing one would show only in a cluster.
	if _, err := Name(request); err != nil {
		return err
	}
	_, err := Ask(ctx, s, id, request)
	return err
}

// Temporary reports whether a request that has failed with err may succeed later.
func Temporary(err error) bool {
	return errors.Is(err, session.ErrUnavailable) || errors.Is(err, session.ErrLimit)
}
