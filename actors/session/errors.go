package session

import "errors"

// The kinds of error that a host's methods return. Test with [errors.Is]; the
// error's own text names the cause.
var (
	// ErrInvalid is a request that is wrong in itself.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound is a session that never existed or was deleted.
	ErrNotFound = errors.New("session not found")
	// ErrNoEntry is a message, inbox item, approval, question, command or skill that does not exist.
	ErrNoEntry = errors.New("not found")
	// ErrNoDirectory is a workspace that does not exist.
	ErrNoDirectory = errors.New("directory not found")
	// ErrUnknownWorkspace is a managed workspace that never existed or was deleted.
	ErrUnknownWorkspace = errors.New("workspace not found")
	// ErrForbidden is a request that the host's config does not allow.
	ErrForbidden = errors.New("forbidden")
	// ErrConflict is a request that the session's history or state rules out.
	ErrConflict = errors.New("conflict")
	// ErrBusy is a request that must wait until the session's turn is over.
	ErrBusy = errors.New("session is busy")
	// ErrSettled is an answer to an approval or a question that already has one.
	ErrSettled = errors.New("already settled")
	// ErrLimit is a queue that is full. Nothing changed; try again later.
	ErrLimit = errors.New("limit reached")
	// ErrUnavailable is a host that is shutting down or cannot write. The request
	// may have taken effect, and is safe to repeat under the same id.
	ErrUnavailable = errors.New("host unavailable")
)
