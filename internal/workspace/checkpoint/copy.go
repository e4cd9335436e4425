package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

// maxRewrites is how often a copy starts over because its chain was rewritten meanwhile.
const maxRewrites = 8

// errEnd ends a walk through a chain early.
var errEnd = errors.New("the copy ends here")

func isChain(name string) bool { return ids.Valid("wsp_", name) }

// Owns reports whether a stream is a chain, a base or a part, which only [Store.Copy] and
// [Salvage] can copy.
func (s *Store) Owns(stream string) bool {
	_, isBase := s.bases.IDOf(stream)
	return isBase || isChain(stream) || IsPart(stream)
}

// IsPart reports whether a stream is a part, which is copied with the chain or base that has it.
func IsPart(stream string) bool { return strings.HasPrefix(stream, partPrefix) }

// End returns where a workspace's chain ends now.
func (s *Store) End(workspace string) (persistence.Head, error) {
	if err := s.o.Journal.CatchUp(); err != nil {
		return persistence.Head{}, err
	}
	return s.o.Journal.Head(workspace)
}

// Copied is what the copying of a stream has found.
type Copied struct {
	// Chain says that the stream is that of a workspace which exists.
	Chain bool
	// Loss says what damage has kept out of the copy.
	Loss string
}

// Copy verifies a chain or a base, and gives keep the updates that rebuild it in another
// journal. Its parts come with it, also those from a bucket, so the copy needs none and never
// deletes from one. A chain is copied up to end, unless that
// is zero or the chain has been rewritten since.
func (s *Store) Copy(ctx context.Context, stream string, end persistence.Head, keep func(*persistence.Update) error) (Copied, error) {
	for range maxRewrites {
		c := &copier{ctx: ctx, store: s, keep: keep, end: end}
		copied, err := c.stream(stream)
		if !errors.Is(err, ErrGone) {
			return copied, err
		}
		if err := c.erase(append(c.parts, stream)); err != nil {
			return Copied{}, err
		}
	}
	return Copied{}, fmt.Errorf("%s is rewritten faster than it can be copied", stream)
}

// NewSalvager returns a store that reads a damaged journal, for [Store.Salvage].
func NewSalvager(from *persistence.Journal) *Store {
	journal := port.SingleJournal(from)
	return New(Options{Journal: journal, Records: record.NewStore(journal)})
}

// Salvage is Copy for a repair. Objects stay in their bucket, unread, and those that no chain
// has stay listed, to be freed later. harmed says that the stream's end may be missing.
func (s *Store) Salvage(ctx context.Context, stream string, harmed bool, keep func(*persistence.Update) error) (loss string, err error) {
	c := &copier{ctx: ctx, store: s, keep: keep, repairing: true, harmed: harmed}
	if !IsPart(stream) {
		copied, err := c.stream(stream)
		return copied.Loss, err
	}
	p, err := s.loadPart(stream, nil)
	if isLost(err) || (err == nil && !p.InBucket) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return "", c.keepPart(stream, p)
}

func isLost(err error) bool { return errors.Is(err, persistence.ErrCorrupt) || errors.Is(err, ErrGone) }

// copier copies one chain or base.
type copier struct {
	ctx               context.Context
	store             *Store
	keep              func(*persistence.Update) error
	end               persistence.Head
	repairing, harmed bool
	// parts are those that have been kept.
	parts  []string
	buffer []byte
}

func (c *copier) stream(stream string) (Copied, error) {
	if key, isBase := c.store.bases.IDOf(stream); isBase {
		return c.base(key)
	}
	if isChain(stream) {
		return c.chain(stream)
	}
	return Copied{}, nil
}

