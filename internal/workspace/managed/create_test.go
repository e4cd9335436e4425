package managed

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/actors/session"
)

func TestRacingCreationsMakeOneWorkspace(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	request := w.request("echo ran >>" + w.dir + "/runs")
	var group errgroup.Group
	for range 4 {
		group.Go(func() error { return errOf(n.Create(t.Context(), request)) })
	}
	w.ok(group.Wait())
	w.ok(errOf(n.start().Create(t.Context(), request)))
	w.want(n.open().Root, "cat a.txt "+w.dir+"/runs", "one\nran")
	request.Ref = "other"
	w.fails(errOf(n.Create(t.Context(), request)), session.ErrConflict, "another repository or ref")
}

func TestAFailedCreationNamesItsCauseAndLeavesNothing(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	n.config.Workspaces.Repositories = []string{w.origin, w.dir + "/missing"}
	n.start()
	for _, test := range []struct {
		request session.NewWorkspace
		kind    error
		text    string
	}{
		{session.NewWorkspace{Repository: w.origin, ID: "wsp_1"}, session.ErrInvalid, "26 letters"},
		{session.NewWorkspace{Repository: w.origin, Ref: "nope"}, session.ErrInvalid, `"nope"`},
		{session.NewWorkspace{Repository: w.dir + "/missing"}, session.ErrInvalid, "missing"},
		{session.NewWorkspace{Repository: w.dir + "/person"}, session.ErrForbidden, "workspaces.repositories"},
		{w.request("a\x00"), session.ErrInvalid, "NUL"},
		{w.request("mkdir -p a/b; chmod 0 a/b a; seq 100000; echo why >&2; exit 3"), session.ErrInvalid, "100000\nwhy"},
	} {
		w.fails(errOf(n.Create(t.Context(), test.request)), test.kind, test.text)
		n.wantNothing()
	}
	n.free.Store(0)
	w.fails(errOf(n.Create(t.Context(), w.request(""))), session.ErrUnavailable, "limits.min_free_bytes")
	n.wantNothing()
}

func TestASetupThatDoesNotEndIsStopped(t *testing.T) {
	for text, stop := range map[string]func(n *node, cancel func()){
		"context canceled":      func(_ *node, cancel func()) { cancel() },
		"being deleted":         func(n *node, _ func()) { n.w.ok(n.Delete(n.w.Context(), someID, false)) },
		"shutting down":         func(n *node, _ func()) { n.Close(n.w.Context(), false) },
		"limits.min_free_bytes": func(n *node, _ func()) { n.free.Store(0) },
	} {
		t.Run(text, func(t *testing.T) {
			w := newWorld(t)
			n := w.newNode()
			setup, await := w.gate()
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var group errgroup.Group
			group.Go(func() error { return errOf(n.Create(ctx, w.request(setup))) })
			await()
			n.sweep(t.Context())
			w.check(must(n.Get(ctx, someID)).State == session.WorkspaceCreating, "the sweep has not left the creation alone")
			stop(n, cancel)
			err := group.Wait()
			w.check(strings.Contains(fmt.Sprint(err), text), "got %v", err)
			n.wantNothing()
		})
	}
}

func TestASetupHasADeadline(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	n.config.Workspaces.SetupTimeout = time.Millisecond
	setup, _ := w.gate()
	w.fails(errOf(n.Create(t.Context(), w.request(setup))), session.ErrInvalid, "workspaces.setup_timeout")
}

func TestASetupsSecretIsNeitherStoredNorShown(t *testing.T) {
	const password = "correct-horse-battery"
	w := newWorld(t)
	w.executor.Secrets().AddPassword(password)
	n := w.newNode()
	n.config.Workspaces.Setup = "mkdir build\r\necho " + password + " >build/key\r\n"
	w.ok(errOf(n.Create(t.Context(), session.NewWorkspace{ID: someID, Repository: w.origin})))
	text := string(must(json.Marshal(must(n.read(someID)))))
	w.check(!strings.Contains(text, password), "the record is %s", text)
	w.sh(n.data, "rm -r workspaces")
	w.want(n.open().Root, "cat build/key", password)
	err := errOf(n.Create(t.Context(), session.NewWorkspace{Repository: w.origin, Setup: new("echo " + password + "; false")}))
	w.check(err != nil && !strings.Contains(err.Error(), password), "got %v", err)
}

func TestNodesThatShareNoKeyRefuseWhatTheOthersCouldNotRead(t *testing.T) {
	w := newWorld(t)
	w.clusterSecret = ""
	n := w.newNode()
	w.executor.Secrets().AddPassword("a-secret-of-the-host")
	for _, request := range []session.NewWorkspace{
		{Repository: "https://user:a-token@example.com/app"},
		w.request("echo a-secret-of-the-host"),
	} {
		w.fails(errOf(n.Admit("", request)), session.ErrInvalid, "share no key")
	}
	n.create("echo nothing secret")
}

func TestACopyHasTheFilesOfThatStep(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	root := n.create("mkdir -p build; echo made >build/out")
	earlier := n.call("echo early >a.txt")
	step := n.call("echo then >a.txt; git commit -qam second; echo new >c.txt")
	want := w.sh(root, describe)
	n.call("git commit -q --allow-empty -m later; rm c.txt")
	w.snapshots = []string{earlier.Snapshot}
	copied := must(n.Copy(t.Context(), someID, step.Snapshot, otherID))
	w.want(copied.Directory, describe+"; cat build/out", want+"\nmade")
	w.fails(errOf(n.Copy(t.Context(), someID, "0123", otherID)), session.ErrInvalid, "no snapshot")

	w.ok(n.Delete(t.Context(), someID, false))
	w.sh(w.dir, "rm -rf origin.git")
	n.loseLease()
	elsewhere := w.newNode()
	c := must(elsewhere.Open(t.Context(), otherID))
	w.want(c.Root, describe, want)
	w.check(must(elsewhere.o.Snapshots.Has(t.Context(), c.Root, earlier.Snapshot)), "the copy cannot undo an earlier step")
	w.check(must(elsewhere.Unpushed(t.Context(), otherID)), "the copy's work counts as pushed")
}

func TestListsAreNewestFirst(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	w.ok(errOf(n.Create(t.Context(), session.NewWorkspace{ID: otherID, Repository: w.origin})))
	w.pass(time.Second)
	n.create("")
	var got []string
	for q := (session.WorkspaceQuery{Limit: 1}); len(got) < 3; {
		n.listed.Store(0)
		page := must(n.List(t.Context(), q))
		w.check(n.listed.Load() <= 1, "a page of one has read %d records", n.listed.Load())
		if len(page) == 0 {
			break
		}
		got = append(got, page[0].ID)
		q.AfterID, q.AfterCreated = page[0].ID, page[0].Created
	}
	w.check(strings.Join(got, " ") == someID+" "+otherID, "the pages have %v", got)
}
