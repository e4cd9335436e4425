package managed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/workspace"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

const (
	// maxOwned is how many workspaces a member may have and still ask for one. Tasks have limits of their own.
	maxOwned = 10_000
	// maxBranches bounds the branches that are remembered as one member's. The oldest are forgotten.
	maxBranches = 10_000
)

// scopeOf is the list of a user's workspaces that are ready, or of their branches.
func scopeOf(user string) string { return "user " + user }

// Owner returns the owner of a workspace, or "" if there is no such workspace.
func (m *Manager) Owner(id string) string { return m.origin(id).User }

// CheckOwner gives a member one answer for another's workspace and for none.
func (m *Manager) CheckOwner(ctx context.Context, id string) error {
	caller := identity.From(ctx)
	if !caller.Member() {
		return nil
	}
	s, err := m.read(id)
	if err == nil && !caller.Sees(s.User) {
		return workspace.Unknown(id)
	}
	return err
}

// checkShare refuses a member who has maxOwned workspaces.
func (m *Manager) checkShare(owner string) error {
	if owner == "" || !m.isMember(owner) {
		return nil
	}
	count, err := m.table.Count(scopeOf(owner))
	if err == nil && count >= maxOwned {
		return fmt.Errorf("%w: a member has at most %d workspaces; delete some", session.ErrConflict, maxOwned)
	}
	return err
}

// isMember says yes if it cannot tell.
func (m *Manager) isMember(owner string) bool {
	access, err := m.mirrors.Access(owner)
	return err != nil || access.Member
}

// Owned returns the ids of all of a user's workspaces, in whatever state.
func (m *Manager) Owned(user string) (ids []string, err error) {
	for _, scope := range []string{scopeUnfinished, scopeOf(user)} { // One that becomes ready meanwhile is not missed.
		records, err := m.table.List(record.Query{Scope: scope})
		if err != nil {
			return nil, err
		}
		for _, r := range records {
			if r.Value.User == user {
				ids = append(ids, r.ID)
			}
		}
	}
	return ids, nil
}

// EraseUser deletes a user's workspaces, and forgets their branches. It can be repeated, and
// works on any node: each workspace's home finishes its deletion.
func (m *Manager) EraseUser(ctx context.Context, user string) error {
	ids, err := m.Owned(user)
	if err != nil {
		return err
	}
	for _, id := range ids {
		deleteErr := m.Delete(ctx, id, true)
		if _, elsewhere := errors.AsType[movedError](deleteErr); elsewhere {
			_, deleteErr = m.table.Update(ctx, id, func(s *stored) error {
				s.State = session.WorkspaceDeleting
				return nil
			})
		}
		err = errors.Join(err, ignore(deleteErr, session.ErrUnknownWorkspace, session.ErrNotFound))
	}
	return errors.Join(err, m.forgetBranches(ctx, user, 0))
}

// A branch is one that the host has made for a member, with the host's own credentials.
type branch struct {
	User    string         `json:"user"`
	First   string         `json:"first"`
	Created session.Millis `json:"created"`
}

var branchKind = record.Kind[branch]{Name: "branch", Index: func(b *branch) record.Index {
	return record.Index{Scopes: []string{scopeOf(b.User)}, Created: b.Created}
}}

// branches are one user's [mirror.Branches] of a repository.
type branches struct {
	m      *Manager
	origin mirror.Repository
}

func (b branches) id(name string) string {
	return fmt.Sprintf("%.20x", sha256.Sum256([]byte(b.origin.Key()+name)))
}

func (b branches) First(name string) (string, error) {
	r, err := b.m.branches.Get(b.id(name))
	return r.Value.First, ignore(err, session.ErrNotFound)
}

func (b branches) Claim(ctx context.Context, name, commit string) error {
	claimed := branch{User: b.origin.User, First: commit, Created: b.m.now()}
	_, created, err := b.m.branches.Create(ctx, b.id(name), claimed)
	if err != nil {
		return err
	}
	if created {
		return b.m.forgetBranches(ctx, claimed.User, maxBranches)
	}
	_, err = b.m.branches.Update(ctx, b.id(name), func(old *branch) error {
		*old = claimed
		return nil
	})
	return err
}

// forgetBranches keeps only a user's newest branches.
func (m *Manager) forgetBranches(ctx context.Context, user string, keep int) error {
	count, err := m.branches.Count(scopeOf(user))
	if err != nil || count <= keep {
		return err
	}
	all, err := m.branches.Newest(scopeOf(user), 0, "", count)
	for _, r := range all[min(keep, len(all)):] {
		err = errors.Join(err, m.branches.Delete(ctx, r.ID, nil))
	}
	return err
}
