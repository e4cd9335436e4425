// Package turn follows the work that one prompt causes, in a session and in its subagents.
//
// It guarantees that a caller gets each of the turn's events once, however slowly it
// reads. Live events only wake the follower: it reads the journal from where it left off,
// and takes streaming text from the session's draft. So it has no backlog to overflow, and
// holds nothing of the host between two loops.
package turn

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// stuckPoll is how often a cancel under way is looked at. No event says that it is stuck.
const stuckPoll = time.Second

// The ways in which a turn ends without success or failure.
var (
	ErrInterrupted = errors.New("the turn was interrupted")
	ErrDeleted     = errors.New("the session was deleted")

	errDropped = fmt.Errorf("%w: its prompt was discarded", ErrInterrupted)
	errParked  = fmt.Errorf("%w before its prompt was delivered", ErrInterrupted)
)

// Source is where a follower reads.
type Source struct {
	Reader *read.Reader
	Store  *store.Store
	Hub    *feed.Hub
	// Closing is closed when the host begins to close.
	Closing <-chan struct{}
}

// Spec names a turn.
type Spec struct {
	Session string
	// Prompt is the id of the admitted prompt. Without one, the turn has ended already.
	Prompt string
	// WaitForSubagents keeps the turn open until its subagents are idle too.
	WaitForSubagents bool
}

// Update is something that has happened in a turn. It has one of Data, Asked, Settled and Blocked.
type Update struct {
	Session string
	// Data is a journaled event, or a [session.Delta] with the text since the previous one.
	Data session.Data
	// Call is the call that a [session.ToolSettled] is about.
	Call session.Call
	// Cut says that a [session.StepStreamed] has reached the output limit, and has no call.
	Cut            bool
	Asked, Settled *session.Request
	// Blocked is the status of a session that cannot go on until a person acts.
	Blocked *session.Status
}

// Follower is a position in a turn. It is not safe for concurrent use.
type Follower struct {
	source Source
	spec   Spec
	root   *cursor
	// queue has the updates that were read and not yet yielded: one batch of each session.
	queue []Update

	// delivered says that the prompt has left the inbox.
	delivered bool
	// answered says that the session's latest step has ended with no call.
	answered bool
	// succeeded says that the prompt's own work is done, so only subagents keep the turn open.
	succeeded bool
	// cancelled says that a cancel began after the prompt's own work had succeeded.
	cancelled bool
	// deleting says that the session's deletion has begun.
	deleting bool
	// earlierFailure is that of an execution which failed while the prompt was pending.
	earlierFailure *session.Failure
	ended          bool
	outcome        error
}

// New returns a follower at the start of a turn.
func New(source Source, spec Spec) *Follower {
	return &Follower{source: source, spec: spec, root: newCursor(spec.Session, spec.Prompt), ended: spec.Prompt == ""}
}

// Updates yields the updates that have not been yielded yet, until the turn ends. If the
// turn did not succeed or cannot be read, the last value is an error.
func (f *Follower) Updates(ctx context.Context) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		w := newWatcher(f.source.Hub)
		defer w.close()
		for {
			err := f.fillQueue(ctx, w)
			if err != nil {
				yield(Update{}, err)
				return
			}
			if len(f.queue) == 0 {
				break
			}
			next := f.queue[0]
			f.queue = f.queue[1:]
			if !yield(next, nil) {
				return
			}
		}
		if f.outcome != nil {
			yield(Update{}, f.outcome)
		}
	}
}

// fillQueue returns once there is an update, or the turn has ended.
func (f *Follower) fillQueue(ctx context.Context, w *watcher) error {
	for len(f.queue) == 0 && !f.ended {
		found, err := f.readTurn(ctx, w)
		if err == nil && !found.more && len(f.queue) == 0 && !f.ended {
			err = f.wait(ctx, w, found.cancelling)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *Follower) wait(ctx context.Context, w *watcher, cancelling bool) error {
	var poll <-chan time.Time
	if cancelling {
		poll = time.After(stuckPoll)
	}
	select {
	case <-w.changed:
	case <-poll:
	case <-ctx.Done():
	case <-f.source.Closing:
		return op.ErrClosing
	}
	return nil
}

// SkipToEnd discards updates until the turn has ended, however it ends.
func (f *Follower) SkipToEnd(ctx context.Context) error {
	w := newWatcher(f.source.Hub)
	defer w.close()
	for !f.ended {
		f.queue = nil
		if err := f.fillQueue(ctx, w); err != nil {
			return err
		}
	}
	return nil
}

// SkipToPresent discards the updates so far, and reports whether the turn has ended.
func (f *Follower) SkipToPresent(ctx context.Context) (ended bool, err error) {
	w := newWatcher(f.source.Hub)
	defer w.close()
	for !f.ended {
		f.queue = nil
		found, err := f.readTurn(ctx, w)
		if err != nil || !found.more {
			return f.ended, err
		}
	}
	return true, nil
}

// watcher raises a flag whenever one of its sessions has an event.
type watcher struct {
	hub     *feed.Hub
	changed await.Flag
	stops   map[string]func()
}

func newWatcher(hub *feed.Hub) *watcher {
	return &watcher{hub: hub, changed: await.NewFlag(), stops: map[string]func(){}}
}

func (w *watcher) add(id string) {
	if w.stops[id] == nil {
		w.stops[id] = w.hub.Listen(id, feed.Listener{
			Events: func([]session.Event, bool) { w.changed.Raise() },
			Gap:    func(string) { w.changed.Raise() },
		})
	}
}

func (w *watcher) close() {
	for _, stop := range w.stops {
		stop()
	}
}
