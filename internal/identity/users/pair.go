package users

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/identity/token"
)

const (
	// codeLifetime is how long a pairing code can be redeemed, and pairedLifetime how long the
	// token that it gives lasts at most. Both are OpenCode's.
	codeLifetime   = 5 * time.Minute
	pairedLifetime = 30 * 24 * time.Hour
)

// ErrNoCode refuses a pairing code, and does not say whether it ever was one.
var ErrNoCode = errors.New("the pairing link has expired or was already used")

// codeHash is what a code is stored by. No secret's hash looks like it, so a code lets nobody in.
func codeHash(code string) string { return "code:" + token.Hash(code) }

// passwordProof ties a secret to the host's password. It is no help in guessing the password
// for anyone who lacks the secret.
func passwordProof(secret, password string) string { return token.Hash(secret + ":" + password) }

// FitsPassword reports whether the token, whose secret is given, stands under the host's present
// password. One that was paired with the password ends when that changes, as with any parent.
func (t Token) FitsPassword(secret, password string) bool {
	return t.Proof == "" || t.Proof == passwordProof(secret, password)
}

// Pair returns a code that [Registry.Redeem] turns into a token, which ends with the access that asks.
func (r *Registry) Pair(ctx context.Context, asker Access, password string) (code string, t Token, err error) {
	code = rand.Text()
	now := time.Now().UTC()
	t = Token{
		Info:   token.Info{ID: token.ID(token.Prefix + code), Label: "pairing link", Issued: now, Expires: now.Add(codeLifetime)},
		Kind:   PairingCode,
		Parent: asker.Token.ID,
	}
	if asker.Token.ID == "" || asker.Token.Proof != "" {
		t.Proof = passwordProof(code, password)
	}
	_, err = r.update(ctx, asker.User, func(s *stored) error { return s.add(storedToken{Token: t, Hash: codeHash(code)}) })
	return code, t, err
}

// Redeem replaces a code by a token in one write, so only one of those who race for it succeeds,
// on whichever nodes. A code that is refused with [ErrNoCode] writes nothing.
func (r *Registry) Redeem(ctx context.Context, code, password string) (a Access, secret string, err error) {
	v, err := r.viewSince(ctx, time.Now())
	if err != nil {
		return Access{}, "", err
	}
	hash := codeHash(code)
	pending, found := v.byHash[hash]
	if !found || pending.Token.Expired(time.Now()) || !pending.Token.FitsPassword(code, password) {
		return Access{}, "", ErrNoCode
	}
	info, secret, err := token.New("paired device", time.Now().Add(pairedLifetime))
	if err != nil {
		return Access{}, "", err
	}
	paired := storedToken{Token: Token{Info: info, Kind: Paired, Parent: pending.Token.Parent}, Hash: token.Hash(secret)}
	if pending.Token.Proof != "" {
		paired.Proof = passwordProof(secret, password)
	}
	s, err := r.update(ctx, pending.User, func(s *stored) error {
		i := slices.IndexFunc(s.Tokens, func(t storedToken) bool { return t.Hash == hash })
		if i < 0 {
			return ErrNoCode
		}
		s.Tokens = slices.Delete(s.Tokens, i, i+1)
		return s.add(paired)
	})
	if err != nil {
		return Access{}, "", err
	}
	return Access{User: s.ID, Admin: pending.Admin, Token: s.Tokens[len(s.Tokens)-1].Token, hash: paired.Hash}, secret, nil
}
