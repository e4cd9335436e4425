// Package overlap tells a call which other sessions may have changed its files
// while it ran.
//
// A [Tracker] follows the journaled events of all sessions, so it sees the other
// nodes of a cluster too, and needs no clock. It guarantees that a watch reports
// every call, background job and revert that was under way at any time during it,
// or else reports that it does not know.
//
// Callers must keep an order: Watch comes before the snapshot at a call's start, and
// Collect after the one at its end, once all events so far have been delivered.
package overlap

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
)

// maxSeen bounds the effects that one watch remembers.
const maxSeen = 1024

// A Tracker is safe for concurrent use, and its zero value is ready for Follow.
type Tracker struct {
	starting  sync.Mutex
	following bool

	mu sync.Mutex
	// held buffers the live events while Follow reads the history. At other times it is nil.
	held     [][]session.Event
	underWay map[string][]*effect // by session
	watches  map[string]*watch    // by session, whose effects run one at a time
}

// An effect is a call, the job that it has left, or one file of a revert.
type effect struct {
	session string
	call    string // empty for a revert
	marker  string
	target  session.Target
	// start and end are snapshots of root, if there are any.
	root, start, end string
	job              bool
	// outside marks a path that a command uses outside its own workspace, which its snapshots lack.
	outside bool
	// unchanged says that it has ended without changing any file.
	unchanged bool
}

// A watch collects the effects that overlap one call.
type watch struct {
	message  string
	root     string // as the session's snapshots spell it
	realRoot string
	target   session.Target
	seen     []seenEffect
	started  bool // the call's own start has been seen
	overflow bool
}

// A seenEffect is an effect as one watch has seen it.
type seenEffect struct {
	*effect
	// early marks a command that may have begun before the watching call's first snapshot.
	early bool
}

func (s seenEffect) harmless() bool { return s.unchanged && !s.early }

