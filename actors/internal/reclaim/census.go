package reclaim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
)

const (
	// maxCachedIDs bounds the ids that stay in memory between passes.
	maxCachedIDs = 1 << 17
	// maxForkRounds is how often a census looks for forks that were made while it was taken.
	maxForkRounds = 16
)

var errUnsteady = fmt.Errorf("%w: sessions are forked and deleted too fast to count their snapshots", session.ErrUnavailable)

// A version changes whenever a stream does, also in a repair.
type version struct{ Epoch, Next uint64 }

// entry says where a session has snapshots, as of a version.
type entry struct {
	version
	Places  []place `json:",omitempty"`
	Seeding bool    `json:",omitempty"`
}

// census knows which sessions need snapshots of each place.
type census struct {
	store    *store.Store
	sessions map[string]entry
	// cached has the needs of some sessions, as of their entries.
	cached    map[string]needs
	cachedIDs int
}

func isSession(stream string) bool { return ids.Valid("ses", stream) }

// list returns the ids of all sessions, also those that are not yet or no longer visible.
func (c *census) list() (sessions []string, err error) {
	err = c.store.Streams(func(stream string, erased bool) bool {
		if !erased && isSession(stream) {
			sessions = append(sessions, stream)
		}
		return !erased // The tombstones come last.
	})
	return sessions, err
}

// refresh brings the entries up to date, and reads only the sessions that have changed.
func (c *census) refresh(ctx context.Context) error {
	sessions, err := c.list()
	if err != nil {
		return err
	}
	living := make(map[string]bool, len(sessions))
	for _, id := range sessions {
		living[id] = true
		now, err := c.versionOf(id)
		if known, found := c.sessions[id]; err == nil && (!found || known.version != now) {
			_, err = c.read(ctx, id)
		}
		if err != nil && !errors.Is(err, session.ErrNotFound) {
			return err
		}
	}
	for id := range c.sessions {
		if !living[id] {
			c.forget(id)
		}
	}
	return nil
}

func (c *census) versionOf(stream string) (version, error) {
	head, err := c.store.Head(stream)
	return version{head.Epoch, head.Next}, err
}

// read makes a session's entry anew. The version is taken first, so it is never too new.
func (c *census) read(ctx context.Context, id string) (*history, error) {
	c.forget(id)
	now, err := c.versionOf(id)
	if err != nil {
		return nil, err
	}
	h, err := readHistory(ctx, c.store, id)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", id, err)
	}
	n := h.needs()
	c.sessions[id] = entry{version: now, Places: slices.Sorted(maps.Keys(n)), Seeding: h.seeding}
	if len(n) > 0 && c.cachedIDs+n.count() <= maxCachedIDs {
		c.cached[id] = n
		c.cachedIDs += n.count()
	}
	return h, nil
}

func (c *census) forget(id string) {
	c.cachedIDs -= c.cached[id].count()
	delete(c.cached, id)
	delete(c.sessions, id)
}

// users returns the sessions that need snapshots of each place, in a fixed order.
func (c *census) users() map[place][]string {
	users := map[place][]string{}
	for id, e := range c.sessions {
		for _, p := range e.Places {
			users[p] = append(users[p], id)
		}
	}
	for _, sessions := range users {
		slices.Sort(sessions)
	}
	return users
}

// collect returns all that sessions need of some places. It follows a refresh.
func (c *census) collect(ctx context.Context, wanted map[place]bool) (needs, error) {
	all := needs{}
	add := func(n needs) {
		for p, ids := range n {
			if wanted[p] {
				all[p] = append(all[p], ids...)
			}
		}
	}
	// Newer sessions have smaller ids.
	for _, id := range slices.Backward(slices.Sorted(maps.Keys(c.sessions))) {
		if !slices.ContainsFunc(c.sessions[id].Places, func(p place) bool { return wanted[p] }) {
			continue
		}
		if n, found := c.cached[id]; found {
			add(n)
			continue
		}
		h, err := c.read(ctx, id)
		if err == nil {
			add(h.needs())
		} else if !errors.Is(err, session.ErrNotFound) {
			return nil, err
		}
	}
	return all, c.addLateForks(ctx, add)
}

// addLateForks reads the sessions that have appeared since the refresh. A fork among them may
// need what its origin had lost by the time that was read, and so may a fork of that fork.
func (c *census) addLateForks(ctx context.Context, add func(needs)) error {
	for range maxForkRounds {
		sessions, err := c.list()
		if err != nil {
			return err
		}
		again := false
		for _, id := range sessions {
			known, found := c.sessions[id]
			if found && !known.Seeding {
				continue
			}
			h, err := c.read(ctx, id)
			switch {
			case errors.Is(err, session.ErrNotFound):
				again = true
			case err != nil:
				return err
			default:
				add(h.needs())
				// A whole fork that still has all its copies covers its own forks.
				again = again || (h.fork && h.cut)
			}
		}
		if !again {
			return nil
		}
	}
	return errUnsteady
}
