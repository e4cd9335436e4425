package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// world is nodes on a fake clock, with a fake log and a fake network.
type world struct {
	*testing.T
	store *store

	mu    sync.Mutex
	peers []*peer
}

// peer is a node with a host that only takes notes.
type peer struct {
	*node
	link   *link
	dir    string
	logs   *observer.ObservedLogs
	offset atomic.Int64

	mu       sync.Mutex
	notes    []string
	leaseEnd time.Time
	// lacksDirectories refuses every session, and hold delays every request.
	lacksDirectories bool
	hold             time.Duration
	// inherited is a session whose command runs from before a restart, until it is taken up.
	inherited string
}

func simulate(t *testing.T, test func(w *world, a, b, c *peer)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, store: newStore("one")}
		a, b, c := w.start("a:1"), w.start("b:1"), w.start("c:1")
		w.awaitUp(a, b, c)
		test(w, a, b, c)
	})
}

func (w *world) links() (links []*link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.peers {
		links = append(links, p.link)
	}
	return links
}

func (w *world) emptyJournal() *persistence.Journal {
	j, err := persistence.Open("/data", persistence.Options{FS: vfs.NewMem()})
	w.must(err)
	w.Cleanup(func() { j.Close() })
	return j
}

func (w *world) start(addr string) *peer {
	return w.startIn(w.TempDir(), Config{Addr: addr}, w.emptyJournal())
}

func (w *world) startIn(dir string, c Config, single *persistence.Journal) *peer {
	p := w.open(dir, c, single)
	p.Start()
	return p
}

// open returns a node that has not been started.
func (w *world) open(dir string, c Config, single *persistence.Journal) *peer {
	core, logs := observer.New(zap.ErrorLevel)
	p := &peer{dir: dir, logs: logs}
	c.Lease = DefaultLease
	c.MaxSkew = DefaultMaxSkew
	c.Clock = func() time.Time { return time.Now().Add(time.Duration(p.offset.Load())) }
	var err error
	p.node, err = openFiles(c, port.Host{
		Dir:         filepath.Join(dir, "cluster"),
		Single:      single,
		MovingIn:    p.MovingIn,
		WorkspaceOf: workspaceOf,
		Sessions:    p,
		Feed:        feed{p},
		Workload:    p,
		Logger:      zap.New(core),
	})
	w.must(err)
	p.link = &link{store: w.store, world: w, address: c.Addr}
	p.assemble(fakeBroker{p.link}, fakeNetwork{p.link})
	w.mu.Lock()
	w.peers = append(w.peers, p)
	w.mu.Unlock()
	w.Cleanup(func() { w.kill(p) })
	return p
}

// kill stops a node, which tells nobody.
func (w *world) kill(p *peer) {
	w.cut(p, true)
	p.endMembership(errors.New("killed")) // It drops its lease, and so does not end it.
	w.must(p.Close())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.peers = slices.DeleteFunc(w.peers, func(other *peer) bool { return other == p })
}

func (w *world) cut(p *peer, cut bool) { w.store.change(func() { p.link.cut = cut }) }

// until returns how long it took for a condition to hold.
func (w *world) until(what string, condition func() bool) time.Duration {
	w.Helper()
	began := time.Now()
	for synctest.Wait(); !condition(); time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > 2*time.Minute {
			w.Fatalf("gave up waiting until %s", what)
		}
	}
	return time.Since(began)
}

func (w *world) awaitUp(peers ...*peer) {
	w.Helper()
	for _, p := range peers {
		for _, other := range peers {
			w.until(other.config.Addr+" is up", func() bool {
				m := p.members.At(other.config.Addr)
				return m.State == port.Up && m.LeaseID == other.self.LeaseID()
			})
		}
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) fails(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Errorf("got %v, want %v", err, want)
	}
}

