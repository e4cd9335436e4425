package checkpoint

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

func TestContentOfEverySizeComesBackAndIsFreed(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		w.fails(errOf(s.Open(w.Context(), workspace)), session.ErrNotFound)
		sizes := []int{0, 1, maxInlineBytes, onePart, partBytes, twoParts}
		c := w.chain(s, sizes...)
		w.equal("the chain", w.stored(), sizes)
		w.equal("a description", string(c.Entries()[1].Meta), "1")
		w.wantParts(4)

		old := c.Entries()
		w.must(errOf(c.Rewrite(w.Context(), nil, noise(onePart))))
		w.must(errOf(c.Append(w.Context(), nil, noise(7))))
		w.equal("the rewritten chain", w.stored(), []int{onePart, 7})
		w.equal("its writer's view", w.sizes(s, c.Entries()), []int{onePart, 7})
		w.wantParts(1)
		for _, e := range old {
			w.fails(errOf(io.ReadAll(s.Content(w.Context(), e))), ErrGone)
		}

		w.must(s.Delete(w.Context(), workspace))
		w.wantParts(0)
		w.equal("what is left", w.streams(), "[]")
		w.chain(s)
		w.fails(errOf(c.Append(w.Context(), nil, noise(1))), ErrStale)
	})
}

func TestASmallCheckpointIsOneAppend(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		c := w.chain(s)
		crashed := w.crashAfter(1, func() { w.must(errOf(c.Append(w.Context(), nil, noise(maxInlineBytes)))) })
		w.equal("it needed a second write", crashed, false)
	})
}

func TestACrashAtAnyWriteLeavesAWholeChainAndNoOrphan(t *testing.T) {
	const larger = onePart + 1
	tests := map[string]struct {
		write func(*world, *Chain) error
		after []int
	}{
		"append":  {func(w *world, c *Chain) error { return errOf(c.Append(w.Context(), nil, noise(larger))) }, []int{onePart, larger}},
		"rewrite": {func(w *world, c *Chain) error { return errOf(c.Rewrite(w.Context(), nil, noise(larger))) }, []int{larger}},
		"delete":  {func(w *world, c *Chain) error { return c.store.Delete(w.Context(), workspace) }, nil},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			eachPlace(t, func(w *world, s *Store) {
				for n, crashed := 0, true; crashed; n++ {
					c := w.chain(s, onePart)
					var err error
					crashed = w.crashAfter(n, func() { err = test.write(w, c) })
					if test.after != nil {
						got := w.sizes(s, w.chain(w.node()).Entries())
						if !slices.Equal(got, test.after) && (err == nil || !slices.Equal(got, []int{onePart})) {
							w.Fatalf("after %d writes and the error %v, the chain is %v", n, err, got)
						}
						w.wantParts(len(got))
					}
					w.must(s.Delete(w.Context(), workspace))
					w.wantParts(0)
				}
			})
		})
	}
}

func TestAnAppendInDoubtCountsOnce(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		c := w.chain(s, 1)
		seen := map[string]bool{"bucket": true}
		w.intercept = func(name string, write func() error) error {
			if seen[name] {
				return write()
			}
			seen[name] = true
			w.must(write())
			return session.ErrUnavailable
		}
		w.must(errOf(c.Rewrite(w.Context(), nil, noise(onePart))))
		delete(seen, workspace)
		w.must(errOf(c.Append(w.Context(), nil, noise(2))))
		w.equal("the chain", w.stored(), []int{onePart, 2})
	})
}

func TestAnAppendThatStaysInDoubtKeepsItsParts(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		c := w.chain(s)
		var late func() error
		w.intercept = func(name string, write func() error) error {
			if name != workspace {
				return write()
			}
			late = write
			return session.ErrUnavailable
		}
		w.fails(errOf(c.Append(w.Context(), nil, noise(onePart))), ErrStale)
		w.intercept = nil
		w.must(late())
		w.equal("the chain", w.stored(), []int{onePart})
	})
}

func TestOpeningFencesAWriterWhosePartsItFrees(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		old := w.chain(s, 1)
		w.once(workspace, func(write func() error) error {
			w.chain(w.node())
			return write()
		})
		w.fails(errOf(old.Append(w.Context(), nil, noise(onePart))), ErrStale)
		w.equal("the chain", w.stored(), "[1]")
		w.wantParts(0)
	})
}

func TestContentThatFailsAddsNothing(t *testing.T) {
	simulate(t, func(w *world) {
		s := w.node()
		c := w.chain(s)
		errSource := errors.New("the source has failed")
		w.fails(errOf(c.Append(w.Context(), nil, func(to io.Writer) error {
			return errors.Join(noise(twoParts)(to), errSource)
		})), errSource)

		s.o.MinFreeBytes = 1 << 30
		s.o.FreeBytes = func() (uint64, error) { return 1<<30 + partBytes, nil }
		w.fails(errOf(c.Append(w.Context(), nil, func(to io.Writer) error {
			_ = noise(twoParts)(to)
			return nil
		})), ErrNoRoom)
		w.wantParts(0)
		w.must(errOf(c.Append(w.Context(), nil, noise(1))))
		w.equal("the chain", w.stored(), "[1]")
	})
}

func TestDamageIsNeverRead(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		entries := w.chain(s, onePart, 5).Entries()
		w.damage(entries[0])
		entries[1].Sum = sumOf(nil)
		for _, e := range entries {
			got, err := io.ReadAll(s.Content(w.Context(), e))
			w.fails(err, persistence.ErrCorrupt)
			w.equal("the bytes read", len(got), 0)
		}
	})
}
