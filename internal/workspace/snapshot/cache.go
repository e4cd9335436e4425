package snapshot

import (
	"fmt"
	"path/filepath"
)

// acquire begins a use of root's workspace. The caller must release it.
func (s *Store) acquire(root string) (*workspace, error) {
	if !filepath.IsAbs(root) {
		return nil, fmt.Errorf("the workspace %q is not an absolute path", root)
	}
	root = filepath.Clean(root)
	path, err := s.packPath(root)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errClosed
	}
	w := s.workspaces[root]
	if w == nil {
		w = &workspace{root: root, packPath: path, exclusive: make(chan struct{}, 1)}
		if s.sharedName != "" {
			w.siblings = &siblings{own: path}
		}
		s.workspaces[root] = w
	}
	w.users++
	s.users.Add(1)
	return w, nil
}

// release ends a use of w, and closes the longest unused workspaces that are
// past the limits. w itself stays, however large.
func (s *Store) release(w *workspace) {
	defer s.users.Done()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.releases++
	w.users--
	w.released = s.releases
	if s.ctx.Err() != nil {
		if w.users == 0 {
			s.evict(w)
		}
		return
	}
	for {
		var oldest *workspace
		var open int
		var cached int64
		for _, other := range s.workspaces {
			if other.users > 0 {
				continue
			}
			open++
			cached += other.weight.Load() + other.siblingWeight.Load()
			if oldest == nil || other.released < oldest.released {
				oldest = other
			}
		}
		withinLimits := open <= s.limits.open && cached <= s.limits.cached
		if withinLimits || oldest == w {
			return
		}
		s.evict(oldest)
	}
}

// evict drops a workspace that nobody uses. The caller holds s.mu, under which no
// file may be closed: a shared pack lies in the workspace, whose mount may hang.
func (s *Store) evict(w *workspace) {
	delete(s.workspaces, w.root)
	s.users.Go(w.pack.close)
}
