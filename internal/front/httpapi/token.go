package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/identity/users"
)

// maxExpiresIn is a hundred years, in seconds.
const maxExpiresIn = 100 * 365 * 24 * 60 * 60

type tokenCreation struct {
	inUser
	Body *protocol.NewToken
}

func (s *Server) createToken(ctx context.Context, in tokenCreation) (created protocol.Data[protocol.Token], err error) {
	var n users.NewToken
	if in.Body != nil {
		n.Label = in.Body.Label
		n.Expires, err = expiryOf(*in.Body)
		if err != nil {
			return created, err
		}
	}
	access, member := accessOf(ctx), identity.From(ctx).Member()
	if member && access == nil {
		return created, refusal(http.StatusForbidden, protocol.TagForbidden, "A member's token can be made only with another, or by an admin")
	}
	u, err := s.userNamed(ctx, in.Name)
	if err != nil {
		return created, err
	}
	// An admin's sign-in too must not be made to last for ever by trading it for a token.
	if member || access != nil && access.User == u.ID && (access.Token.Kind != "" || access.Token.Parent != "") {
		n.Parent = access.Token.ID
	}
	t, secret, err := s.host.Users.Issue(ctx, u.ID, n)
	if err != nil {
		return created, err
	}
	s.host.Audit.Record(ctx, audit.Entry{Action: "token.create", Subject: u.ID, Target: t.ID, Detail: t.Label})
	created.Data = tokenOf(t)
	created.Data.Token = secret
	return created, nil
}

func expiryOf(n protocol.NewToken) (time.Time, error) {
	switch {
	case n.Expires != nil && n.ExpiresIn != nil:
		return time.Time{}, invalid(protocol.KindPayload, "Expected expires or expiresIn, and not both")
	case n.Expires != nil && *n.Expires <= 0:
		return time.Time{}, invalidAt(protocol.KindPayload, "Expected a time to come, in milliseconds since 1970", `["expires"]`)
	case n.Expires != nil:
		return time.UnixMilli(int64(*n.Expires)), nil
	case n.ExpiresIn == nil:
		return time.Time{}, nil
	case *n.ExpiresIn < 1 || *n.ExpiresIn > maxExpiresIn:
		return time.Time{}, invalidAt(protocol.KindPayload, fmt.Sprintf("Expected 1 to %d seconds", int64(maxExpiresIn)), `["expiresIn"]`)
	}
	return time.Now().Add(time.Duration(*n.ExpiresIn) * time.Second), nil
}

func (s *Server) listTokens(ctx context.Context, in inUser) (list protocol.Data[[]protocol.Token], err error) {
	u, err := s.userNamed(ctx, in.Name)
	if err != nil {
		return list, err
	}
	tokens, err := s.host.Users.Tokens(ctx, u.ID)
	return data(orEmpty(each(tokens, tokenOf))), err
}

type inToken struct {
	inUser
	Token string `path:"tokenID"`
}

func (s *Server) revokeToken(ctx context.Context, in inToken) error {
	u, err := s.userNamed(ctx, in.Name)
	if err != nil {
		return err
	}
	revoked, err := s.host.Users.Revoke(ctx, u.ID, in.Token)
	if err != nil {
		return err
	}
	entry := audit.Entry{Action: "token.revoke", Subject: u.ID, Target: revoked[0].ID, Detail: revoked[0].Label}
	if len(revoked) > 1 {
		entry.Detail += fmt.Sprintf(" (and %d that it has made)", len(revoked)-1)
	}
	s.host.Audit.Record(context.WithoutCancel(ctx), entry) // The token may be the request's own.
	return nil
}

func tokenOf(t users.Token) protocol.Token {
	return protocol.Token{
		ID:      t.ID,
		Label:   t.Label,
		Created: millisOf(t.Issued),
		Expires: millisOf(t.Expires),
		Parent:  t.Parent,
		Kind:    string(t.Kind),
	}
}
