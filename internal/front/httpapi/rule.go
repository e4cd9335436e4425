package httpapi

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
)

// A rule says whom a route serves. Admins pass every rule, and a route without one serves
// nobody. The OpenAPI document shows it as x-troupe-access.
type rule string

const (
	// anyone needs no credentials.
	anyone rule = "public"
	// anyUser is for a route that tells every user the same.
	anyUser rule = "user"
	// admins answers a member with 403.
	admins rule = "admin"
	// ownOnly serves any user. Its handler must reach only what the caller sees.
	ownOnly rule = "own"
	// inputOwner serves any user. Its handler must check what the body or the query names.
	inputOwner rule = "input"
	// locationUser serves those who may use the request's [atLocation].
	locationUser rule = "location"

	// These serve the owner of what the path names. Any other member gets the answer
	// for an id that does not exist.
	sessionOwner   rule = "session"
	workspaceOwner rule = "workspace"
	taskOwner      rule = "task"
	batchOwner     rule = "batch"
	scheduleOwner  rule = "schedule"
	shellOwner     rule = "shell"
)

var (
	errNoRule    = refusal(http.StatusForbidden, protocol.TagForbidden, "This route has no rule, so it serves nobody")
	errForAdmins = refusal(http.StatusForbidden, protocol.TagForbidden, "Only an admin may do this")
)

// enforce returns why a rule refuses r's caller, or nil. It runs before the body is read, on the
// node that takes the request and again on any node that it is forwarded to.
func (s *Server) enforce(rule rule, r *http.Request) error {
	err := s.refusalBy(rule, r)
	if err != nil {
		s.recordRefusal(r, err)
	}
	return err
}

func (s *Server) refusalBy(rule rule, r *http.Request) error {
	ctx := r.Context()
	if rule == "" {
		return errNoRule
	}
	if !identity.From(ctx).Member() {
		return nil
	}
	switch rule {
	case anyone, anyUser, ownOnly, inputOwner:
		return nil
	case admins:
		return errForAdmins
	case locationUser:
		return s.mayUseLocation(ctx, locationIn(r).named())
	case sessionOwner:
		id := r.PathValue("sessionID")
		return mayUse(ctx, s.host.Owner, id, noSession(id))
	case scheduleOwner:
		id := r.PathValue("scheduleID")
		return mayUse(ctx, s.host.Schedules.Owner, id, scheduleError(session.ErrUnknownSchedule, id))
	case taskOwner:
		return mayName(r, inTask{ID: r.PathValue("taskID")}.explain(session.ErrNotFound))
	case batchOwner:
		return mayName(r, inBatch{ID: r.PathValue("batchID")}.explain(session.ErrNotFound))
	case shellOwner:
		return s.mayUseShell(r)
	case workspaceOwner:
		return s.mayUseWorkspace(ctx, r.PathValue("workspaceID"))
	}
	return errNoRule
}

// locationIn reads a request's location as [bind] will. That refuses a repeated parameter.
func locationIn(r *http.Request) atLocation {
	return atLocation{Directory: r.URL.Query().Get("location[directory]"), Header: r.Header.Get("x-opencode-directory")}
}

// foreignError is the answer for an id that does not exist, given for one that is another user's.
type foreignError struct{ error }

func (e foreignError) Unwrap() error { return e.error }

// mayUse returns absent both for another's id and for one that has no owner, whatever else is wrong with the request.
func mayUse(ctx context.Context, ownerOf func(context.Context, string) (string, error), id string, absent error) error {
	owner, err := ownerOf(ctx, id)
	switch {
	case errors.Is(err, session.ErrNotFound), errors.Is(err, session.ErrUnknownSchedule):
		return absent
	case err == nil && !identity.From(ctx).Sees(owner):
		return foreignError{absent}
	}
	return err
}

// mayName checks the user whom a request names for a task or a batch. Any id is looked for
// among that user's alone, and a member who names none means themselves.
func mayName(r *http.Request, absent error) error {
	user := r.URL.Query().Get("user")
	if user == "" || user == session.AnyUser || identity.From(r.Context()).Sees(user) {
		return nil
	}
	return foreignError{absent}
}

// mayUseShell leaves a background job to its handler, which looks for it among the caller's.
func (s *Server) mayUseShell(r *http.Request) error {
	if err := s.mayUseLocation(r.Context(), locationIn(r).named()); err != nil {
		return err
	}
	id := r.PathValue("shellID")
	names := strings.Split(id, shellIDSeparator)
	if len(names) == 1 {
		return nil
	}
	return mayUse(r.Context(), s.host.Owner, names[1], noShell(id))
}

// recordRefusal puts a rule's refusal in the audit stream. An id that nobody has is no refusal.
func (s *Server) recordRefusal(r *http.Request, err error) {
	_, foreign := errors.AsType[foreignError](err)
	if foreign || errors.Is(err, errForAdmins) || errors.Is(err, errNoRule) {
		s.host.Audit.Refuse(r.Context(), audit.Entry{Action: "route.call", Target: r.Pattern, Detail: r.URL.Path})
	}
}
