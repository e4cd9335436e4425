package managed

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

func TestAWorkspaceIsItsUsersUntilTheyAreErased(t *testing.T) {
	w := newWorld(t)
	home, other := w.newNode(), w.newNode()
	alice := identity.With(t.Context(), identity.Caller{User: "alice"})
	bob := identity.With(t.Context(), identity.Caller{User: "bob"})
	request := w.request("")
	request.Repository = "file://" + w.origin
	made := must(home.Create(alice, request))
	w.check(made.User == "alice", "it is %q's", made.User)

	w.fails(errOf(home.Get(bob, made.ID)), session.ErrUnknownWorkspace, "never existed")
	w.fails(errOf(home.Push(bob, made.ID, session.NewPush{Branch: "b"})), session.ErrUnknownWorkspace, "never existed")
	w.fails(home.Delete(bob, made.ID, true), session.ErrUnknownWorkspace, "never existed")
	request.ID = made.ID
	w.fails(errOf(home.Create(bob, request)), session.ErrConflict, "is taken")
	w.check(len(must(home.List(bob, session.WorkspaceQuery{}))) == 0, "bob's list has it")
	w.check(len(must(home.List(t.Context(), session.WorkspaceQuery{}))) == 1, "the admin's list lacks it")

	hers := branches{home.Manager, home.origin(made.ID)}
	w.ok(hers.Claim(alice, "fix", made.Commit))
	w.check(must(hers.First("fix")) == made.Commit, "her branch is forgotten")
	w.ok(other.EraseUser(t.Context(), "alice"))
	w.check(must(hers.First("fix")) == "", "her branch is remembered")
	home.sweepAfter(0)
	w.check(len(must(home.Owned("alice"))) == 0 && !home.disk.has(made.ID), "her workspace is left")
}
