package snapshot

import (
	"context"
	"fmt"
	"path/filepath"

	checkout "github.com/troupe/troupe/internal/workspace"
)

// acquire begins a use of root's workspace. The caller must release it.
func (s *Store) acquire(root string) (*workspace, error) {
	if !filepath.IsAbs(root) {
		return nil, fmt.Errorf("the workspace %q is not an absolute path", root)
	}
	root = filepath.Clean(root)
	if s.baseOf(root) != "" {
		return s.acquireManaged(root)
	}
	path, err := s.packPath(root)
	if err != nil {
		return nil, err
	}
	w := &workspace{name: root, root: root, packPath: path}
	if s.sharedName != "" {
		w.siblings = &siblings{own: path}
	}
	return s.acquireAs(w)
}

func (s *Store) acquireManaged(root string) (*workspace, error) {
	path := s.managedPath(root)
	return s.acquireAs(&workspace{name: path, root: root, packPath: path, managed: true})
}

// acquireBase returns a workspace that only holds a base pack, so that it is cached and locked as others are.
func (s *Store) acquireBase(path string) (*workspace, error) {
	return s.acquireAs(&workspace{name: path, root: path, packPath: path})
}

// acquireAs acquires the workspace that has fresh's name, or else fresh.
func (s *Store) acquireAs(fresh *workspace) (*workspace, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return nil, errClosed
	}
	w := s.workspaces[fresh.name]
	if w == nil {
		w = fresh
		w.exclusive = make(chan struct{}, 1)
		s.workspaces[w.name] = w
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
	delete(s.workspaces, w.name)
	s.users.Go(w.pack.close)
}

// view is use for a caller that must not be held up. If ctx ends or the workspace
// hangs, it returns while f keeps running.
func view[T any](ctx context.Context, s *Store, root string, f func(*workspace, *reader) (T, error)) (T, error) {
	return checkout.ReadOrFail(ctx, root, func() (result T, err error) {
		err = s.use(root, func(w *workspace, r *reader) (err error) {
			result, err = f(w, r)
			return err
		})
		return result, err
	})
}

// use calls f with a reader of root's snapshots.
func (s *Store) use(root string, f func(*workspace, *reader) error) error {
	w, err := s.acquire(root)
	if err != nil {
		return err
	}
	defer s.release(w)
	w.forgetting.RLock()
	defer w.forgetting.RUnlock()
	return s.withReader(w, f)
}

// useAlone is use with the workspace's lock held.
func (s *Store) useAlone(ctx context.Context, root string, f func(*workspace, *reader) error) error {
	return s.use(root, func(w *workspace, r *reader) error {
		if err := w.lock(ctx); err != nil {
			return err
		}
		defer w.unlock()
		return f(w, r)
	})
}

// withReader keeps w's base open while f runs. The caller has locked w.forgetting for reading.
func (s *Store) withReader(w *workspace, f func(*workspace, *reader) error) (err error) {
	r := &reader{siblings: w.siblings, trees: map[key][]entry{}}
	if w.managed {
		path := s.baseOf(w.root)
		if path == "" {
			return fmt.Errorf("%w: %s is no longer managed", ErrNotFound, w.root)
		}
		base, err := s.acquireBase(path)
		if err != nil {
			return err
		}
		defer s.release(base)
		base.forgetting.RLock()
		defer base.forgetting.RUnlock()
		if r.base, err = s.packOf(base); err != nil {
			return err
		}
	}
	if r.pack, err = s.packOf(w); err != nil {
		return err
	}
	if w.siblings != nil {
		defer func() { w.siblingWeight.Store(w.siblings.weight()) }()
	}
	return f(w, r)
}

// packOf returns w's pack, and opens it on first use.
func (s *Store) packOf(w *workspace) (*pack, error) {
	w.opening.Lock()
	defer w.opening.Unlock()
	if w.pack != nil {
		return w.pack, nil
	}
	p, err := openPack(s.ctx, w.packPath, s.budget(filepath.Dir(w.packPath), w.managed))
	if err != nil {
		return nil, err
	}
	w.pack = p
	w.weight.Store(int64(len(p.index)))
	return p, nil
}

// lock waits until nothing else scans or writes the workspace.
func (w *workspace) lock(ctx context.Context) error {
	select {
	case w.exclusive <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *workspace) unlock() { <-w.exclusive }
