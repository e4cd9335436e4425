package users

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
)

// Link has an issuer's account sign in as a user, or none if subject is "". What the account
// before it was given is revoked.
func (r *Registry) Link(ctx context.Context, id, issuer, subject string) (User, error) {
	if keyOf(id) == builtIn.ID {
		return User{}, invalid("%q is whoever has the host's password; link a user of your own", builtIn.Name)
	}
	if subject == "" {
		issuer = ""
	}
	other, err := r.BoundTo(ctx, issuer, subject)
	if err == nil && other.ID != id {
		return User{}, fmt.Errorf("%w: that account signs in as %q; unlink that user first", session.ErrConflict, other.Name)
	}
	if err != nil && !errors.Is(err, ErrNoUser) {
		return User{}, err
	}
	s, err := r.update(ctx, id, func(s *stored) error {
		if s.Issuer == issuer && s.Subject == subject {
			return record.ErrUnchanged
		}
		s.Issuer, s.Subject = issuer, subject
		s.revokeSignIns()
		return nil
	})
	return s.User, err
}

// Withdraw takes from a user what signing in has given: the tokens, with all that descend from
// them, the host's keys unless an admin has allowed those, and the admin's role if demote is set.
// It reports whether there was anything to take.
func (r *Registry) Withdraw(ctx context.Context, id string, demote bool) (changed bool, err error) {
	_, err = r.update(ctx, id, func(s *stored) error {
		revoked := s.revokeSignIns()
		changed = revoked || !s.Unvetted || demote && s.Role != Member
		if !changed {
			return record.ErrUnchanged
		}
		s.Unvetted = true
		if demote {
			s.Role = Member
		}
		return nil
	})
	return changed && err == nil, err
}

// revokeSignIns reports whether there were any.
func (s *stored) revokeSignIns() bool {
	before := slices.Clone(s.Tokens)
	for _, t := range before {
		if t.Kind == Browser || t.Kind == Terminal {
			s.revoke(t.ID)
		}
	}
	return len(s.Tokens) < len(before)
}
