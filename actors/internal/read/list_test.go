package read

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// ownSessions is how many alice has. They are the oldest, so any shared list would have them last.
const ownSessions = 20

var alice = identity.Caller{User: "alice"}

// countingJournal counts the entries that are read from its lists.
type countingJournal struct {
	store.Journal
	read int
}

func (j *countingJournal) List(q persistence.ListQuery, visit func(persistence.Position, []byte) bool) error {
	return j.Journal.List(q, func(at persistence.Position, data []byte) bool {
		j.read++
		return visit(at, data)
	})
}

// amongOthers returns a reader of alice's sessions, and of others in the same directory. Those are
// the built-in admin's and bob's, and bob's are children of ses_20.
func amongOthers(t testing.TB, others int) (*Reader, *countingJournal) {
	pebble, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = pebble.Close() })
	journal := &countingJournal{Journal: port.SingleJournal(pebble)}
	s := store.New(journal)
	for i := range ownSessions + others {
		setup := session.Setup{Directory: "/shared", Project: "shared", Title: "Fix the build"}
		switch {
		case i < ownSessions:
			setup.User = "alice"
		case i == ownSessions:
			setup.User = "bob"
		case i%2 == 0:
			setup.User, setup.Parent = "bob", fmt.Sprint("ses_", ownSessions)
		}
		created := session.Event{Session: fmt.Sprint("ses_", i), Time: session.Millis(i + 1), Data: session.Created{Setup: setup}}
		var state lifecycle.State
		state.Apply(created)
		if err := s.Append(store.Owner{Session: created.Session, Epoch: 1}, []session.Event{created}, &state); err != nil {
			t.Fatal(err)
		}
	}
	return New(s, nil, false), journal
}

var filters = []struct {
	name  string
	query session.ListQuery
	found int
}{
	{"all", session.ListQuery{}, ownSessions},
	{"directory", session.ListQuery{Directory: "/shared"}, ownSessions},
	{"project", session.ListQuery{Project: "shared", Subpath: new("")}, ownSessions},
	{"roots", session.ListQuery{Parent: new("")}, ownSessions},
	{"search", session.ListQuery{Search: "BUILD"}, ownSessions},
	{"search in vain", session.ListQuery{Search: "nothing"}, 0},
	{"archived", session.ListQuery{Archived: new(true)}, 0},
	{"another's children", session.ListQuery{Parent: new(fmt.Sprint("ses_", ownSessions))}, 0},
	{"another user", session.ListQuery{User: "bob"}, 0},
	{"the built-in admin", session.ListQuery{User: identity.BuiltIn}, 0},
	{"after another's", session.ListQuery{AfterID: "ses_50", AfterUpdated: 51}, ownSessions},
}

func TestAMembersListReadsNobodyElsesSessions(t *testing.T) {
	r, journal := amongOthers(t, 200)
	for _, f := range filters {
		journal.read = 0
		page, err := r.List(identity.With(t.Context(), alice), f.query)
		if err != nil || len(page) != f.found || journal.read > ownSessions {
			t.Errorf("%s: found %d and read %d, want %d and at most %d: %v", f.name, len(page), journal.read, f.found, ownSessions, err)
		}
	}
}

func TestAnAdminListsEverybodyOrOneUser(t *testing.T) {
	r, _ := amongOthers(t, 200)
	admin := identity.With(t.Context(), identity.Caller{User: "carol", Admin: true})
	for user, want := range map[string]int{"": 220, "alice": 20, "bob": 100, identity.BuiltIn: 100, "carol": 0} {
		page, err := r.List(admin, session.ListQuery{User: user, Limit: MaxPage})
		if err != nil || len(page) != want {
			t.Errorf("%q has %d, want %d: %v", user, len(page), want, err)
		}
	}
}

func BenchmarkAMembersList(b *testing.B) {
	for _, others := range []int{100, 100_000} {
		r, _ := amongOthers(b, others)
		ctx := identity.With(b.Context(), alice)
		for _, f := range filters {
			b.Run(fmt.Sprintf("others=%d/%s", others, f.name), func(b *testing.B) {
				for b.Loop() {
					if _, err := r.List(ctx, f.query); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

// BenchmarkOwner measures what a route's rule adds to each of a member's requests to a session.
func BenchmarkOwner(b *testing.B) {
	r, _ := amongOthers(b, 1000)
	ctx := identity.With(b.Context(), alice)
	for b.Loop() {
		if _, err := r.Owner(ctx, "ses_1"); err != nil {
			b.Fatal(err)
		}
	}
}
