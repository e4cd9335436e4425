package users

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/token"
)

// maxTokens bounds the tokens of one user that have not expired.
const maxTokens = 200

// ErrNoToken says that a user has no token with an id.
var ErrNoToken = errors.New("no such token")

// Kind says what has made a token, and is empty if someone asked for it. Its values are stored.
// If a user has too many tokens, one with a kind takes the place of the oldest of that kind.
type Kind string

// Token is what may be shown of one of a user's tokens.
type Token struct {
	token.Info
	// Parent is the id of the token that this one ends with, if any.
	Parent string `json:"parent,omitempty"`
	Kind   Kind   `json:"kind,omitempty"`
}

type storedToken struct {
	Token
	Hash string `json:"hash"`
}

// NewToken describes a token that is to be made. Every field is optional.
type NewToken struct {
	Label   string
	Expires time.Time
	// Parent is the id of another of the user's tokens. The new one expires no later, and is
	// revoked with it. Set it whenever a token is what proves the right to the new one.
	Parent string
	Kind   Kind
}

// Issue makes a token for a user. Its secret is returned this once, and stored only as a hash.
func (r *Registry) Issue(ctx context.Context, id string, n NewToken) (t Token, secret string, err error) {
	info, secret, err := token.New(n.Label, n.Expires)
	if err != nil {
		return Token{}, "", invalid("%w", err)
	}
	fresh := storedToken{Token: Token{Info: info, Parent: n.Parent, Kind: n.Kind}, Hash: token.Hash(secret)}
	s, err := r.update(ctx, id, func(s *stored) error { return s.add(fresh) })
	if err != nil {
		return Token{}, "", err
	}
	return s.Tokens[len(s.Tokens)-1].Token, secret, nil
}

func (s *stored) add(t storedToken) error {
	if s.Removed != nil {
		return noUser(s.Name)
	}
	s.Tokens = slices.DeleteFunc(s.Tokens, func(old storedToken) bool { return old.Expired(t.Issued) })
	if t.Kind != "" && len(s.Tokens) >= maxTokens {
		oldest := slices.IndexFunc(s.Tokens, func(old storedToken) bool { return old.Kind == t.Kind && old.ID != t.Parent })
		if oldest >= 0 {
			s.revoke(s.Tokens[oldest].ID)
		}
	}
	if len(s.Tokens) >= maxTokens {
		return fmt.Errorf("%w: a user has at most %d tokens, so revoke one first", session.ErrLimit, maxTokens)
	}
	if t.Parent != "" {
		i := slices.IndexFunc(s.Tokens, func(old storedToken) bool { return old.ID == t.Parent })
		if i < 0 {
			return token.ErrUnknown
		}
		if limit := s.Tokens[i].Expires; !limit.IsZero() && !t.Expired(limit) {
			t.Expires = limit
		}
	}
	s.Tokens = append(s.Tokens, t)
	return nil
}

// Revoke ends one of a user's tokens with all that descend from it, and returns them.
// It takes the token's id or its secret, and gives [ErrNoToken] if the user has no such token.
func (r *Registry) Revoke(ctx context.Context, id, tokenID string) (revoked []Token, err error) {
	tokenID = token.ID(tokenID)
	_, err = r.update(ctx, id, func(s *stored) error {
		revoked = s.revoke(tokenID)
		if len(revoked) == 0 {
			return fmt.Errorf("%w: %.20q", ErrNoToken, tokenID)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return revoked, nil
}

// revoke needs only one pass, since a token comes after its parent.
func (s *stored) revoke(id string) (revoked []Token) {
	gone := map[string]bool{}
	var kept []storedToken
	for _, t := range s.Tokens {
		if t.ID == id || gone[t.Parent] {
			gone[t.ID] = true
			revoked = append(revoked, t.Token)
		} else {
			kept = append(kept, t)
		}
	}
	s.Tokens = kept
	return revoked
}

// Tokens returns a user's tokens that have not expired, the oldest first.
func (r *Registry) Tokens(ctx context.Context, id string) ([]Token, error) {
	if err := r.Sync(ctx); err != nil {
		return nil, err
	}
	e, err := r.byID(id)
	if err != nil {
		return nil, err
	}
	var tokens []Token
	for _, t := range e.Tokens {
		if !t.Expired(time.Now()) {
			tokens = append(tokens, t.Token)
		}
	}
	return tokens, nil
}
