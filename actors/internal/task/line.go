package task

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
)

// A user has no more tasks at work than they may run sessions. The others stay queued, and so
// have no driver, no workspace and no deadline yet. This count may be a little off for a moment.
// What holds exactly is the limit on the sessions.

const reasonQueued = "The user's limit on running sessions has been reached. It starts by itself when its turn comes."

// arrivals follows the tasks of no batch that this node is taking in.
type arrivals struct {
	mu sync.Mutex
	// pending counts each user's, which no list may show yet.
	pending   map[string]int
	lastPlace int
}

// begin returns a new task's position in its user's line, and how many others of theirs are arriving.
func (a *arrivals) begin(user string, now session.Millis) (place, others int) {
	const placesPerMilli = 1000
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pending == nil {
		a.pending = map[string]int{}
	}
	a.lastPlace = max(a.lastPlace+1, int(now)*placesPerMilli)
	a.pending[user]++
	return a.lastPlace, a.pending[user] - 1
}

func (a *arrivals) end(user string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.pending[user]--
	if a.pending[user] == 0 {
		delete(a.pending, user)
	}
}

// inLine reports whether the task is in no batch, and waits for its user to have room.
func (t *task) inLine() bool { return t.Batch == "" && t.State == session.TaskQueued }

// room returns how many more of a user's tasks may start now.
func (s *Service) room(user string) (int, error) {
	limit, err := s.o.Seats.Limit(user)
	if err != nil || limit == 0 {
		return math.MaxInt, err
	}
	running, err := s.tasks.Count(userList(user, runningList))
	return max(0, limit-running), err
}

// spare returns the room that is left once the user's tasks in line have started.
func (s *Service) spare(user string) (int, error) {
	room, err := s.room(user)
	if err != nil || room == 0 || room == math.MaxInt {
		return room, err
	}
	ahead, err := s.tasks.Count(userList(user, queuedList))
	return max(0, room-ahead), err
}

// enter stores a task of no batch. It starts at once if its user has room to spare.
func (s *Service) enter(ctx context.Context, d *draft) (*task, error) {
	place, others := s.arrivals.begin(d.User, s.now())
	defer s.arrivals.end(d.User)
	spare, err := s.spare(d.User)
	if err != nil {
		return nil, err
	}
	if others < spare {
		d.start(s.now(), false)
	} else {
		d.Place = place
	}
	return s.create(ctx, d)
}

// advanceLines starts the tasks in line whose users have room. lines keeps the leader's copies, by user.
func (s *Service) advanceLines(ctx context.Context, lines map[string]*queue, stale await.Flag) error {
	left, err := s.tasks.Count(queuedList)
	if err != nil || left == 0 {
		clear(lines)
		return err
	}
	known, err := s.o.Users.Known()
	for _, u := range known {
		list := userList(u.ID, queuedList)
		waiting, err := s.tasks.Count(list)
		if err != nil {
			return err
		}
		if waiting == 0 {
			delete(lines, u.ID)
			continue
		}
		if lines[u.ID] == nil {
			lines[u.ID] = &queue{stale: stale}
		}
		room, err := s.room(u.ID)
		if err == nil {
			_, err = s.startNext(ctx, lines[u.ID], list, room)
		}
		left -= waiting
		if err != nil || left <= 0 {
			return err
		}
	}
	return err
}

// startNext starts up to n of the tasks in a list, of which q is the copy, and returns how many it has tried.
func (s *Service) startNext(ctx context.Context, q *queue, list string, n int) (tried int, err error) {
	if len(q.tasks) == 0 && n > 0 {
		q.tasks, err = s.inOrder(list)
	}
	if err != nil {
		return 0, err
	}
	next := q.tasks[:min(len(q.tasks), n)]
	q.tasks = q.tasks[len(next):]
	// A task that has changed since the copy is not started, and the copy is read again.
	var skipped atomic.Bool
	err = inParallel(next, func(t *task) error {
		started, err := s.restart(ctx, t, false, (*task).waiting)
		if !started {
			skipped.Store(true)
		}
		return ignoreNotFound(err)
	})
	if skipped.Load() {
		q.tasks = nil
	}
	if skipped.Load() && err == nil {
		q.stale.Raise()
	}
	return len(next), err
}
