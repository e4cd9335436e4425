package users

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// node is one of the hosts that share a journal. It hears of the others' changes only when it catches up.
type node struct {
	*Registry
	t testing.TB
	// stall, if set, is how long catching up takes to fail.
	stall atomic.Int64
	// follow takes in the others' changes, as the log does unasked.
	follow func() error
}

// inCluster runs a test with two nodes, on a fake clock.
func inCluster(t *testing.T, test func(t *testing.T, a, b *node)) {
	synctest.Test(t, func(t *testing.T) {
		journal := openJournal(t)
		test(t, newNode(t, journal), newNode(t, journal))
	})
}

func openJournal(t testing.TB) port.Journal {
	j, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	must(t, err)
	t.Cleanup(func() { must(t, j.Close()) })
	return port.SingleJournal(j)
}

func newNode(t *testing.T, journal port.Journal) *node {
	n := &node{t: t}
	store := record.NewStore(journal)
	heard := map[string]persistence.Head{}
	var mu sync.Mutex
	n.follow = func() error {
		mu.Lock()
		defer mu.Unlock()
		return journal.Streams(func(stream string, _ bool) bool {
			if head, _ := journal.Head(stream); head != heard[stream] {
				heard[stream] = head
				store.Changed(stream)
			}
			return true
		})
	}
	catchUp := func() error {
		if stall := n.stall.Load(); stall > 0 {
			await.Sleep(t.Context(), time.Duration(stall))
			return session.ErrUnavailable
		}
		return n.follow()
	}
	n.Registry = New(Options{Records: store, CatchUp: catchUp})
	go n.Run(t.Context())
	t.Cleanup(synctest.Wait)
	return n
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func (n *node) add(name string) User {
	n.t.Helper()
	u, err := n.Add(n.t.Context(), User{Name: name})
	must(n.t, err)
	return u
}

func (n *node) issue(user string, t NewToken) (Token, string) {
	n.t.Helper()
	made, secret, err := n.Issue(n.t.Context(), user, t)
	must(n.t, err)
	return made, secret
}

func (n *node) check(secret string) error {
	_, err := n.Authenticate(n.t.Context(), secret)
	return err
}

func (n *node) hold(secret string, stream bool) context.Context {
	n.t.Helper()
	access, err := n.Authenticate(n.t.Context(), secret)
	must(n.t, err)
	held, release := n.Hold(n.t.Context(), access, stream)
	n.t.Cleanup(release)
	return held
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestANameHasOneHolderAndEachHolderANewID(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		for _, wantID := range []string{"ada", "ada~2", "ada~3"} {
			var added atomic.Int64
			var wg sync.WaitGroup
			for _, n := range []*node{a, b} {
				wg.Go(func() {
					if _, err := n.Add(t.Context(), User{Name: "ada"}); err == nil {
						added.Add(1)
					}
				})
			}
			wg.Wait()
			u, err := b.Named(t.Context(), "ADA")
			if err != nil || u.ID != wantID || added.Load() != 1 {
				t.Fatalf("%d were added, and the name is %q's (%v), want %q's", added.Load(), u.ID, err, wantID)
			}
			_, err = a.Add(t.Context(), User{Name: "Ada"})
			wantError(t, "the name in another case", err, session.ErrConflict)

			_, err = a.Remove(t.Context(), u.ID, false)
			must(t, err)
			_, err = a.Rights(u.ID)
			wantError(t, "a removed user's rights", err, session.ErrForbidden)
			_, _, err = b.Issue(t.Context(), u.ID, NewToken{})
			wantError(t, "a removed user's new token", err, ErrNoUser)
			_, err = b.Update(t.Context(), u.ID, func(u *User) error { u.Removed = nil; return nil })
			wantError(t, "undoing a removal", err, session.ErrInvalid)
		}
		_, err := a.Remove(t.Context(), "", false)
		wantError(t, "removing the built-in admin", err, session.ErrInvalid)
		_, err = a.Rights("nobody")
		wantError(t, "an unknown user's rights", err, session.ErrForbidden)
	})
}

