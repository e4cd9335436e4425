package httpapi

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
)

const (
	connectPath = "/auth/connect/"
	pairAction  = "signin.pair"
)

// errNoCode has OpenCode's words.
var errNoCode = refusal(http.StatusUnauthorized, protocol.TagUnauthorized, "Pairing link expired or already used")

func pairRoutes() []route {
	connect := pageRoute("GET "+connectPath+"{code}", "server.connect",
		"Redeem a pairing code: for a cookie in a browser, and otherwise for a token", (*Server).connect)
	connect.out = reflect.TypeFor[protocol.PairingSession]()
	return []route{
		jsonRoute(ownOnly, "POST /api/pair", "server.pair", "Make a code for a pairing link, which works once", (*Server).pair),
		connect,
	}
}

func (s *Server) pair(ctx context.Context, _ none) (protocol.PairingCode, error) {
	access := accessOf(ctx)
	if access == nil {
		return protocol.PairingCode{}, refusal(http.StatusForbidden, protocol.TagForbidden, "Pairing needs the password or a token")
	}
	code, pending, err := s.host.Users.Pair(ctx, *access, s.options.Password)
	if err != nil {
		return protocol.PairingCode{}, err
	}
	s.host.Audit.Record(ctx, audit.Entry{Action: "token.create", Subject: access.User, Target: pending.ID, Detail: pending.Label})
	return protocol.PairingCode{Code: code, ExpiresIn: int(pending.Expires.Sub(pending.Issued) / time.Second)}, nil
}

type inCode struct {
	Code string `path:"code"`
}

func (s *Server) connect(w http.ResponseWriter, r *http.Request, in inCode) error {
	ctx := r.Context()
	access, secret, err := s.host.Users.Redeem(ctx, in.Code, s.options.Password)
	if errors.Is(err, users.ErrNoCode) {
		s.host.Audit.Refuse(ctx, audit.Entry{Action: pairAction, Detail: err.Error()})
		if err := s.guard.wrongTokens.Wait(ctx, r.RemoteAddr, false); err != nil {
			return err
		}
		return errNoCode
	}
	if err != nil {
		return err
	}
	ctx = identity.With(ctx, identity.Caller{Kind: identity.Client, User: access.User, Admin: access.Admin})
	s.host.Audit.Record(ctx, audit.Entry{Action: pairAction, Subject: access.User, Target: access.Token.ID})
	if !wantsPage(r) {
		return s.reply(w, http.StatusOK, protocol.PairingSession{Token: secret})
	}
	enterConsole(w, r, secret, access.Token.Expires, false)
	return nil
}
