package httpapi

import (
	"cmp"
	"context"
	"errors"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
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
		return s.mayUseLocation(ctx, s.directoryOf(locationIn(r)))
	case sessionOwner:
		return s.mayUseSession(ctx, cmp.Or(r.PathValue("sessionID"), r.URL.Query().Get("sessionID")))
	case workspaceOwner:
		return s.mayUseWorkspace(ctx, r.PathValue("workspaceID"))
	}
	return errNoRule
}

// locationIn reads a request's location as [bind] will. That refuses a repeated parameter.
func locationIn(r *http.Request) atLocation {
	return atLocation{Directory: r.URL.Query().Get("location[directory]"), Header: r.Header.Get("x-opencode-directory")}
}

// mayUseSession gives one answer for another's session and for none, whatever else is wrong with the request.
func (s *Server) mayUseSession(ctx context.Context, id string) error {
	owner, err := s.host.Owner(ctx, id)
	if errors.Is(err, session.ErrNotFound) || (err == nil && !identity.From(ctx).Sees(owner)) {
		return noSession(id)
	}
	return err
}
