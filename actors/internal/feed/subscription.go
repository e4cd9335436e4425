package feed

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// MaxBacklog bounds the events that wait for one [Subscription].
const MaxBacklog = 1 << 16

// Subscription queues live events, deltas included, for one reader.
type Subscription struct {
	stop    func()
	closing <-chan struct{}
	ready   await.Flag

	mu     sync.Mutex
	events []session.Event
	// err is returned after the last of events. Nothing is queued once it is set.
	err error
}

// Loader fills in the large parts of events, which are stored as blobs.
type Loader func([]session.Event) ([]session.Event, error)

// Subscribe queues the events of a session, or of [AllSessions], from now on. If load is not
// nil, events go through it as they arrive, since their session may be gone when they are read.
// Once closing is closed, Next fails with [op.ErrClosing] where it would have waited.
func (h *Hub) Subscribe(closing <-chan struct{}, id string, load Loader) *Subscription {
	s := &Subscription{closing: closing, ready: await.NewFlag()}
	s.stop = h.Listen(id, s.listener(load))
	return s
}

// SubscribeToUser is [Hub.Subscribe] for all sessions of one user. It loads no blob.
func (h *Hub) SubscribeToUser(closing <-chan struct{}, user string) *Subscription {
	s := &Subscription{closing: closing, ready: await.NewFlag()}
	s.stop = h.ListenToUser(user, s.listener(nil))
	return s
}

func (s *Subscription) listener(load Loader) Listener {
	return Listener{
		Events: func(events []session.Event, _ bool) {
			var err error
			if load != nil {
				events, err = load(events)
			}
			s.push(events, err)
		},
		Gap: func(string) {
			s.push(nil, fmt.Errorf("%w: this node could not read an event in time", session.ErrLimit))
		},
	}
}

// push queues events. If err is not nil, it ends the subscription after them.
func (s *Subscription) push(events []session.Event, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.ready.Raise()
	if s.err != nil {
		return
	}
	if len(s.events)+len(events) > MaxBacklog {
		s.err = fmt.Errorf("%w: the subscriber is %d events behind", session.ErrLimit, len(s.events))
		return
	}
	s.events = append(s.events, events...)
	s.err = err
}

// Next waits for the next event. Where an event is missing, it returns [session.ErrLimit].
func (s *Subscription) Next(ctx context.Context) (session.Event, error) {
	for {
		e, ok, err := s.pop()
		if ok || err != nil {
			return e, err
		}
		if err := waitForFlag(ctx, s.closing, s.ready); err != nil {
			return session.Event{}, err
		}
	}
}

func (s *Subscription) pop() (e session.Event, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.events) == 0 {
		return session.Event{}, false, s.err
	}
	e = s.events[0]
	s.events[0] = session.Event{} // Let the event's data be collected.
	s.events = s.events[1:]
	return e, true, nil
}

// Close ends the subscription, and drops the events that have not been read.
func (s *Subscription) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = nil
	s.err = errors.New("the subscription is closed")
	s.ready.Raise()
}
