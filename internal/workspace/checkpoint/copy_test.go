package checkpoint

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/persistence"
)

func (w *world) mirror(u *persistence.Update) error { return w.journal.Mirror(u, nil) }

// backUp copies the chain and the base to a world without a bucket, and returns their losses.
func (w *world) backUp(s *Store, end persistence.Head) (to *world, losses string) {
	to = newWorld(w.T)
	for _, stream := range []string{workspace, baseStream(s)} {
		copied, err := s.Copy(w.Context(), stream, end, to.mirror)
		w.must(err)
		losses += copied.Loss
	}
	return to, losses
}

func TestACopyIsWholeWithoutTheBucket(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		c := w.chain(s, 1, onePart)
		w.hold(s, workspace)
		w.must(w.add(s, "one", 2))
		end, err := s.End(workspace)
		w.must(err)
		w.must(errOf(c.Append(w.Context(), nil, noise(3))))

		to, losses := w.backUp(s, end)
		w.equal("the copy, up to the end", []any{to.stored(), losses}, []any{[]int{1, onePart}, ""})
		w.equal("its base", to.hold(to.node(), workspace), "[2]")
		w.must(to.node().Delete(w.Context(), workspace))
		w.must(to.release(to.node(), workspace))
		to.wantParts(0)

		w.must(errOf(c.Rewrite(w.Context(), nil, noise(4))))
		for range end.Next {
			w.must(errOf(c.Append(w.Context(), nil, noise(5))))
		}
		to, _ = w.backUp(s, end)
		w.equal("a copy of a chain that was rewritten since", to.stored(), w.stored())
	})
}

func TestACopyStartsOverIfItsChainIsRewritten(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		c := w.chain(s, onePart, onePart+1)
		to := newWorld(w.T)
		copied, err := s.Copy(w.Context(), workspace, persistence.Head{}, func(u *persistence.Update) error {
			if IsPart(u.Stream) && len(c.Entries()) > 1 {
				w.must(errOf(c.Rewrite(w.Context(), nil, noise(onePart+2))))
			}
			return to.mirror(u)
		})
		w.must(err)
		w.equal("the copy", []any{to.stored(), copied}, []any{[]int{onePart + 2}, Copied{Chain: true}})
		to.wantParts(1)
	})
}

func TestACopyEndsBeforeDamageAndSaysSo(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		w.damage(w.chain(s, 1, onePart, 2).Entries()[1])
		w.hold(s, workspace)
		for size, name := range []string{"zero", "one", "two"} {
			w.must(w.add(s, name, size))
		}
		packs, err := s.Base(repository).Packs()
		w.must(err)
		w.damage(packs[1].Entry)

		to, losses := w.backUp(s, persistence.Head{})
		w.equal("the chain and the base", []any{to.stored(), to.hold(to.node(), workspace)}, "[[1] [0]]")
		c := to.chain(to.node())
		w.equal("the chain tells of it", strings.HasPrefix(c.Loss(), "its checkpoints after 2000-01-01"), true)
		w.equal("the report does", strings.Contains(losses, c.Loss()) && strings.Contains(losses, "from one on"), true)
		w.must(errOf(c.Append(w.Context(), nil, noise(3))))
		w.equal("the loss after the next checkpoint", to.chain(to.node()).Loss(), "")
	})
}

func TestARepairKeepsObjectsInTheirBucket(t *testing.T) {
	eachPlace(t, func(w *world, s *Store) {
		w.chain(s, 1, onePart)
		to := newWorld(w.T)
		to.bucket = w.bucket
		var losses string
		for _, stream := range w.streams() {
			loss, err := NewSalvager(w.journal).Salvage(w.Context(), stream, true, to.mirror)
			w.must(err)
			losses += loss
		}
		w.equal("the chain", to.stored(), []int{1, onePart})
		w.equal("the losses", losses, "any checkpoints after 2000-01-01T00:00:00Z are lost")
		to.wantParts(1)
	})
}