func (w *world) equal(what string, got, want any) {
	w.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// add appends records to a stream as p sees it.
func (p *peer) add(stream string, records ...string) error {
	head, err := p.journal.Head(stream)
	if err != nil {
		return err
	}
	return p.journal.Append(commit(stream, head, records...))
}

func commit(stream string, head persistence.Head, records ...string) *persistence.Commit {
	c := &persistence.Commit{
		Stream: stream, Epoch: head.Epoch, Seq: head.Next, Recovery: []byte(records[0]),
		Names:   []persistence.Name{{Name: records[0], Seq: head.Next}},
		Listing: &persistence.Listing{Time: int64(head.Next), Scopes: []string{"all"}, Data: []byte(records[0])},
	}
	for _, r := range records {
		c.Records = append(c.Records, []byte(r))
	}
	return c
}

// read returns a stream's records, or else the error.
func (p *peer) read(stream string) string {
	synctest.Wait()
	var records []string
	if err := p.journal.Replay(stream, 0, func(_ uint64, r []byte) bool { records = append(records, string(r)); return true }); err != nil {
		return err.Error()
	}
	return strings.Join(records, " ")
}

func (p *peer) listed() (entries []string) {
	if err := p.journal.List(persistence.ListQuery{Scope: "all"}, func(at persistence.Position, data []byte) bool {
		entries = append(entries, at.Stream+"="+string(data))
		return true
	}); err != nil {
		return []string{err.Error()}
	}
	return entries
}

// sessionOf returns a session that is favoured on p.
func (p *peer) sessionOf() string {
	for i := 0; ; i++ {
		if id := fmt.Sprint("ses_", i); p.journal.Favoured(id) {
			return id
		}
	}
}

func (p *peer) note(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes = append(p.notes, fmt.Sprintf(format, args...))
}

// noted returns the notes that begin with any of the words.
func (p *peer) noted(words ...string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.notes), func(note string) bool {
		return !slices.Contains(words, strings.Fields(note)[0])
	})
}

func (p *peer) set(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

// call is a request whose reply is the address of the node that has performed it.
type call struct {
	local       *peer
	session     string
	request     []byte
	idempotency port.Idempotency
	reply       []byte
	encoded     bool
	caller      identity.Caller
	failure     *port.ResultError
}

func (c *call) Session() string               { return c.session }
func (c *call) Idempotency() port.Idempotency { return c.idempotency }
func (c *call) Enqueue()                      {}

func (c *call) Encode() (port.Operation, error) {
	c.encoded = true
	return port.Operation{Name: "test", Caller: c.caller, Body: c.request}, nil
}

func (c *call) Decode(r port.Result) error {
	c.reply = r.Body
	c.failure = r.Error
	return nil
}

func (c *call) Perform(ctx context.Context, anywhere bool) (err error) {
	c.reply, err = c.local.perform(ctx, c.session, c.request, anywhere)
	return err
}

func (p *peer) ask(ctx context.Context, session string, request []byte, idempotency port.Idempotency) ([]byte, error) {
	c := &call{local: p, session: session, request: request, idempotency: idempotency}
	err := p.router.Route(ctx, c)
	return c.reply, err
}

func (p *peer) Perform(ctx context.Context, session string, o port.Operation, anywhere bool) (port.Result, error) {
	p.note("operation %s by %s", o.Name, o.Caller.Kind)
	if string(o.Body) == "fail" {
		return port.Result{Error: &port.ResultError{Message: "no caf\xe9", Kinds: []string{"busy", "conflict"}}}, nil
	}
	reply, err := p.perform(ctx, session, o.Body, anywhere)
	return port.Result{Body: reply}, err
}

// perform claims the session, appends the request, and answers with the address.
func (p *peer) perform(ctx context.Context, session string, request []byte, anywhere bool) ([]byte, error) {
	p.mu.Lock()
	lacksDirectories, hold := p.lacksDirectories, p.hold
	p.mu.Unlock()
	if lacksDirectories && !anywhere {
		return nil, port.ErrNoWorkspace
	}
	if _, err := p.journal.Claim(session); err != nil {
		return nil, err
	}
	p.note("perform %s", request)
	await.Sleep(ctx, hold)
	return []byte(p.config.Addr), p.add(session, string(request))
}

type feed struct{ *peer }

func (f feed) Committed(c port.Change) { f.note("committed %s %t", c.Records, c.Erased) }
func (f feed) Deltas(events []session.Event) {
	f.note("deltas %s", events[0].Data.(session.Delta).Text)
}

func (p *peer) Reattach() (found bool) {
	var session string
	p.set(func() { session = p.inherited })
	if session == "" {
		return false
	}
	if _, err := p.journal.Claim(session); err == nil {
		p.note("reattach")
	}
	return true
}

func (p *peer) Lease(until time.Time)             { p.set(func() { p.leaseEnd = until }) }
func (p *peer) DrainProgress() port.DrainProgress { return port.DrainProgress{} }
func (p *peer) Vacate(context.Context)            { p.note("vacate") }
func (p *peer) Abandon()                          { p.note("abandon") }
func (p *peer) Sweep()                            { p.note("sweep") }
func (p *peer) MovingIn(lists []string) error     { p.note("moving %s", lists); return nil }

// workspaceOf takes a list that is named after a workspace for that of its sessions.
func workspaceOf(scopes []string) string {
	for _, scope := range scopes {
		if strings.HasPrefix(scope, "wsp_") {
			return scope
		}
	}
	return ""
}
