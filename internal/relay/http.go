package relay

import (
	"embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/front/webui"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// page is the viewer's web page. It is served without a token, since it holds no user's data.
//
//go:embed page
var page embed.FS

// A refusal is an error whose status and message are sent to the client.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var (
	errInvalidBody  = refusal{http.StatusBadRequest, wire.InvalidBody}
	errBadToken     = refusal{http.StatusUnauthorized, "Invalid or missing token"}
	errExpiredToken = refusal{http.StatusUnauthorized, "The token has expired"}
	errBadTicket    = refusal{http.StatusUnauthorized, "Invalid or expired ticket"}
	errNoUpgrade    = refusal{http.StatusUpgradeRequired, "Expected a WebSocket upgrade"}
	errTooMany      = refusal{http.StatusTooManyRequests, "Too many requests"}
)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	const session = wire.PathRegister + "/{id}"
	mux.Handle("GET "+wire.PathUser, jsonRoute(s, (*hub).getUser))
	mux.Handle("GET "+wire.PathSessions, jsonRoute(s, (*hub).getSessions))
	mux.Handle("GET "+wire.PathInstances, jsonRoute(s, (*hub).getInstances))
	mux.Handle("POST "+wire.PathTicket, jsonRoute(s, s.postTicket))
	mux.Handle("POST "+wire.PathRegister, jsonRoute(s, (*hub).register))
	mux.Handle("GET "+session, jsonRoute(s, (*hub).getSession))
	mux.Handle("DELETE "+session, jsonRoute(s, (*hub).deleteSession))
	mux.Handle("POST "+session+"/ingest", jsonRoute(s, s.ingest))
	mux.Handle("POST "+session+"/title", jsonRoute(s, (*hub).postTitle))
	mux.Handle("POST "+session+"/rename-notify", jsonRoute(s, (*hub).postRename))
	mux.Handle("GET "+wire.PathHost, s.guard(s.acceptHost))
	mux.Handle("GET "+wire.PathViewer, s.guard(s.acceptViewer))
	mux.Handle("/api/", s.guard(func(http.ResponseWriter, *http.Request) error {
		return refusal{http.StatusNotFound, "The relay has no such route"}
	}))
	mux.Handle("/", webui.Handler(page))
	return mux
}

// guard keeps the store open while handle runs, and turns its error into a response.
func (s *Server) guard(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := s.beginWork(); err != nil {
			s.replyError(w, r, err)
			return
		}
		defer s.work.Done()
		if err := handle(w, r); err != nil {
			s.replyError(w, r, err)
		}
	})
}

// replyError logs the route's pattern and never the URL, which may hold a token.
func (s *Server) replyError(w http.ResponseWriter, r *http.Request, err error) {
	route := zap.String("route", r.Pattern)
	refused, ok := errors.AsType[refusal](err)
	switch {
	case ok:
		s.log.Debug("refused a request", route, zap.String("from", r.RemoteAddr), zap.Error(err))
	case errors.Is(err, errClosed):
		refused = refusal{http.StatusServiceUnavailable, "The relay is stopping"}
	default:
		s.log.Error("a request failed", route, zap.Error(err))
		refused = refusal{http.StatusInternalServerError, "The relay failed; its log says why"}
	}
	// A client that is still sending would see only a reset. The read timeout bounds this.
	_, _ = io.CopyN(io.Discard, r.Body, maxIngestBytes)
	reply(w, refused.status, wire.Failure{Error: refused.message})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(wire.JSON(body)) // This fails only if the client is gone.
}

// A request is an authenticated HTTP request.
type request struct {
	*http.Request
	token store.Token
}

func (r *request) decode(body any, limit int) error {
	text, err := io.ReadAll(io.LimitReader(r.Body, int64(limit)+1))
	if len(text) > limit {
		return refusal{http.StatusRequestEntityTooLarge, "The body is too large"}
	}
	if err != nil {
		return errInvalidBody
	}
	if err := json.Unmarshal(text, body); err != nil {
		return errInvalidBody
	}
	return nil
}

// ingest reserves memory for the body before it is read. No other route takes a large body.
func (s *Server) ingest(h *hub, r *request) (acknowledgement, error) {
	size := r.ContentLength
	if size < 0 || size > maxIngestBytes {
		size = maxIngestBytes
	}
	claim, err := s.bodies.Claim(r.Context(), inflight.Body, size)
	if err != nil {
		return acknowledgement{}, errTooMany
	}
	defer claim.Release()
	return h.ingest(r)
}

func (s *Server) postTicket(_ *hub, r *request) (wire.Ticket, error) {
	return s.tickets.issue(r.token), nil
}

// authenticate returns the token with a secret that a request has brought, and slows a wrong guess.
func (s *Server) authenticate(r *http.Request, secret string) (store.Token, error) {
	t, found, err := s.store.Authenticate(secret)
	switch {
	case err != nil:
		return t, err
	case found && t.Expired(time.Now()):
		return t, errExpiredToken
	case found:
		return t, nil
	case secret == "":
		return t, errBadToken
	}
	if err := s.guesses.Wait(r.Context(), r.RemoteAddr, false); err != nil {
		return t, errTooMany
	}
	return t, errBadToken
}

// charge takes points from the rate limit of a token's user, and returns that user's hub.
func (s *Server) charge(t store.Token, points int) (*hub, error) {
	h, err := s.hub(t.User)
	if err != nil {
		return nil, err
	}
	allowed := h.limiter.AllowN(time.Now(), points)
	if !allowed {
		return nil, errTooMany
	}
	return h, nil
}

// jsonRoute returns a handler that authenticates a request, applies its user's limits,
// and replies with handle's result as JSON.
func jsonRoute[T any](s *Server, handle func(*hub, *request) (T, error)) http.Handler {
	return s.guard(func(w http.ResponseWriter, r *http.Request) error {
		t, err := s.authenticate(r, token.Bearer(r))
		if err != nil {
			return err
		}
		h, err := s.charge(t, 1)
		if err != nil {
			return err
		}
		select {
		case h.requests <- struct{}{}:
			defer func() { <-h.requests }()
		default:
			return errTooMany
		}
		body, err := handle(h, &request{Request: r, token: t})
		if err != nil {
			return err
		}
		reply(w, http.StatusOK, body)
		return nil
	})
}
