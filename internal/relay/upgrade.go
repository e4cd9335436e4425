package relay

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/relay/internal/store"
	"github.com/troupe/troupe/internal/relay/wire"
)

func (s *Server) acceptHost(w http.ResponseWriter, r *http.Request) error {
	t, err := s.authenticate(r, cmp.Or(r.URL.Query().Get("token"), token.Bearer(r)))
	if err != nil {
		return err
	}
	if err := checkUpgrade(r); err != nil {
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
	id := r.URL.Query().Get("connectionId")
	if id == "" || len(id) > wire.MaxID || strings.ContainsFunc(id, unprintable) {
		return refusal{http.StatusBadRequest, "A connectionId of 1 to 128 printable ASCII characters is required"}
	}
	return nil
}

func unprintable(r rune) bool { return r <= ' ' || r > '~' }

// accept upgrades a request to a WebSocket, and serves it until it is closed.
func (s *Server) accept(
	w http.ResponseWriter, r *http.Request, t store.Token, role string, serve func(*hub, *peer),
) error {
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
	// The origin needs no check: a socket is opened with a token or a ticket, never with a
	// cookie or another credential that a browser adds by itself.
	socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		log.Debug("refused an upgrade", zap.Error(err))
		return nil // Accept has already written the response.
	}
	if !t.Expires.IsZero() {
		expiry := time.AfterFunc(time.Until(t.Expires), func() { h.disconnectToken(t) })
		defer expiry.Stop()
	}
	serve(h, &peer{
		id:     id,
		token:  t,
		socket: socket,
		log:    log,
		wake:   make(chan struct{}, 1),
		done:   make(chan struct{}),
	})
	return nil
}
