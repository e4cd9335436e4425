package httpapi

import (
	"sync"

	"github.com/troupe/troupe/actors/session"
)

const (
	// segmentBytes is the size of the feed's shared buffers.
	segmentBytes = 64 << 10
	// One batch of events counts as at most 1/burstShare of a subscriber's limit, so that no
	// single large event disconnects a healthy reader.
	burstShare = 4
)

// feed sends the host's events to all subscribers. Each event is encoded once and appended to
// a linked list of segments, and a subscriber is only a position in that list. So publishing
// costs the same for any number of subscribers, one that is behind catches up in a few large
// writes, and a segment is freed once the slowest subscriber has passed it.
type feed struct {
	watch     func(id string, f func([]session.Event)) (stop func())
	ancestors func(id string) []string
	limit     int64

	mu          sync.Mutex
	subscribers map[*subscriber]struct{}
	unwatch     func()
	tail        *segment
	// grown is closed by the next publish. It is nil while nobody waits.
	grown chan struct{}
	// total counts the bytes published.
	total int64
	// floor is at most what the slowest subscriber has taken. No subscriber can be over
	// the limit, and so none needs checking, until total and floor are that far apart.
	floor int64
}

// segment holds whole frames. It only grows, so readers need no lock for what
// they have taken.
type segment struct {
	frames
	// total is the feed's count at the segment's end.
	total int64
	next  *segment
}

// frames is a run of encoded events.
type frames struct {
	text  []byte
	infos []frameInfo
}

// frameInfo gives the event type and the size of one frame in frames.text.
type frameInfo struct {
	kind string
	size int
}

type subscriber struct {
	feed *feed
	// kinds are the types of event that it wants, or nil for all.
	kinds map[string]bool
	drop  func()

	// The feed's lock guards the position. segment is nil once the subscriber is gone.
	segment *segment
	bytes   int   // how much of segment.text it has taken
	read    int   // how many of segment.infos it has taken
	taken   int64 // the feed's total at its position
}

var scratch = sync.Pool{New: func() any { return new(frames) }}

func newFeed(watch func(string, func([]session.Event)) func(), ancestors func(string) []string, limit int) *feed {
	return &feed{watch: watch, ancestors: ancestors, limit: int64(limit), subscribers: map[*subscriber]struct{}{}}
}

// subscribe starts at the next event. drop, which must not block, is called if the
// subscriber falls too far behind.
func (f *feed) subscribe(kinds []string, drop func()) *subscriber {
	s := &subscriber{feed: f, drop: drop}
	for _, kind := range kinds {
		if s.kinds == nil {
			s.kinds = map[string]bool{}
		}
		s.kinds[kind] = true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.subscribers) == 0 {
		f.tail = &segment{total: f.total}
		f.unwatch = f.watch("", f.publish)
	}
	f.subscribers[s] = struct{}{}
	s.segment = f.tail
	s.bytes = len(f.tail.text)
	s.read = len(f.tail.infos)
	s.taken = f.total
	return s
}

// publish runs in the sessions' actors, so events are encoded concurrently and outside the lock.
func (f *feed) publish(events []session.Event) {
	burst := scratch.Get().(*frames)
	burst.text = burst.text[:0]
	burst.infos = burst.infos[:0]
	for _, e := range events {
		burst.add(e)
		// A session also lists the approvals and questions of its subagents. A client removes
		// one only from the session that the event names, so each ancestor gets the answer too.
		if _, answered := e.Data.(session.Answered); answered {
			for _, ancestor := range f.ancestors(e.Session) {
				e.Session = ancestor
				burst.add(e)
			}
		}
	}
	f.append(burst)
	if cap(burst.text) <= segmentBytes {
		scratch.Put(burst)
	}
}

func (f *feed) append(burst *frames) {
	if len(burst.infos) == 0 {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tail == nil {
		return // Nobody subscribes.
	}
	if len(f.tail.text)+len(burst.text) > cap(f.tail.text) {
		f.tail.next = &segment{frames: frames{text: make([]byte, 0, max(segmentBytes, len(burst.text)))}}
		f.tail = f.tail.next
	}
	f.total += min(int64(len(burst.text)), f.limit/burstShare)
	f.tail.text = append(f.tail.text, burst.text...)
	f.tail.infos = append(f.tail.infos, burst.infos...)
	f.tail.total = f.total
	if f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
	if f.total-f.floor > f.limit {
		f.dropSlow()
	}
}

// dropSlow drops the subscribers whose backlog is over the limit.
func (f *feed) dropSlow() {
	f.floor = f.total
	for s := range f.subscribers {
		if f.total-s.taken > f.limit {
			f.remove(s)
			s.drop()
		} else {
			f.floor = min(f.floor, s.taken)
		}
	}
}

// dropAll disconnects every subscriber. It is called when an event was lost, so that no client
// misses one without noticing.
func (f *feed) dropAll() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers {
		f.remove(s)
		s.drop()
	}
}

func (f *feed) remove(s *subscriber) {
	if s.segment == nil {
		return
	}
	s.segment = nil
	delete(f.subscribers, s)
	if len(f.subscribers) == 0 {
		f.unwatch()
		f.tail = nil
	}
}

func (s *subscriber) leave() {
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	s.feed.remove(s)
}

// drain passes the next frames to write. If there are none, it returns a channel
// that is closed when there are.
func (s *subscriber) drain(write func([]byte)) <-chan struct{} {
	next, grown := s.take()
	if s.kinds == nil {
		if len(next.text) > 0 {
			write(next.text)
		}
		return grown
	}
	for _, m := range next.infos {
		if s.kinds[m.kind] {
			write(next.text[:m.size])
		}
		next.text = next.text[m.size:]
	}
	return grown
}

func (s *subscriber) take() (frames, <-chan struct{}) {
	f := s.feed
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.segment != nil && s.read == len(s.segment.infos) && s.segment.next != nil {
		s.segment = s.segment.next
		s.bytes = 0
		s.read = 0
	}
	if s.segment == nil || s.read == len(s.segment.infos) {
		if f.grown == nil {
			f.grown = make(chan struct{})
		}
		return frames{}, f.grown
	}
	next := frames{text: s.segment.text[s.bytes:], infos: s.segment.infos[s.read:]}
	s.bytes = len(s.segment.text)
	s.read = len(s.segment.infos)
	s.taken = s.segment.total
	return next, nil
}
