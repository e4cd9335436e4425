package httpapi

// A lane holds the events of one audience as a linked list of segments, and a subscriber is only
// a position in that list. So one that is behind catches up in a few large writes, and a segment
// is freed once the slowest subscriber has passed it.
type lane struct {
	audience    audience
	subscribers map[*subscriber]struct{}
	tail        *segment
	// grown is closed by the next append. It is nil while nobody waits.
	grown chan struct{}
	// total counts the bytes appended.
	total int64
	// floor is at most what the slowest subscriber has taken. No subscriber can be over
	// the limit, and so none needs checking, until total and floor are that far apart.
	floor int64
}

// segment holds whole frames. It only grows, so readers need no lock for what
// they have taken.
type segment struct {
	frames
	// total is the lane's count at the segment's end.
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

// add starts a subscriber at the lane's end.
func (l *lane) add(s *subscriber) {
	l.subscribers[s] = struct{}{}
	s.lane = l
	s.segment = l.tail
	s.bytes = len(l.tail.text)
	s.read = len(l.tail.infos)
	s.taken = l.total
}

// append adds frames, which count as weight bytes, and wakes the subscribers.
func (l *lane) append(burst *frames, weight int64) {
	if len(l.tail.text)+len(burst.text) > cap(l.tail.text) {
		size := userSegmentBytes
		if l.audience == everybody {
			size = segmentBytes
		}
		l.tail.next = &segment{frames: frames{text: make([]byte, 0, max(size, len(burst.text)))}}
		l.tail = l.tail.next
	}
	l.total += weight
	l.tail.text = append(l.tail.text, burst.text...)
	l.tail.infos = append(l.tail.infos, burst.infos...)
	l.tail.total = l.total
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
}

// backlog is at least what the slowest subscriber has yet to take.
func (l *lane) backlog() int64 { return l.total - l.floor }

type subscriber struct {
	feed *feed
	lane *lane
	// kinds are the types of event that it wants, or nil for all.
	kinds map[string]bool
	drop  func()

	// The feed's lock guards the position. segment is nil once the subscriber is gone.
	segment *segment
	bytes   int   // how much of segment.text it has taken
	read    int   // how many of segment.infos it has taken
	taken   int64 // the lane's total at its position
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
	s.feed.mu.Lock()
	defer s.feed.mu.Unlock()
	if s.segment != nil && s.read == len(s.segment.infos) && s.segment.next != nil {
		s.segment = s.segment.next
		s.bytes = 0
		s.read = 0
	}
	if s.segment == nil || s.read == len(s.segment.infos) {
		if s.lane.grown == nil {
			s.lane.grown = make(chan struct{})
		}
		return frames{}, s.lane.grown
	}
	next := frames{text: s.segment.text[s.bytes:], infos: s.segment.infos[s.read:]}
	s.bytes = len(s.segment.text)
	s.read = len(s.segment.infos)
	s.taken = s.segment.total
	return next, nil
}
