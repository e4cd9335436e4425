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

// These bound one user's tokens that have not expired: those that were asked for, and those of each kind.
const (
	maxTokens = 200
	maxOfKind = 20
)

// ErrNoToken says that a user has no token with an id.
var ErrNoToken = errors.New("no such token")

// Kind says what has made a token, and is empty if someone asked for it. Its values are stored.
// If a user has too many of a kind, a new one takes the place of the oldest.
type Kind string

// The kinds of token.
const (
	// Browser and Terminal come from signing in through an issuer.
	Browser  Kind = "browser"
	Terminal Kind = "terminal"
	// PairingCode lets nobody in, and is there to be replaced by one that is Paired.
	PairingCode Kind = "code"
	Paired      Kind = "paired"
)

// Token is what may be shown of one of a user's tokens.
type Token struct {
	token.Info
	// Parent is the id of the token that this one ends with, if any.
	Parent string `json:"parent,omitempty"`
	Kind   Kind   `json:"kind,omitempty"`
	// Proof is for [Token.FitsPassword], and is not shown.
	Proof string `json:"proof,omitempty"`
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
	if err := s.makeRoom(t.Token); err != nil {
		return err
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

// makeRoom counts each kind apart, so that signing in neither fails nor uses up the tokens that are asked for.
func (s *stored) makeRoom(t Token) error {
	alike := slices.DeleteFunc(slices.Clone(s.Tokens), func(old storedToken) bool { return old.Kind != t.Kind })
	if t.Kind == "" && len(alike) >= maxTokens {
		return fmt.Errorf("%w: a user has at most %d tokens, so revoke one first", session.ErrLimit, maxTokens)
	}
	if t.Kind != "" && len(alike) >= maxOfKind {
		oldest := slices.IndexFunc(alike, func(old storedToken) bool { return old.ID != t.Parent })
		s.revoke(alike[oldest].ID)
	}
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
