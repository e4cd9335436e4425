package checkpoint

import (
	"testing"
	"time"
)

const repository = "https://example.com/repository"

func (w *world) hold(s *Store, workspace string) []int {
	w.Helper()
	packs, err := s.Base(repository).Hold(w.Context(), workspace)
	w.must(err)
	var entries []Entry
	for _, p := range packs {
		entries = append(entries, p.Entry)
	}
	return w.sizes(s, entries)
}

func (w *world) add(s *Store, name string, size int) error {
	return errOf(s.Base(repository).Add(w.Context(), name, nil, noise(size)))
}

func (w *world) release(s *Store, workspace string) error {
	return s.Base(repository).Release(w.Context(), workspace)
}

func baseStream(s *Store) string { return "record/base/" + s.Base(repository).key }

func TestABaseIsSharedAndFreedWithItsLastWorkspace(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		w.hold(s, "wsp_a")
		w.once(baseStream(s), func(write func() error) error {
			w.must(w.add(w.node(), "one", 1))
			return write()
		})
		w.must(w.add(s, "one", 2))
		w.must(w.add(s, "two", 3))
		w.wantParts(2)

		w.equal("the second workspace's packs", w.hold(s, "wsp_b"), "[1 3]")
		w.must(w.release(s, "wsp_a"))
		w.equal("the packs that are still held", w.hold(s, "wsp_b"), "[1 3]")
		for n := 0; w.crashAfter(n, func() { _ = w.release(s, "wsp_b") }); n++ {
			w.must(w.release(s, "wsp_b"))
			w.wantParts(0)
			w.hold(s, "wsp_b")
			w.must(w.add(s, "one", 1))
		}
		w.wantParts(0)
		w.equal("what is left", w.streams(), "[]")
	})
}

func TestABaseIsNotFreedUnderANewWorkspace(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		w.hold(s, "wsp_a")
		w.must(w.add(s, "one", 1))
		w.once(baseStream(s), func(erase func() error) error {
			w.equal("a hold just before the erasure", w.hold(w.node(), "wsp_b"), "[1]")
			return erase()
		})
		w.must(w.release(s, "wsp_a"))
		w.equal("the base", w.hold(s, "wsp_b"), "[1]")

		w.once(baseStream(s), func(erase func() error) error {
			err := erase()
			w.equal("a hold just after it", w.hold(w.node(), "wsp_c"), "[]")
			w.must(w.add(w.node(), "one", 2))
			return err
		})
		w.must(w.release(s, "wsp_b"))
		w.equal("the new base", w.hold(s, "wsp_c"), "[2]")
		w.wantParts(1)
	})
}

func TestAnUploadThatIsTakenForAnOrphanIsRefused(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		w.hold(s, workspace)
		w.must(w.add(s, "one", 1))
		w.once(baseStream(s), func(write func() error) error {
			time.Sleep(orphanAge + time.Second)
			w.must(w.add(w.node(), "three", 3))
			w.wantParts(2)
			return write()
		})
		w.fails(w.add(s, "two", 2), ErrStale)
		w.equal("the base", w.hold(s, workspace), "[1 3]")
	})
}
