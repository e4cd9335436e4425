package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

// A pack is rewritten only if that frees more than this part of it.
const wasteDivisor = 8

// Keep frees the space of root's snapshots, except those in ids, those under a [Store.Hold], and
// those that Take or Import has returned at or after since, within the last hour. So a caller
// names a time before it began to collect ids. Unknown ids are passed over.
// A pack with little to free is left as it is, and a crash leaves either the old pack or the new one.
// A shared store compacts its own pack and those that have no writer.
func (s *Store) Keep(ctx context.Context, root string, ids []string, since time.Time) (freed int64, err error) {
	var tops []key
	for _, id := range ids {
		if top, ok := parseID(id); ok {
			tops = append(tops, top)
		}
	}
	freed, err = view(ctx, s, root, func(w *workspace, r *reader) (int64, error) {
		w.compacting.Lock()
		defer w.compacting.Unlock()
		freed, err := s.compactOwn(ctx, w, r, tops, since)
		if err != nil || w.siblings == nil {
			return freed, err
		}
		more, err := s.compactMoved(ctx, w, tops, since)
		return freed + more, err
	})
	if err != nil && !errors.Is(err, errNoCheckout) {
		return freed, fmt.Errorf("compact the snapshots of %s: %w", root, err)
	}
	return freed, nil
}

// compactOwn copies most of what stays while scans go on. It stops them only to add what they took meanwhile.
func (s *Store) compactOwn(ctx context.Context, w *workspace, r *reader, tops []key, since time.Time) (int64, error) {
	recent := func() []key {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.recentSince(w.root, since)
	}
	c := s.newCompaction(&reader{pack: r.pack, base: r.base}, w.packPath)
	defer c.draft.abandon()
	begun, err := c.begin(ctx, append(recent(), tops...))
	if err != nil || !begun {
		return 0, err
	}
	if err := w.lock(ctx); err != nil {
		return 0, err
	}
	defer w.unlock()
	if err := c.mark(ctx, recent()); err != nil {
		return 0, err
	}
	if w.top != nil && (c.damaged || !c.seen[w.top.object()]) {
		w.top = nil // The next scan must not lean on objects that are gone.
	}
	return c.finish(ctx)
}

// compactMoved compacts the packs that [Store.Share] has moved. Several nodes may do so at once,
// since each replaces a pack whole, and no Take leans on one.
func (s *Store) compactMoved(ctx context.Context, w *workspace, tops []key, since time.Time) (freed int64, err error) {
	compact := func(path string) (int64, error) {
		if info, err := os.Stat(path); err != nil || info.ModTime().After(since) {
			return 0, unlessGone(err) // Its sessions may have moved in after the caller looked.
		}
		p, err := openPack(s.ctx, path, budget{})
		if err != nil {
			return 0, err
		}
		defer p.close()
		c := s.newCompaction(&reader{pack: p}, w.packPath)
		defer c.draft.abandon()
		begun, err := c.begin(ctx, tops)
		if err != nil || !begun {
			return 0, err
		}
		return c.finish(ctx)
	}
	paths, err := packsBeside(w.packPath)
	for _, path := range paths {
		if strings.HasPrefix(filepath.Base(path), movedPrefix) {
			n, failure := compact(path)
			freed += n
			err = errors.Join(err, failure)
		}
	}
	return freed, err
}

// A compaction copies the objects that stay to a draft, which then takes the pack's place.
type compaction struct {
	*reader
	draft   *pack
	seen    map[object]bool
	marked  []key // what is still to be copied
	size    int64 // that the draft will have
	damaged bool
}

// newCompaction names its draft after this node's pack, so that no two nodes write to the same.
func (s *Store) newCompaction(r *reader, ownPath string) *compaction {
	return &compaction{
		reader: r,
		draft:  newPack(s.ctx, ownPath+atomicfile.DraftSuffix, s.compactionBudget(filepath.Dir(ownPath))),
		seen:   map[object]bool{},
	}
}

// begin copies the given snapshots, and reports whether the pack is worth compacting.
func (c *compaction) begin(ctx context.Context, tops []key) (bool, error) {
	size := c.pack.size()
	if err := c.mark(ctx, tops); err != nil {
		return false, err
	}
	if size-c.size <= max(size/wasteDivisor, int64(len(magic)+2*headerSize)) {
		return false, nil
	}
	// Find out now if there is no room, and not by filling the disk.
	if err := c.draft.budget.spend(c.size, c.size, func() error { return nil }); err != nil {
		return false, err
	}
	return true, c.copyMarked(ctx)
}

// mark finds the objects of some snapshots. One that is missing or damaged is of no use to
// anybody, and must not keep the rest from being compacted.
func (c *compaction) mark(ctx context.Context, tops []key) error {
	visit := func(k key, err error) error {
		if e, ok := c.pack.extentOf(k); ok {
			c.marked = append(c.marked, k)
			c.size += headerSize + int64(e.length)
		}
		return c.tolerate(err)
	}
	for _, top := range tops {
		// An unknown id is not marked as seen, since a scan may yet store it.
		if !c.has(top) {
			continue
		}
		if err := c.reach(ctx, object{tree, top}, c.seen, visit); err != nil {
			return err
		}
	}
	return nil
}

func (c *compaction) tolerate(err error) error {
	if errors.Is(err, ErrNotFound) || errors.Is(err, errDamaged) {
		c.damaged = true
		return nil
	}
	return err
}

func (c *compaction) copyMarked(ctx context.Context) error {
	for _, k := range c.marked {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		data, err := c.pack.get(k)
		if err == nil {
			err = c.draft.put(k, data)
		}
		if err := c.tolerate(err); err != nil {
			return err
		}
	}
	c.marked = nil
	return nil
}

// finish puts the draft in the pack's place. No batch may be under way.
func (c *compaction) finish(ctx context.Context) (freed int64, err error) {
	if err := c.copyMarked(ctx); err != nil {
		return 0, err
	}
	size := c.pack.size()
	if err := c.pack.replaceWith(c.draft); err != nil {
		return 0, err
	}
	return size - c.pack.size(), nil
}

// ForgetOthers drops the snapshots in the data folder of every root that is not listed, not
// managed and not in use, unless Keep would keep one of them for since.
func (s *Store) ForgetOthers(ctx context.Context, roots []string, since time.Time) (freed int64, err error) {
	paths, err := s.Packs()
	if err != nil {
		return 0, err
	}
	listed := map[string]bool{}
	for _, root := range roots {
		listed[s.privatePath(filepath.Clean(root))] = true
	}
	for _, path := range slices.DeleteFunc(paths, func(path string) bool { return listed[path] }) {
		if err := context.Cause(ctx); err != nil {
			return freed, err
		}
		size, err := s.removeIdle(path, since)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return freed, err
		}
		freed += size
	}
	return freed, nil
}

func (s *Store) removeIdle(path string, since time.Time) (size int64, err error) {
	// While the file is open its removal is quick, and the slow part waits until s.mu is released.
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return 0, errClosed
	}
	for root := range s.recent {
		if s.privatePath(root) == path && len(s.recentSince(root, since)) > 0 {
			return 0, nil
		}
	}
	for _, w := range s.workspaces {
		if w.packPath != path {
			continue
		}
		if w.users > 0 {
			return 0, nil
		}
		s.evict(w)
	}
	return info.Size(), removePack(path)
}