func TestRightsFollowTheDefaults(t *testing.T) {
	limits := Limits{Day: session.Budget{Cost: 5}, Running: 32}
	defaults := Defaults{Limits: limits, Directories: []string{"/all"}}
	all := defaults.Directories
	for name, c := range map[string]struct {
		user     User
		hostKeys *bool
		want     Rights
	}{
		"a member":           {User{}, nil, Rights{Directories: all, HostKeys: true, Limits: limits}},
		"an unvetted member": {User{Unvetted: true}, nil, Rights{Directories: all, Limits: limits}},
		"keys for all":       {User{Unvetted: true}, new(true), Rights{Directories: all, HostKeys: true, Limits: limits}},
		"keys for no member": {User{}, new(false), Rights{Directories: all, Limits: limits}},
		"an admin":           {User{Role: Admin}, new(false), Rights{Admin: true, Directories: all, HostKeys: true, Limits: limits}},
		"the built-in admin": {builtIn, new(false), Rights{Admin: true, HostKeys: true}},
		"a removed admin":    {User{Role: Admin, Removed: &Removal{}}, nil, Rights{}},
		"a member's own setting": {
			User{Directories: []string{"/own"}, HostKeys: new(true), Limits: OwnLimits{Day: &session.Budget{}, Running: new(2)}},
			new(false), Rights{Directories: []string{"/all", "/own"}, HostKeys: true, Limits: Limits{Running: 2}},
		},
	} {
		defaults.HostKeys = c.hostKeys
		if diff := cmp.Diff(c.want, defaults.rightsOf(&c.user)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestWhatOneNodeMakesTheOtherFindsAtOnce(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		must(t, b.Sync(t.Context()))
		changed, stop := b.Watch()
		defer stop()
		a.add("ada")
		_, err := b.Rights("ada")
		must(t, err)
		if len(changed) == 0 {
			t.Error("the watcher was not told")
		}
		_, secret := a.issue("ada", NewToken{})
		must(t, b.check(secret))

		stored, err := a.table.Get("ada")
		must(t, err)
		if strings.Contains(fmt.Sprint(stored), secret[len(token.Prefix):]) {
			t.Error("the record has the token's secret")
		}
	})
}

func TestAStreamEndsWithItsAccess(t *testing.T) {
	promote := func(u *User) error { u.Role = Admin; return nil }
	for name, c := range map[string]struct {
		end               func(n *node, secret string) (any, error)
		cause, afterwards error
	}{
		"revoked": {func(n *node, s string) (any, error) { return n.Revoke(n.t.Context(), "ada", s) }, token.ErrUnknown, token.ErrUnknown},
		"removed": {func(n *node, _ string) (any, error) { return n.Remove(n.t.Context(), "ada", false) }, token.ErrUnknown, token.ErrUnknown},
		"role":    {func(n *node, _ string) (any, error) { return n.Update(n.t.Context(), "ada", promote) }, errRoleChanged, nil},
		"expired": {func(*node, string) (any, error) { pass(10 * time.Second); return 0, nil }, token.ErrExpired, token.ErrExpired},
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, func(t *testing.T, a, b *node) {
				a.add("ada")
				a.add("bob")
				_, secret := a.issue("ada", NewToken{Expires: time.Now().Add(20 * time.Second)})
				_, bobs := a.issue("bob", NewToken{})
				here, there, other := a.hold(secret, true), b.hold(secret, true), b.hold(bobs, true)
				pass(10 * time.Second)
				must(t, errors.Join(here.Err(), there.Err()))

				_, err := c.end(a, secret)
				must(t, err)
				wantError(t, "on the same node", context.Cause(here), c.cause)
				pass(time.Second)
				wantError(t, "on the other node", context.Cause(there), c.cause)
				wantError(t, "the next request", b.check(secret), c.afterwards)
				must(t, other.Err())
			})
		})
	}
}

func TestANodeThatIsCutOffHonoursNoToken(t *testing.T) {
	inCluster(t, func(t *testing.T, a, b *node) {
		a.add("ada")
		_, secret := a.issue("ada", NewToken{})
		stream, request := b.hold(secret, true), b.hold(secret, false)
		pass(time.Second)
		b.stall.Store(int64(10 * time.Second))
		pass(time.Second)
		must(t, stream.Err())
		pass(time.Second)
		wantError(t, "a stream", context.Cause(stream), session.ErrUnavailable)
		wantError(t, "a new request", b.check(secret), session.ErrUnavailable)
		must(t, request.Err())
		_, err := b.Rights("ada") // Work under way goes on.
		must(t, err)

		b.stall.Store(0)
		pass(10 * time.Second)
		must(t, b.check(secret))
	})
}

func TestATokenEndsWithItsParent(t *testing.T) {
	inCluster(t, func(t *testing.T, a, _ *node) {
		a.add("ada")
		hour := time.Now().Add(time.Hour)
		_, kept := a.issue("ada", NewToken{})
		stolen, _ := a.issue("ada", NewToken{Expires: hour})
		child, _ := a.issue("ada", NewToken{Parent: stolen.ID})
		late, lateSecret := a.issue("ada", NewToken{Parent: child.ID, Expires: hour.Add(time.Hour)})
		early, _ := a.issue("ada", NewToken{Parent: child.ID, Expires: hour.Add(-time.Minute)})
		if !child.Expires.Equal(hour) || !late.Expires.Equal(hour) || !early.Expires.Before(hour) {
			t.Errorf("they expire at %v, %v and %v, and their parent at %v", child.Expires, late.Expires, early.Expires, hour)
		}

		revoked, err := a.Revoke(t.Context(), "ada", stolen.ID)
		if err != nil || len(revoked) != 4 {
			t.Errorf("revoked %d, want 4: %v", len(revoked), err)
		}
		wantError(t, "a grandchild", a.check(lateSecret), token.ErrUnknown)
		_, _, err = a.Issue(t.Context(), "ada", NewToken{Parent: stolen.ID})
		wantError(t, "a child that races with the revocation", err, token.ErrUnknown)
		must(t, a.check(kept))
	})
}

func TestAUsersTokensAreBounded(t *testing.T) {
	now := time.Now()
	var s stored
	add := func(id string, kind Kind, at time.Time) error {
		return s.add(storedToken{Token: Token{Info: token.Info{ID: id, Issued: at, Expires: at.Add(time.Hour)}, Kind: kind}})
	}
	for i := range maxTokens {
		must(t, add(fmt.Sprint(i), "", now))
	}
	wantError(t, "one more", add("more", "", now), session.ErrLimit)
	must(t, add("a sign-in", "signin", now))
	must(t, add("after their expiry", "", now.Add(time.Hour)))
}
