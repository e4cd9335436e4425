package actors

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/front/httpapi"
)

const (
	// maxSubscriptionBacklog bounds the events that wait for one Subscription.
	maxSubscriptionBacklog = 1 << 16
	// logBatch is how many events Log reads before it lets its caller have them.
	logBatch = 64
)

// Watch calls f with the events of a session, or of all sessions if id is empty,
// as they happen. It is for servers that fan events out: f runs inside the
// session's actor, so it must be quick, must not call the host, and may run for
// several sessions at once. Other programs want [Host.Subscribe].
func (h *Host) Watch(id string, f func([]session.Event)) (stop func()) {
	return h.streaming().Watch(id, func(events []session.Event) {
		loaded, err := h.loadEvents(events)
		if err != nil {
			h.log.Error("a watcher gets a prompt without its large parts", zap.Error(err))
			loaded = events
		}
		f(loaded)
	})
}

// Watch is [Host.Watch], but leaves blobs unread.
func (s streams) Watch(id string, f func([]session.Event)) (stop func()) {
	return s.host.hub.listen(id, func(events []session.Event, _ bool) { f(events) })
}

func (s streams) OnGap(f func()) (stop func()) { return s.host.hub.listenForGaps(everySession, f) }

// Subscription is a live feed of events, deltas included.
type Subscription struct {
	host  *Host
	stop  func()
	ready await.Flag

	mu     sync.Mutex
	events []session.Event
	err    error
}

// Subscribe returns the events of a session, or of all sessions if id is empty,
// from now on. Close it when done.
func (h *Host) Subscribe(id string) *Subscription {
	// Blobs are read at once, since their session may be gone by the time of Next.
	return h.subscribe(id, h.loadEvents)
}

// Subscribe is [Host.Subscribe], but leaves blobs unread.
func (s streams) Subscribe(id string) httpapi.Subscription {
	return s.host.subscribe(id, func(events []session.Event) ([]session.Event, error) { return events, nil })
}

func (h *Host) subscribe(id string, load func([]session.Event) ([]session.Event, error)) *Subscription {
	s := &Subscription{host: h, ready: await.NewFlag()}
	stopGaps := h.hub.listenForGaps(id, s.missed)
	stopEvents := h.streaming().Watch(id, func(events []session.Event) {
		events, err := load(events)
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case s.err != nil:
		case len(s.events)+len(events) > maxSubscriptionBacklog:
			s.err = fmt.Errorf("%w: the subscriber is %d events behind", session.ErrLimit, len(s.events))
		default:
			s.events, s.err = append(s.events, events...), err
		}
		s.ready.Raise()
	})
	s.stop = func() {
		stopEvents()
		stopGaps()
	}
	return s
}

func (s *Subscription) missed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = fmt.Errorf("%w: this node could not read an event in time", session.ErrLimit)
	}
	s.ready.Raise()
}

// Next waits for the next event. A subscriber that falls too far behind, or whose
// node cannot read an event, gets [session.ErrLimit] where the gap begins. It can catch
// up with [Host.Log].
func (s *Subscription) Next(ctx context.Context) (session.Event, error) {
	for {
		if e, ok, err := s.pop(); ok || err != nil {
			return e, err
		}
		if err := raised(ctx, s.host.life, s.ready); err != nil {
			return session.Event{}, err
		}
	}
}

func (s *Subscription) pop() (e session.Event, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.events) == 0 {
		return e, false, s.err
	}
	e, s.events[0] = s.events[0], session.Event{}
	s.events = s.events[1:]
	return e, true, nil
}

// Close ends the subscription.
func (s *Subscription) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events, s.err = nil, errors.New("the subscription is closed")
	s.ready.Raise()
}

// LogQuery selects a part of a session's journal.
type LogQuery = session.LogQuery

// Log returns a session's journaled events, with no gap and no repeat. It reads
// them from the journal at the caller's own pace, so it never falls behind. An
// error is the last value.
func (h *Host) Log(ctx context.Context, id string, q LogQuery) iter.Seq2[session.Event, error] {
	return func(yield func(session.Event, error) bool) {
		for e, err := range h.streaming().Log(ctx, id, q) {
			if err == nil {
				e, err = h.loadEvent(e)
			}
			if !yield(e, err) || err != nil {
				return
			}
		}
	}
}

// Log is [Host.Log], but leaves blobs unread.
func (s streams) Log(ctx context.Context, id string, q LogQuery) iter.Seq2[session.Event, error] {
	return func(yield func(session.Event, error) bool) {
		if err := s.host.readLog(ctx, id, q, func(e session.Event) bool { return yield(e, nil) }); err != nil {
			yield(session.Event{}, err)
		}
	}
}

func (h *Host) readLog(ctx context.Context, id string, q LogQuery, yield func(session.Event) bool) error {
	grown, deleted := await.NewFlag(), make(chan session.Event, 1)
	defer h.hub.listenForGaps(id, grown.Raise)()
	defer h.streaming().Watch(id, func(events []session.Event) {
		switch last := events[len(events)-1]; last.Data.(type) {
		case session.Delta:
			return
		case session.Deleted:
			select {
			case deleted <- last:
			default:
			}
		}
		grown.Raise()
	})()
	v, err := h.view(ctx, id)
	if err != nil {
		return err
	}
	if q.From > v.State.Next {
		return fmt.Errorf("%w: the log of %s ends at %d, before %d", session.ErrInvalid, id, v.State.Next-1, q.From)
	}
	directory, err := h.store.DirectoryAt(id, q.From, v.State.Info.Directory)
	if err != nil {
		return err
	}
	for next := q.From; ctx.Err() == nil; {
		batch := make([]session.Event, 0, logBatch)
		err := h.store.Replay(id, next, func(e session.Event) bool {
			e.Directory, directory = directory, directoryAfter(e, directory)
			batch = append(batch, e)
			return len(batch) < logBatch
		})
		if errors.Is(err, session.ErrNotFound) && q.Follow {
			return yieldDeleted(ctx, deleted, yield)
		}
		if err != nil {
			return err
		}
		for _, e := range batch {
			if next++; !yield(e) {
				return nil
			}
		}
		if len(batch) == logBatch {
			continue
		}
		if q.CaughtUp != nil {
			q.CaughtUp(next - 1)
		}
		if !q.Follow {
			return nil
		}
		if err := raised(ctx, h.life, grown); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// directoryAfter returns where a session in directory is after e. A move itself
// happens in the directory that it leaves.
func directoryAfter(e session.Event, directory string) string {
	if switched, ok := e.Data.(session.Switched); ok && switched.To.Location != nil {
		return switched.To.Location.Directory
	}
	return directory
}

// yieldDeleted ends a log whose journal is gone with the event that says so.
func yieldDeleted(ctx context.Context, deleted <-chan session.Event, yield func(session.Event) bool) error {
	select {
	case e := <-deleted:
		yield(e)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
