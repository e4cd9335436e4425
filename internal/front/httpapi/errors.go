package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/identity/users"
)

var errClosing = fmt.Errorf("%w: it is shutting down", session.ErrUnavailable)

func refusal(status int, tag, message string) *protocol.Error {
	return &protocol.Error{Status: status, Tag: tag, Message: message}
}

func invalid(kind, message string) *protocol.Error {
	return &protocol.Error{Status: http.StatusBadRequest, Tag: protocol.TagInvalidRequest, Message: message, Kind: kind}
}

func invalidAt(kind, message, path string) *protocol.Error {
	if path != "" {
		message += "\n  at " + path
	}
	return invalid(kind, message)
}

func emptyField(name string) *protocol.Error {
	return invalidAt(protocol.KindPayload, "Expected a value that is not empty", `["`+name+`"]`)
}

func invalidCursor(message string) *protocol.Error {
	return refusal(http.StatusBadRequest, protocol.TagInvalidCursor, message)
}

func notFound(tag, what, id string) *protocol.Error {
	return refusal(http.StatusNotFound, tag, what+" not found: "+id)
}

func noSession(id string) *protocol.Error {
	e := notFound(protocol.TagSessionNotFound, "Session", id)
	e.SessionID = id
	return e
}

func noMessage(sessionID, id string) *protocol.Error {
	e := notFound(protocol.TagMessageNotFound, "Message", id)
	e.SessionID = sessionID
	e.MessageID = id
	return e
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if e, ok := errors.AsType[*protocol.WorktreeError](err); ok {
		_ = s.reply(w, http.StatusBadRequest, e) // strings always encode
		return
	}
	if errors.Is(err, session.ErrForbidden) && identity.From(r.Context()).Member() {
		s.host.Audit.Refuse(r.Context(), audit.Entry{Action: "route.call", Target: r.Pattern, Detail: err.Error()})
	}
	e := toAPIError(r, err)
	if s.closing() {
		w.Header().Set(protocol.DrainingHeader, "true")
	}
	switch e.Status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	case http.StatusInternalServerError:
		s.log.Error("request failed", zap.String("route", r.Pattern), zap.Error(err))
	}
	_ = s.reply(w, e.Status, e) // strings always encode
}

// toAPIError returns the response for err.
func toAPIError(r *http.Request, err error) *protocol.Error {
	if e, ok := errors.AsType[*protocol.Error](err); ok {
		return e
	}
	if cause := context.Cause(r.Context()); errors.Is(err, context.Canceled) && endsAccess(cause) {
		err = cause
	}
	if e := userError(err); e != nil {
		return e
	}
	switch {
	case errors.Is(err, session.ErrUnavailable):
		return refusal(http.StatusServiceUnavailable, protocol.TagUnavailable, err.Error())
	case errors.Is(err, context.Canceled): // Either the client has left, or the server is closing.
		return toAPIError(r, errClosing)
	case errors.Is(err, session.ErrForbidden):
		return refusal(http.StatusForbidden, protocol.TagForbidden, err.Error())
	case errors.Is(err, session.ErrUnknownWorkspace) && r.PathValue("sessionID") != "":
		// The session exists, and a 404 would tell its client otherwise.
		return refusal(http.StatusConflict, protocol.TagConflict, err.Error())
	case errors.Is(err, session.ErrUnknownWorkspace) && r.PathValue("workspaceID") != "":
		return refusal(http.StatusNotFound, protocol.TagWorkspaceNotFound, err.Error())
	case errors.Is(err, session.ErrInvalid), errors.Is(err, session.ErrUnknownWorkspace), errors.Is(err, session.ErrNoDirectory):
		if r.Method == http.MethodGet || r.Method == http.MethodDelete {
			return invalid(protocol.KindQuery, err.Error())
		}
		return invalid(protocol.KindPayload, err.Error())
	case errors.Is(err, session.ErrNotFound):
		return noSession(r.PathValue("sessionID"))
	case errors.Is(err, session.ErrNoEntry), errors.Is(err, session.ErrSettled):
		return noEntry(r, errors.Is(err, session.ErrSettled))
	case errors.Is(err, session.ErrBusy):
		e := refusal(http.StatusConflict, protocol.TagSessionBusy, err.Error())
		e.SessionID = r.PathValue("sessionID")
		return e
	case errors.Is(err, session.ErrConflict):
		return refusal(http.StatusConflict, protocol.TagConflict, err.Error())
	case errors.Is(err, session.ErrLimit):
		return refusal(http.StatusTooManyRequests, protocol.TagTooManyRequests, err.Error())
	}
	return refusal(http.StatusInternalServerError, protocol.TagUnknown, err.Error())
}

// noEntry returns the error for a message, approval, form or inbox item that r's path names,
// and that is missing or already settled.
func noEntry(r *http.Request, settled bool) (e *protocol.Error) {
	message := r.PathValue("messageID")
	request := r.PathValue("requestID")
	form := r.PathValue("formID")
	switch {
	case message != "":
		e = noMessage(r.PathValue("sessionID"), message)
	case request != "":
		e = notFound(protocol.TagPermissionNotFound, "Permission request", request)
		e.RequestID = request
	case form != "" && settled:
		e = refusal(http.StatusConflict, protocol.TagFormAlreadySettled, "Form already settled: "+form)
		e.ID = form
	case form != "":
		e = notFound(protocol.TagFormNotFound, "Form", form)
		e.ID = form
	default:
		e = notFound(protocol.TagItemNotFound, "Inbox item", r.PathValue("inboxID"))
		e.ID = r.PathValue("inboxID")
	}
	return e
}

// endsAccess reports whether an error is a cause that [users.Registry.Hold] gives.
func endsAccess(cause error) bool {
	return errors.Is(cause, token.ErrUnknown) || errors.Is(cause, token.ErrExpired) || errors.Is(cause, session.ErrUnavailable)
}

// userError returns the response for an error about users or tokens, and nil for any other.
func userError(err error) *protocol.Error {
	switch {
	case errors.Is(err, token.ErrUnknown), errors.Is(err, token.ErrExpired):
		return refusal(http.StatusUnauthorized, protocol.TagUnauthorized, errNoCredentials.Message+": "+err.Error())
	case errors.Is(err, token.ErrTooManyGuesses):
		return refusal(http.StatusTooManyRequests, protocol.TagTooManyRequests, err.Error())
	case errors.Is(err, users.ErrNoUser):
		return refusal(http.StatusNotFound, protocol.TagUserNotFound, err.Error())
	case errors.Is(err, users.ErrNoToken):
		return refusal(http.StatusNotFound, protocol.TagTokenNotFound, err.Error())
	}
	return nil
}
