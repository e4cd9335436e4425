package actors

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

type fakeClock struct {
	mu     sync.Mutex
	now    time.Time
	timers map[*fakeTimer]bool
}

type fakeTimer struct {
	at   time.Time
	fire func()
}

func newFakeClock() *fakeClock {
	return &fakeClock{now: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), timers: map[*fakeTimer]bool{}}
}

func (c *fakeClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

func (c *fakeClock) AfterFunc(d time.Duration, f func()) func() bool {
	c.mu.Lock()
	timer := &fakeTimer{c.now.Add(d), f}
	c.timers[timer] = true
	c.mu.Unlock()
	c.advance(0)
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		defer delete(c.timers, timer)
		return c.timers[timer]
	}
}

func (c *fakeClock) advance(d time.Duration) {
	c.mu.Lock()
	c.now = c.now.Add(d)
	due := slices.DeleteFunc(slices.Collect(maps.Keys(c.timers)), func(t *fakeTimer) bool { return t.at.After(c.now) })
	for _, t := range due {
		delete(c.timers, t)
	}
	c.mu.Unlock()
	for _, t := range due {
		t.fire()
	}
}

// pending reports whether a timer is due in exactly d.
func (c *fakeClock) pending(d time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Keys(c.timers)), func(t *fakeTimer) bool { return t.at.Sub(c.now) == d })
}

// lose drops the timers that are due within d, and reports whether there were any.
func (c *fakeClock) lose(d time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.timers)
	maps.DeleteFunc(c.timers, func(t *fakeTimer, _ bool) bool { return !t.at.After(c.now.Add(d)) })
	return len(c.timers) < before
}

var errInjected = errors.New("injected fault")

// faultyJournal lets a test step into the host's writes, and counts its work.
type faultyJournal struct {
	store.Journal
	hook atomic.Pointer[appendHook]
	// damage rewrites the snapshots that are read, and eraseErr follows an erasure.
	damage   atomic.Pointer[func([]byte) []byte]
	eraseErr atomic.Pointer[error]
	// beforeList is given the scope of each list that is about to be read.
	beforeList atomic.Pointer[func(scope string)]

	opened            recorder[string] // the streams whose heads were read
	written, replayed atomic.Int64     // bytes and records
}

// An appendHook stands in for an append, which write carries out.
type appendHook func(c *persistence.Commit, write func() error) error

func refuseAll(*persistence.Commit, func() error) error { return errInjected }

func (j *faultyJournal) onAppend(hook appendHook) { j.hook.Store(&hook) }

// onFirst hooks the next append that holds an event like data.
func (j *faultyJournal) onFirst(data session.Data, hook appendHook) {
	var used atomic.Bool
	j.onAppend(func(c *persistence.Commit, write func() error) error {
		if holds(c, data) && !used.Swap(true) {
			return hook(c, write)
		}
		return write()
	})
}

func holds(c *persistence.Commit, data session.Data) bool {
	return slices.ContainsFunc(c.Records, func(r []byte) bool { return bytes.HasPrefix(r, []byte(data.EventType()+" ")) })
}

func (j *faultyJournal) Append(c *persistence.Commit) error {
	write := func() error {
		j.written.Add(int64(c.Size()))
		return j.Journal.Append(c)
	}
	if hook := j.hook.Load(); hook != nil && *hook != nil {
		return (*hook)(c, write)
	}
	return write()
}

func (j *faultyJournal) Head(stream string) (persistence.Head, error) {
	j.opened.add(stream)
	return j.Journal.Head(stream)
}

func (j *faultyJournal) List(q persistence.ListQuery, visit func(persistence.Position, []byte) bool) error {
	if hook := j.beforeList.Load(); hook != nil {
		(*hook)(q.Scope)
	}
	return j.Journal.List(q, visit)
}

func (j *faultyJournal) Replay(stream string, from uint64, visit persistence.Visit) error {
	return j.Journal.Replay(stream, from, func(seq uint64, record []byte) bool {
		j.replayed.Add(1)
		return visit(seq, record)
	})
}

func (j *faultyJournal) Snapshot(stream string) ([]byte, error) {
	data, err := j.Journal.Snapshot(stream)
	if damage := j.damage.Load(); damage != nil {
		data = (*damage)(data)
	}
	return data, err
}

func (j *faultyJournal) Erase(stream string, epoch uint64) error {
	err := j.Journal.Erase(stream, epoch)
	if injected := j.eraseErr.Load(); injected != nil {
		return *injected
	}
	return err
}

// effectTool is in every world. It records its calls' names in w.effects.
func (w *world) effectTool() Tool {
	return Tool{Name: "effect", Run: func(_ context.Context, call ToolCall) (string, error) {
		name := gjson.GetBytes(call.Input, "name").Str
		w.effects.add(name)
		return "did " + name, nil
	}}
}

func effect(name string) scripted.Call {
	return scripted.Use("effect", map[string]string{"name": name})
}

func shell(command string) scripted.Call {
	return scripted.Use("shell", map[string]string{"command": command})
}

func use(tool string) scripted.Call { return scripted.Call{Tool: tool, Arguments: "{}"} }

// calls is a turn's replies: one step that makes these calls.
func calls(c ...scripted.Call) []scripted.Reply { return []scripted.Reply{scripted.Run(c...)} }

// stalls is a turn's replies: some text, and then silence.
func stalls(text ...string) []scripted.Reply {
	return []scripted.Reply{{Text: text, Hold: make(chan struct{})}}
}

// gate is a tool whose calls wait until it is opened.
type gate struct {
	Tool
	// ignoreCancel makes a call that is cancelled wait until the gate is opened.
	ignoreCancel       bool
	entered, cancelled atomic.Int32
	open               func()
}

func newGate(name string) *gate {
	opened := make(chan struct{})
	g := &gate{open: sync.OnceFunc(func() { close(opened) })}
	g.Tool = Tool{Name: name, Run: func(ctx context.Context, _ ToolCall) (string, error) {
		g.entered.Add(1)
		select {
		case <-opened:
			return "passed", nil
		case <-ctx.Done():
		}
		g.cancelled.Add(1)
		if g.ignoreCancel {
			<-opened
		}
		return "half", ctx.Err()
	}}
	return g
}

// install is the option that adds the gate to a world.
func (g *gate) install(w *world) {
	withTools(g.Tool)(w)
	context.AfterFunc(w.t.Context(), func() {
		if g.ignoreCancel {
			g.open()
		}
	})
}

func (w *world) awaitCount(n *atomic.Int32, want int32) {
	w.t.Helper()
	w.eventually("a count to be reached", func() bool { return n.Load() >= want })
}
