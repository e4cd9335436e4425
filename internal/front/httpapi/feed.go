package httpapi

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
)

const (
	// segmentBytes is the size of the buffers that hold everybody's events, and userSegmentBytes
	// of those that hold one user's. Each user who subscribes keeps one, however idle.
	segmentBytes     = 64 << 10
	userSegmentBytes = 4 << 10
	// One batch of events counts as at most 1/burstShare of a subscriber's limit, so that no
	// single large event disconnects a healthy reader.
	burstShare = 4
	// maxFullLanes bounds the backlogs of all users together, in multiples of a subscriber's limit.
	maxFullLanes = 8
)

// An audience says whose events a subscriber gets: everybody's, or else one user's.
type audience struct {
	all  bool
	user string
}

var everybody = audience{all: true}

// feed sends the host's events to its subscribers. Each event is encoded once, and copied to
// at most two lanes: its user's and everybody's. So publishing costs the same for any number
// of subscribers, and one user's events neither wake another's subscribers nor put them behind.
type feed struct {
	watch     func(id string, f func([]session.Event)) (stop func())
	ancestors func(id string) []string
	limit     int64

	// mu also guards the lanes, and the subscribers' positions.
	mu sync.Mutex
	// lanes has those with a subscriber.
	lanes   map[audience]*lane
	unwatch func()
	// unchecked counts the bytes that users' lanes have got since their sum was last checked.
	unchecked int64
}

var scratch = sync.Pool{New: func() any { return new(frames) }}

func newFeed(watch func(string, func([]session.Event)) func(), ancestors func(string) []string, limit int) *feed {
	return &feed{watch: watch, ancestors: ancestors, limit: int64(limit), lanes: map[audience]*lane{}}
}

// subscribe starts at the next event. drop, which must not block, is called if the
// subscriber falls too far behind.
func (f *feed) subscribe(to audience, kinds []string, drop func()) *subscriber {
	s := &subscriber{feed: f, drop: drop}
	for _, kind := range kinds {
		if s.kinds == nil {
			s.kinds = map[string]bool{}
		}
		s.kinds[kind] = true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.lanes) == 0 {
		f.unwatch = f.watch("", f.publish)
	}
	if f.lanes[to] == nil {
		f.lanes[to] = &lane{audience: to, subscribers: map[*subscriber]struct{}{}, tail: &segment{}}
	}
	f.lanes[to].add(s)
	return s
}

// lanesOf returns the lanes that get a user's events. Either may be nil. The caller holds the lock.
func (f *feed) lanesOf(user string) [2]*lane {
	return [2]*lane{f.lanes[everybody], f.lanes[audience{user: user}]}
}

func (f *feed) hasSubscribers(user string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lanesOf(user) != [2]*lane{}
}

// publish runs in the sessions' actors, so events are encoded concurrently and outside the lock.
func (f *feed) publish(events []session.Event) {
	user := events[0].User
	if !f.hasSubscribers(user) {
		return
	}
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
	f.append(user, burst)
	if cap(burst.text) <= segmentBytes {
		scratch.Put(burst)
	}
}

// append sends a user's events to that user's subscribers, and to everybody's.
func (f *feed) append(user string, burst *frames) {
	if len(burst.infos) == 0 {
		return
	}
	weight := min(int64(len(burst.text)), f.limit/burstShare)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.lanesOf(user) {
		if l == nil {
			continue
		}
		l.append(burst, weight)
		if l.backlog() > f.limit {
			f.dropBehind(l, f.limit)
		}
		if l.audience != everybody {
			f.unchecked += weight
		}
	}
	if f.unchecked > f.limit {
		f.unchecked = 0
		f.limitUsersBacklogs()
	}
}

// dropBehind drops a lane's subscribers whose backlog is over limit, and brings its floor up to date.
func (f *feed) dropBehind(l *lane, limit int64) {
	l.floor = l.total
	for s := range l.subscribers {
		if l.total-s.taken > limit {
			f.remove(s)
			s.drop()
		} else {
			l.floor = min(l.floor, s.taken)
		}
	}
}

// limitUsersBacklogs drops subscribers, beginning with those furthest behind, until the users'
// lanes together hold no more than maxFullLanes allows.
func (f *feed) limitUsersBacklogs() {
	lanes := slices.DeleteFunc(slices.Collect(maps.Values(f.lanes)), func(l *lane) bool { return l.audience == everybody })
	excess := -maxFullLanes * f.limit
	for _, l := range lanes {
		f.dropBehind(l, f.limit)
		excess += l.backlog()
	}
	for excess > 0 {
		longest := slices.MaxFunc(lanes, func(a, b *lane) int { return cmp.Compare(a.backlog(), b.backlog()) })
		before := longest.backlog()
		f.dropBehind(longest, before-1)
		excess -= before - longest.backlog()
	}
}

// dropAll disconnects every subscriber to a user's events. It is called when one of those was
// lost, so that no client misses one without noticing.
func (f *feed) dropAll(user string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, l := range f.lanesOf(user) {
		if l != nil {
			f.dropBehind(l, -1)
		}
	}
}

func (f *feed) remove(s *subscriber) {
	if s.segment == nil {
		return
	}
	s.segment = nil
	delete(s.lane.subscribers, s)
	if len(s.lane.subscribers) > 0 {
		return
	}
	s.lane.tail = nil
	delete(f.lanes, s.lane.audience)
	if len(f.lanes) == 0 {
		f.unwatch()
	}
}
