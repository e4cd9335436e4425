package snapshot

import (
	"maps"
	"path/filepath"
	"time"
)

// recentTime is how long the store remembers that it has handed out an id.
const recentTime = time.Hour

// A hold is one call of Hold that is not released.
type hold struct {
	root  string
	since time.Time
}

// Hold keeps the snapshots of root that are taken from now on, until release is called and then
// for any Keep whose since is earlier than that. Release once their ids are in the journal.
func (s *Store) Hold(root string) (release func()) {
	h := &hold{root: filepath.Clean(root), since: s.now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holds[h] = true
	return func() {
		now := s.now()
		s.mu.Lock()
		defer s.mu.Unlock()
		if !s.holds[h] {
			return
		}
		delete(s.holds, h)
		// A caller of Keep may have read the journal before the ids were there.
		for top, at := range s.recent[h.root] {
			if !at.Before(h.since) {
				s.recent[h.root][top] = now
			}
		}
	}
}

// noteRecent remembers an id that is about to be returned. The caller holds w's lock.
func (s *Store) noteRecent(w *workspace, top key) {
	now := s.now()
	s.mu.Lock()
	defer s.mu.Unlock()
	if now.Sub(s.recentPruned) > recentTime {
		s.recentPruned = now
		for root, tops := range s.recent {
			oldest := s.heldSince(root, now.Add(-recentTime))
			maps.DeleteFunc(tops, func(_ key, at time.Time) bool { return at.Before(oldest) })
			if len(tops) == 0 {
				delete(s.recent, root)
			}
		}
	}
	if s.recent[w.root] == nil {
		s.recent[w.root] = map[key]time.Time{}
	}
	s.recent[w.root][top] = now
}

// heldSince returns since, or the start of an older hold on root. The caller holds s.mu.
func (s *Store) heldSince(root string, since time.Time) time.Time {
	for h := range s.holds {
		if h.root == root && h.since.Before(since) {
			since = h.since
		}
	}
	return since
}

// recentSince returns root's ids that are held, or were handed out at or after since. The caller holds s.mu.
func (s *Store) recentSince(root string, since time.Time) (tops []key) {
	since = s.heldSince(root, since)
	for top, at := range s.recent[root] {
		if !at.Before(since) {
			tops = append(tops, top)
		}
	}
	return tops
}
