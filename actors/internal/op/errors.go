package op

import (
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// errorKinds are the errors that [errors.Is] still finds after a trip between nodes,
// by their wire names. A name never changes.
var errorKinds = map[string]error{
	"unavailable":          session.ErrUnavailable,
	"invalid":              session.ErrInvalid,
	"not-found":            session.ErrNotFound,
	"no-entry":             session.ErrNoEntry,
	"no-directory":         session.ErrNoDirectory,
	"conflict":             session.ErrConflict,
	"busy":                 session.ErrBusy,
	"no-managed-workspace": session.ErrUnknownWorkspace,
	"forbidden":            session.ErrForbidden,
	"settled":              session.ErrSettled,
	"limit":                session.ErrLimit,
	"corrupt":              persistence.ErrCorrupt,
}

// RemoteError is the error with which another node has answered a request.
type RemoteError struct {
	Message string
	// Kinds has the wire names of the errors that it wraps.
	Kinds []string
}

// EncodeError returns err in the form that goes to another node.
func EncodeError(err error) *RemoteError {
	remote := &RemoteError{Message: err.Error()}
	for name, kind := range errorKinds {
		if errors.Is(err, kind) {
			remote.Kinds = append(remote.Kinds, name)
		}
	}
	slices.Sort(remote.Kinds)
	return remote
}

func (e *RemoteError) Error() string { return e.Message }

// Unwrap returns the kinds of error that the original wrapped.
func (e *RemoteError) Unwrap() []error {
	var kinds []error
	for _, name := range e.Kinds {
		if kind, known := errorKinds[name]; known {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// IDTaken refuses a new session its id. It does not say whether the id is another user's or that of a deleted session.
func IDTaken(id string) error {
	return fmt.Errorf("%w: the id %s has been used before; choose another", session.ErrConflict, id)
}