// chain copies a chain up to its first damage, and then ends it with a link that tells of that.
func (c *copier) chain(workspace string) (Copied, error) {
	var h history
	var epoch uint64
	err := c.store.o.Journal.Export(workspace, func(u *persistence.Update) error {
		if u.Erase {
			c.harmed = false
			return c.keep(u)
		}
		if h.next == 0 && u.Epoch > c.end.Epoch {
			c.end = persistence.Head{}
		}
		if h.next > 0 && h.next == c.end.Next {
			return errEnd
		}
		l, inline, err := decodeLink(workspace, h.next, u.Records[0])
		if err == nil && l.Entry != nil {
			err = c.entry(*l.Entry, inline)
		}
		if err != nil {
			return err
		}
		h.add(l)
		epoch = u.Epoch
		return c.keep(u)
	})
	if errors.Is(err, errEnd) {
		err = nil
	}
	damaged := errors.Is(err, persistence.ErrCorrupt)
	if !damaged && (err != nil || !c.harmed) {
		return Copied{Chain: h.next > 0}, err
	}
	loss := lossAfter(h.entries, err)
	mark := persistence.Commit{Stream: workspace, Epoch: epoch, Seq: h.next, Records: [][]byte{link{Loss: loss}.encode(nil)}}
	return Copied{Chain: true, Loss: loss}, c.keep(&persistence.Update{Commit: mark, Indexed: true})
}

// lossAfter words what a chain lacks that ends with these entries. damage is nil if that is not sure.
func lossAfter(entries []Entry, damage error) string {
	which := "checkpoints"
	if len(entries) > 0 {
		which += " after " + entries[len(entries)-1].Time.Time().UTC().Format(time.RFC3339)
	}
	if damage == nil {
		return fmt.Sprintf("any %s are lost", which)
	}
	return fmt.Sprintf("its %s are lost: %s", which, damage.Error())
}

// base copies a base up to its first damaged pack, since later ones may need that.
func (c *copier) base(key string) (copied Copied, err error) {
	r, err := c.store.bases.Get(key)
	if errors.Is(err, session.ErrNotFound) && !c.harmed {
		return Copied{}, nil
	}
	if errors.Is(err, session.ErrNotFound) || errors.Is(err, persistence.ErrCorrupt) {
		return Copied{Loss: "the kept history of a repository is lost, so its workspaces need their origin"}, nil
	}
	if err != nil {
		return Copied{}, err
	}
	for i, p := range r.Value.packs(key) {
		err := c.entry(p.Entry, nil)
		if errors.Is(err, persistence.ErrCorrupt) {
			copied.Loss = fmt.Sprintf("the kept history of a repository is lost from %s on, so its workspaces need their origin: %s",
				p.Name, err.Error())
			r.Value.Packs = r.Value.Packs[:i]
			break
		}
		if err != nil {
			return Copied{}, err
		}
	}
	update, err := c.store.bases.CopyOf(r)
	if err != nil {
		return Copied{}, err
	}
	return copied, c.keep(update)
}

// entry verifies an entry's content, and keeps its parts.
func (c *copier) entry(e Entry, inline []byte) error {
	if e.Parts == 0 && sumOf(inline) != e.Sum {
		return e.mismatch()
	}
	for _, name := range e.parts() {
		err := c.part(name)
		if isLost(err) {
			return c.store.explain(e, err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) part(name string) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	p, err := c.store.loadPart(name, c.buffer)
	if err != nil {
		return err
	}
	if p.InBucket && c.repairing {
		return nil // It is salvaged by its own name.
	}
	if err := c.store.fetchPart(c.ctx, name, &p); err != nil {
		return err
	}
	c.buffer = p.data
	c.parts = append(c.parts, name)
	return c.keepPart(name, p)
}

func (c *copier) keepPart(name string, p part) error {
	for _, commit := range p.commits(name, c.store.now()) {
		if err := c.keep(&persistence.Update{Commit: commit, Indexed: commit.Listing != nil}); err != nil {
			return err
		}
	}
	return nil
}

// erase takes back what has been kept of the streams.
func (c *copier) erase(streams []string) error {
	for _, stream := range streams {
		if err := c.keep(&persistence.Update{Commit: persistence.Commit{Stream: stream}, Erase: true}); err != nil {
			return err
		}
	}
	return nil
}
