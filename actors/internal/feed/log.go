package feed

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// logBatch is how many events are read from the journal at a time. The caller gets them after
// the read, so a slow caller never holds the journal open.
const logBatch = 64

// LogReader reads sessions' journals and follows them as they grow. Every event comes from
// the journal. The hub only says when there is more to read.
type LogReader struct {
	Hub      *Hub
	Store    *store.Store
	Sessions op.Sessions
	// Closing, once closed, ends those who follow with [op.ErrClosing].
	Closing <-chan struct{}
}

// Read returns a session's journaled events, with no gap and no repeat, at the caller's own
// pace. It leaves blobs unread. An error is the last value.
func (r LogReader) Read(ctx context.Context, id string, q session.LogQuery) iter.Seq2[session.Event, error] {
	return func(yield func(session.Event, error) bool) {
		if err := r.read(ctx, id, q, yield); err != nil {
			yield(session.Event{}, err)
		}
	}
}

func (r LogReader) read(
	ctx context.Context, id string, q session.LogQuery, yield func(session.Event, error) bool,
) error {
	// Listen before the first read, so that no growth goes unnoticed.
	changes := logChanges{grown: await.NewFlag(), deleted: make(chan session.Event, 1)}
	stop := r.Hub.Listen(id, Listener{Events: changes.note, Gap: func(string) { changes.grown.Raise() }})
	defer stop()

	cursor, err := r.seek(ctx, id, q.From)
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		batch, err := cursor.readBatch()
		if q.Follow && errors.Is(err, session.ErrNotFound) {
			return changes.yieldDeleted(ctx, r.Closing, yield)
		}
		if err != nil {
			return err
		}
		for _, e := range batch {
			if !yield(e, nil) {
				return nil
			}
		}
		if len(batch) == logBatch {
			continue
		}
		if q.CaughtUp != nil {
			q.CaughtUp(cursor.next - 1)
		}
		if !q.Follow {
			return nil
		}
		if err := waitForFlag(ctx, r.Closing, changes.grown); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// seek returns a cursor at the sequence number from, which may be the journal's end.
func (r LogReader) seek(ctx context.Context, id string, from uint64) (*logCursor, error) {
	view, err := op.Ask(ctx, r.Sessions, id, op.Read{})
	if err != nil {
		return nil, err
	}
	if from > view.State.Next {
		return nil, fmt.Errorf("%w: the log of %s ends at %d, before %d", session.ErrInvalid, id, view.State.Next-1, from)
	}
	directory, err := r.Store.DirectoryAt(id, from, view.State.Info.Directory)
	if err != nil {
		return nil, err
	}
	return &logCursor{store: r.Store, session: id, user: view.State.Info.User, next: from, directory: directory}, nil
}

// logCursor is a place in a session's journal.
type logCursor struct {
	store   *store.Store
	session string
	user    string
	next    uint64
	// directory is where the session was at the event next. Stored events do not say.
	directory string
}

// readBatch returns up to logBatch events, and moves past them.
func (c *logCursor) readBatch() ([]session.Event, error) {
	batch := make([]session.Event, 0, logBatch)
	err := c.store.Replay(c.session, c.next, func(e session.Event) bool {
		e.User = c.user
		e.Directory = c.directory
		c.directory = directoryAfter(e)
		batch = append(batch, e)
		return len(batch) < logBatch
	})
	c.next += uint64(len(batch))
	return batch, err
}

// directoryAfter returns where e leaves its session. A move itself belongs to the directory
// that the session moves out of.
func directoryAfter(e session.Event) string {
	switched, ok := e.Data.(session.Switched)
	if ok && switched.To.Location != nil {
		return switched.To.Location.Directory
	}
	return e.Directory
}

// logChanges is what a reader has learned from the hub about a session's journal.
type logChanges struct {
	grown await.Flag
	// deleted keeps the event of the session's deletion, which is in no journal.
	deleted chan session.Event
}

func (c logChanges) note(events []session.Event, _ bool) {
	last := events[len(events)-1]
	switch last.Data.(type) {
	case session.Delta, session.Output:
		return // These are not journaled.
	case session.Deleted:
		select {
		case c.deleted <- last:
		default:
		}
	}
	c.grown.Raise()
}

// yieldDeleted ends a log whose journal is gone with the event that says so.
func (c logChanges) yieldDeleted(
	ctx context.Context, closing <-chan struct{}, yield func(session.Event, error) bool,
) error {
	select {
	case e := <-c.deleted:
		yield(e, nil)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-closing:
		return op.ErrClosing
	}
}