// Follow starts the tracker, unless it has been. listen must deliver all later
// commits, and history return what began the effects that are under way.
func (t *Tracker) Follow(listen func(func([]session.Event)) (stop func()), history func() ([][]session.Event, error)) error {
	t.starting.Lock()
	defer t.starting.Unlock()
	if t.following {
		return nil
	}
	t.mu.Lock()
	t.held = [][]session.Event{}
	t.underWay = map[string][]*effect{}
	t.watches = map[string]*watch{}
	t.mu.Unlock()
	stop := listen(t.observe)
	past, err := history()
	if err != nil {
		stop()
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	// An event may be in both. Applying it again leads to the same state.
	for _, events := range append(past, t.held...) {
		t.apply(events)
	}
	t.held = nil
	t.following = true
	return nil
}

// Matters reports whether a tracker has a use for an event.
func Matters(e session.Event) bool {
	switch e.Data.(type) {
	case session.Snapshotted, session.ToolStarted, session.ToolSettled, session.StepEnded,
		session.JobStarted, session.JobEnded, session.RevertBegan, session.RevertEnded, session.Deleted:
		return true
	}
	return false
}

func (t *Tracker) observe(events []session.Event) {
	if !slices.ContainsFunc(events, Matters) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.held != nil {
		t.held = append(t.held, slices.Clone(events))
		return
	}
	t.apply(events)
}

// apply takes events of one session. A call's first snapshot is in the same commit as
// its start.
func (t *Tracker) apply(events []session.Event) {
	var latest session.Snapshot
	for _, e := range events {
		id := e.Session
		switch d := e.Data.(type) {
		case session.Snapshotted:
			latest = d.Snapshot
			t.noteEnd(id, latest)
		case session.ToolStarted:
			t.finish(id, func(f *effect) bool { return f.marker == d.Marker })
			if w := t.watches[id]; w != nil {
				w.started = true
			}
			span, _ := latest.SpanOf(d.Call)
			t.begin(&effect{
				session: id,
				call:    d.Call,
				marker:  d.Marker,
				target:  d.Target,
				root:    latest.Root,
				start:   span.Start,
			})
			for _, path := range d.Outside {
				t.begin(&effect{
					session: id,
					call:    d.Call,
					marker:  d.Marker,
					target:  session.Target{Dir: path},
					outside: true,
				})
			}
		case session.JobStarted:
			for _, f := range t.underWay[id] {
				if f.marker == d.ID {
					f.job = true
					f.end = ""
					f.unchanged = false
				}
			}
		case session.ToolSettled:
			t.finish(id, func(f *effect) bool { return f.call == d.Call && !f.job })
		case session.JobEnded:
			t.finish(id, func(f *effect) bool { return f.marker == d.Job })
		case session.StepEnded:
			if w := t.watches[id]; w != nil && w.message == d.Message {
				delete(t.watches, id) // Its call never started, or never reported.
			}
		case session.RevertBegan:
			for _, c := range d.Changes {
				target := session.Target{File: filepath.Join(d.RealRoot, c.File)}
				t.begin(&effect{session: id, target: target, root: d.Root, start: c.From, end: c.To})
			}
		case session.RevertEnded:
			t.finish(id, func(f *effect) bool { return f.call == "" })
		case session.Deleted:
			delete(t.underWay, id)
			delete(t.watches, id)
		}
	}
}

// noteEnd takes the running call's last snapshot from its step. If the step has no span
// for the call any more, the call has changed nothing.
func (t *Tracker) noteEnd(id string, s session.Snapshot) {
	for _, f := range t.underWay[id] {
		if f.call != "" && !f.job && !f.outside {
			span, kept := s.SpanOf(f.call)
			f.end = span.End
			f.unchanged = !kept
			if f.unchanged {
				f.end = f.start
			}
		}
	}
}

func (t *Tracker) begin(f *effect) {
	if f.target == (session.Target{}) {
		return
	}
	t.underWay[f.session] = append(t.underWay[f.session], f)
	for id, w := range t.watches {
		if id != f.session {
			w.see(f)
		}
	}
}

func (t *Tracker) finish(id string, ended func(*effect) bool) {
	t.underWay[id] = slices.DeleteFunc(t.underWay[id], ended)
	if len(t.underWay[id]) == 0 {
		delete(t.underWay, id)
	}
}

// Watch begins to collect what overlaps a call of session id, in the step message. The
// call's target is in the workspace root.
// realRoot is root with all links followed. Follow must have succeeded.
func (t *Tracker) Watch(id, message, root, realRoot string, target session.Target) {
	w := &watch{message: message, root: root, realRoot: realRoot, target: target}
	t.mu.Lock()
	defer t.mu.Unlock()
	for other, effects := range t.underWay {
		if other == id {
			continue
		}
		for _, f := range effects {
			w.see(f)
		}
	}
	t.watches[id] = w
}

func (w *watch) see(f *effect) {
	if w.overflow || !w.concerns(f.target) {
		return
	}
	if len(w.seen) == maxSeen {
		w.seen = slices.DeleteFunc(w.seen, seenEffect.harmless)
	}
	if len(w.seen) == maxSeen {
		w.seen = nil
		w.overflow = true
		return
	}
	isCommand := f.target.Dir != ""
	w.seen = append(w.seen, seenEffect{effect: f, early: isCommand && !w.started})
}

// concerns reports whether another effect can touch the watched call's files. For a call
// that writes one file, commands do not count: the write is known, and takes only an instant.
func (w *watch) concerns(other session.Target) bool {
	switch {
	case w.target.File != "":
		return other.File == w.target.File
	case other.File != "":
		return within(w.realRoot, other.File)
	}
	return within(w.realRoot, other.Dir) || within(other.Dir, w.realRoot)
}

// Collect ends a session's watch. If what it would have seen is not known, it returns
// one zero overlap, which stands for anyone.
func (t *Tracker) Collect(id string) (overlaps []session.Overlap) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w := t.watches[id]
	delete(t.watches, id)
	if w == nil || w.overflow {
		return []session.Overlap{{}}
	}
	for _, f := range w.seen {
		if f.harmless() {
			continue
		}
		o := session.Overlap{Session: f.session}
		o.File = below(w.realRoot, f.target.File)
		o.Dir = below(w.realRoot, f.target.Dir)
		if f.root == w.root { // The snapshots of another root are not in this one's store.
			o.Start = f.start
			o.End = f.end
		}
		if f.early {
			o.Start = "" // Its own first snapshot would hide a file that it has created and removed again.
		}
		overlaps = append(overlaps, o)
	}
	return overlaps
}

func within(dir, path string) bool { return path == dir || below(dir, path) != "" }

// below returns path relative to dir, or "" if it does not lie below it.
func below(dir, path string) string {
	rel, ok := strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
	if !ok {
		return ""
	}
	return rel
}
