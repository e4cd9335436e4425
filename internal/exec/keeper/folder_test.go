package keeper

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/internal/exec"
)

func recordOf(t *testing.T, c *Client) (folder, record) {
	f, err := openFolder(c.folder)
	must(t, err)
	t.Cleanup(f.close)
	r, ok := f.read()
	if !ok {
		t.Fatal("there is no record")
	}
	return f, r
}

func TestACallerWithoutTheTokenIsToldNothing(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	s := start(t, c, stay, durable)
	crash(t, c)
	f, r := recordOf(t, c)
	r.Token = strings.Repeat("A", len(r.Token))
	conn, err := f.dial(r)
	must(t, err)
	defer conn.close()
	_ = conn.send(request{ID: 1, Op: opHello, Settings: &settings{}}) // The keeper may have hung up already.
	_ = conn.send(request{ID: 2, Op: opQuit})
	if told, _ := io.ReadAll(conn.socket); len(told) > 0 || stateOf(t, newClient(t, o), s.marker) != exec.Running {
		t.Errorf("the keeper answered %q, or obeyed", told)
	}
}

func TestACopyOfTheDataFolderDisturbsNothing(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	s := start(t, c, hold+"exit 3", durable)
	crash(t, c)

	// Hard links make the one kind of copy whose socket still leads to the keeper.
	copied := served(t)
	must(t, os.Mkdir(filepath.Join(copied.DataDir, folderName), 0o700))
	for _, name := range []string{recordName, socketName} {
		must(t, os.Link(filepath.Join(c.folder, name), filepath.Join(copied.DataDir, folderName, name)))
	}
	other := newClient(t, copied)
	state := stateOf(t, other, s.marker)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := other.Reap(ctx, s.marker); err == nil || state != "" {
		t.Errorf("the copy's host sees the command as %q, or as ended", state)
	}
	start(t, other, "exit 4", durable).exits(4, "")
	must(t, other.Close())

	// A folder that is moved is still the same.
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(o.DataDir, moved))
	o.DataDir = moved
	s.goOn()
	s.attach(newClient(t, o)).exits(3, "")
}

func TestAKeeperOfAnotherBuildIsReplacedOnceIdle(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	first := start(t, c, "true", durable)
	old := crash(t, c)
	f, r := recordOf(t, c)
	r.Build = "older"
	must(t, f.write(r))

	next := newClient(t, o)
	second := start(t, next, "exit 3", durable)
	second.exits(3, "")
	if keeperOf(next) != old {
		t.Error("a keeper that held a command was replaced")
	}
	next.Release(first.marker, second.marker)
	third := start(t, next, hold+"exit 4", durable)
	awaitEnd(t, old)
	crash(t, next)
	third.goOn()
	third.attach(newClient(t, o)).exits(4, "")
}

func TestAVisitorLeavesAKeeperWaitingAsItWas(t *testing.T) {
	o := served(t)
	c := newClient(t, o)
	s := start(t, c, hold+"exit 3", durable)
	crash(t, c)
	visiting := Options{DataDir: o.DataDir, Visit: true, Unclaimed: 1, Timeout: testTimeout}
	unasked := newClient(t, visiting)
	must(t, unasked.Close())
	asked := newClient(t, visiting)
	if state := stateOf(t, asked, s.marker); state != exec.Running || unasked.link.Load() != nil {
		t.Errorf("the command is %q, or a visitor attached for nothing", state)
	}
	must(t, asked.Close())
	s.goOn()
	s.attach(newClient(t, o)).exits(3, "")
}

func TestAVisitorDoesNotProlongTheWait(t *testing.T) {
	o := served(t)
	o.Reattach = 300 * time.Millisecond
	c := newClient(t, o)
	s := start(t, c, stay, durable)
	keeper := crash(t, c)
	visitor := newClient(t, Options{DataDir: o.DataDir, Visit: true})
	stateOf(t, visitor, s.marker)
	must(t, visitor.Close())
	awaitEnd(t, keeper)
}
