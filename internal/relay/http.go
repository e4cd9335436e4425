package relay

import (
	"cmp"
	"embed"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/front/webui"
	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

// page is the viewer. It needs no token, and holds nothing of any user's.
//
//go:embed page
var page embed.FS

// A refusal is an error that a client is told.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

var (
	errInvalidBody = refusal{http.StatusBadRequest, wire.InvalidBody}
	errBadToken    = refusal{http.StatusUnauthorized, "Invalid or missing token"}
	errBadTicket   = refusal{http.StatusUnauthorized, "Invalid or expired ticket"}
	errNoUpgrade   = refusal{http.StatusUpgradeRequired, "Expected a WebSocket upgrade"}
	errTooMany     = refusal{http.StatusTooManyRequests, "Too many requests"}
)

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	const session = wire.PathRegister + "/{id}"
	for pattern, handle := range map[string]func(*hub, *request) (any, error){
		"GET " + wire.PathUser:               (*hub).getUser,
		"GET " + wire.PathSessions:           (*hub).getSessions,
		"GET " + wire.PathInstances:          (*hub).getInstances,
		"POST " + wire.PathTicket:            func(_ *hub, r *request) (any, error) { return s.tickets.issue(r.token), nil },
		"POST " + wire.PathRegister:          (*hub).register,
		"GET " + session:                     (*hub).getSession,
		"DELETE " + session:                  (*hub).deleteSession,
		"POST " + session + "/ingest":        s.ingest,
		"POST " + session + "/title":         (*hub).postTitle,
		"POST " + session + "/rename-notify": (*hub).postRename,
	} {
		mux.Handle(pattern, s.guard(func(w http.ResponseWriter, r *http.Request) error { return s.call(w, r, handle) }))
	}
	mux.Handle("GET "+wire.PathHost, s.guard(s.acceptHost))
	mux.Handle("GET "+wire.PathViewer, s.guard(s.acceptViewer))
	mux.Handle("/api/", s.guard(func(http.ResponseWriter, *http.Request) error {
		return refusal{http.StatusNotFound, "The relay has no such route"}
	}))
	mux.Handle("/", webui.Handler(page))
	return mux
}

// guard keeps the store open for a handler, and answers with its error. It logs
// the route's pattern and never the address, which may hold a token.
func (s *Server) guard(handle func(http.ResponseWriter, *http.Request) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		err := s.enter()
		if err == nil {
			defer s.work.Done()
			err = handle(w, r)
		}
		if err == nil {
			return
		}
		refused, ok := errors.AsType[refusal](err)
		switch {
		case ok:
			s.log.Debug("refused a request", zap.String("route", r.Pattern), zap.String("from", r.RemoteAddr), zap.Error(err))
		case errors.Is(err, errClosed):
			refused = refusal{http.StatusServiceUnavailable, "The relay is stopping"}
		default:
			s.log.Error("a request failed", zap.String("route", r.Pattern), zap.Error(err))
			refused = refusal{http.StatusInternalServerError, "The relay failed; its log says why"}
		}
		reply(w, refused.status, wire.Failure{Error: refused.message})
	})
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(wire.JSON(body)) // The client is gone.
}

// A request is one whose token is good.
type request struct {
	*http.Request
	token store.Token
}

func (r *request) decode(body any, limit int) error {
	text, err := io.ReadAll(io.LimitReader(r.Body, int64(limit)+1))
	if len(text) > limit {
		return refusal{http.StatusRequestEntityTooLarge, "The body is too large"}
	}
	if err != nil || json.Unmarshal(text, body) != nil {
		return errInvalidBody
	}
	return nil
}

// ingest claims room for the one kind of body that may be large.
func (s *Server) ingest(h *hub, r *request) (any, error) {
	size := r.ContentLength
	if size < 0 || size > maxIngestBytes {
		size = maxIngestBytes
	}
	claim, err := s.bodies.Claim(r.Context(), inflight.Body, size)
	if err != nil {
		return nil, errTooMany
	}
	defer claim.Release()
	return h.ingest(r)
}

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

func (s *Server) authenticate(secret string) (store.Token, error) {
	t, ok, err := s.store.Authenticate(secret)
	if err == nil && !ok {
		err = errBadToken
	}
	return t, err
}

// charge returns the hub of a token's user, if its budget has the points.
func (s *Server) charge(t store.Token, points int) (*hub, error) {
	h, err := s.hub(t.User)
	if err == nil && !h.budget.AllowN(time.Now(), points) {
		return nil, errTooMany
	}
	return h, err
}

func (s *Server) call(w http.ResponseWriter, r *http.Request, handle func(*hub, *request) (any, error)) error {
	t, err := s.authenticate(bearer(r))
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
	body, err := handle(h, &request{r, t})
	if err == nil {
		reply(w, http.StatusOK, body)
	}
	return err
}

func (s *Server) acceptHost(w http.ResponseWriter, r *http.Request) error {
	t, err := s.authenticate(cmp.Or(r.URL.Query().Get("token"), bearer(r)))
	if err = cmp.Or(err, checkUpgrade(r)); err != nil {
		return err
	}
	return s.accept(w, r, t, "host", (*hub).serveHost)
}

func (s *Server) acceptViewer(w http.ResponseWriter, r *http.Request) error {
	if err := checkUpgrade(r); err != nil {
		return err
	}
	t, ok := s.tickets.redeem(r.URL.Query().Get("ticket"))
	if !ok {
		return errBadTicket
	}
	return s.accept(w, r, t, "viewer", (*hub).serveViewer)
}

func checkUpgrade(r *http.Request) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return errNoUpgrade
	}
	if id := r.URL.Query().Get("connectionId"); id == "" || len(id) > wire.MaxID || strings.ContainsFunc(id, unprintable) {
		return refusal{http.StatusBadRequest, "A connectionId of 1 to 128 printable ASCII characters is required"}
	}
	return nil
}

func unprintable(r rune) bool { return r <= ' ' || r > '~' }

func (s *Server) accept(w http.ResponseWriter, r *http.Request, t store.Token, role string, serve func(*hub, *peer)) error {
	h, err := s.charge(t, socketCost)
	if err != nil {
		return err
	}
	if err := connlimit.Hold(r.Context()); err != nil {
		w.Header().Set("Connection", "close")
		return refusal{http.StatusTooManyRequests, "The relay has too many connections"}
	}
	id := r.URL.Query().Get("connectionId")
	log := h.log.With(zap.String(role, id), zap.String("tokenId", t.ID))
	// Any origin will do: no cookie or other ambient credential opens a socket.
	if socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true}); err != nil {
		log.Debug("refused an upgrade", zap.Error(err)) // Accept has answered.
	} else {
		serve(h, &peer{id: id, token: t, socket: socket, log: log, wake: make(chan struct{}, 1), done: make(chan struct{})})
	}
	return nil
}
