package httpapi

import (
	"sync"

	"github.com/troupe/troupe/actors/session"
)

const (
	// segmentBytes is the size of the feed's shared buffers.
	segmentBytes = 64 << 10
	// What a session publishes at once counts as at most 1/burstShare of the
	// limit, so that no single event, however large, drops a healthy reader.
	burstShare = 4
)

// feed fans the host's events out. They are encoded once, onto the end of a chain
// of segments, and a subscriber is only a place in that chain. So publishing costs
// the same for any number of subscribers, whoever is behind catches up in a few
// large writes, and a segment is freed when the slowest has passed it.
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
	// total counts the bytes published. No subscriber has taken fewer than floor,
	// so there is no need to look at them until the two are a limit apart.
	total, floor int64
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
	marks []mark
}

// mark describes a frame.
type mark struct {
	kind string
	size int
}

type subscriber struct {
	feed *feed
	// kinds are the types of event that it wants, or nil for all.
	kinds map[string]bool
	drop  func()

	// The feed's lock guards the position. segment is nil once the subscriber is gone.
	segment     *segment
	bytes, read int // of segment's text and marks
	taken       int64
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
	s.read = len(f.tail.marks)
	s.taken = f.total
	return s
}

// publish runs in the sessions' actors, which encode side by side.
func (f *feed) publish(events []session.Event) {
	burst := scratch.Get().(*frames)
	burst.text = burst.text[:0]
	burst.marks = burst.marks[:0]
	for _, e := range events {
		burst.add(e)
		// A session's lists show its subagents' requests. A client drops a request only
		// from the list of the session that an event names, so each needs the answer.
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
	if len(burst.marks) == 0 {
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
	f.tail.marks = append(f.tail.marks, burst.marks...)
	f.tail.total = f.total
	if f.grown != nil {
		close(f.grown)
		f.grown = nil
	}
	if f.total-f.floor > f.limit {
		f.shed()
	}
}

// shed drops the subscribers whose backlog is over the limit.
func (f *feed) shed() {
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

// dropAll drops every subscriber, so that none takes a stream with a gap for a whole one.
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
	for _, m := range next.marks {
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
	if s.segment != nil && s.read == len(s.segment.marks) && s.segment.next != nil {
		s.segment = s.segment.next
		s.bytes = 0
		s.read = 0
	}
	if s.segment == nil || s.read == len(s.segment.marks) {
		if f.grown == nil {
			f.grown = make(chan struct{})
		}
		return frames{}, f.grown
	}
	next := frames{text: s.segment.text[s.bytes:], marks: s.segment.marks[s.read:]}
	s.bytes = len(s.segment.text)
	s.read = len(s.segment.marks)
	s.taken = s.segment.total
	return next, nil
}
