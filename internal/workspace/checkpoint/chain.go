package checkpoint

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxEntries bounds a chain. Its home rewrites it long before that.
	maxEntries = 1 << 16
	// maxDoubts is how often an append is sent while its outcome stays unknown.
	maxDoubts = 4
)

var retryDelay = backoff.Policy{Min: 100 * time.Millisecond, Max: time.Second}

// link is a record of a chain: this as a line of JSON, and then the content if it is inline.
// One without an entry only marks the stream as taken.
type link struct {
	Entry *Entry `json:"entry,omitempty"`
	// Loss is set by a repair, which has dropped what came after the link before.
	Loss string `json:"loss,omitempty"`
}

func (l link) encode(inline []byte) []byte {
	text, _ := json.Marshal(l) // Its only raw part came from Marshal.
	return slices.Concat(text, []byte("\n"), inline)
}

func decodeLink(workspace string, seq uint64, text []byte) (l link, inline []byte, err error) {
	line, inline, _ := bytes.Cut(text, []byte("\n"))
	if err := json.Unmarshal(line, &l); err != nil {
		return link{}, nil, fmt.Errorf("%w: %s has a malformed checkpoint at %d", persistence.ErrCorrupt, workspace, seq)
	}
	if l.Entry != nil {
		l.Entry.owner = workspace
		l.Entry.seq = seq
	}
	return l, inline, nil
}

// history is a chain as it was at one moment.
type history struct {
	entries []Entry
	// loss is that of a repair after the last entry.
	loss string
	next uint64
}

func (h *history) add(l link) {
	h.next++
	if l.Entry != nil {
		h.entries = append(h.entries, *l.Entry)
		h.loss = ""
	}
	if l.Loss != "" {
		h.loss = l.Loss
	}
}

func read(journal port.Exporter, workspace string) (h history, err error) {
	err = journal.Export(workspace, func(u *persistence.Update) error {
		for _, text := range u.Records {
			l, _, err := decodeLink(workspace, h.next, text)
			if err != nil {
				return err
			}
			h.add(l)
		}
		return nil
	})
	if err == nil && h.next == 0 {
		err = fmt.Errorf("%w: the checkpoints of %s", session.ErrNotFound, workspace)
	}
	return h, err
}

// inline returns the content that is in an entry's own record.
func (s *Store) inline(e Entry) (content []byte, err error) {
	failed := ErrGone
	err = s.o.Journal.Replay(e.owner, e.seq, func(seq uint64, text []byte) bool {
		l, inline, err := decodeLink(e.owner, seq, text)
		if err != nil || (l.Entry != nil && l.Entry.ID == e.ID) {
			content = bytes.Clone(inline)
			failed = err
		}
		return false
	})
	if err != nil {
		return nil, err
	}
	return content, failed
}

// Entries returns a workspace's checkpoints, oldest first, on any node. It gives
// [session.ErrNotFound] if the workspace has no chain.
func (s *Store) Entries(workspace string) ([]Entry, error) {
	if err := s.o.Journal.CatchUp(); err != nil {
		return nil, err
	}
	h, err := read(s.o.Journal, workspace)
	return h.entries, err
}

// Create gives a workspace an empty chain, unless it has one. In a cluster that makes this
// node its home: before it there is nothing to claim. The id of a deleted one may be used again.
func (s *Store) Create(ctx context.Context, workspace string) error {
	if err := s.o.Journal.CatchUp(); err != nil {
		return err
	}
	head, err := s.o.Journal.Head(workspace)
	if err != nil || head.Next > 0 {
		return err
	}
	// A writer of the deleted chain may still try the epoch between.
	c := &persistence.Commit{Stream: workspace, Epoch: head.Epoch + 2, Revive: true, Records: [][]byte{link{}.encode(nil)}}
	if _, err := s.send(ctx, c); !persistence.IsConflict(err) {
		return err
	}
	return nil // Another node has made it, or an earlier try.
}

// Chain is the right to add to a workspace's checkpoints. It is safe for concurrent use,
// and needs no closing. Writes happen one at a time.
type Chain struct {
	store     *Store
	workspace string

	// writing has a token during a write, which guards epoch and stale.
	writing await.Semaphore
	epoch   uint64
	stale   error

	mu      sync.Mutex // held to change history, and to read it outside a write
	history history
}

// Open returns a workspace's chain to its home, which has claimed it. It appends a mark, which
// makes every earlier [Chain] stale and settles any append of theirs that was in doubt. It
// gives [session.ErrNotFound] if there is no chain, and [ErrStale] if another node is the home.
func (s *Store) Open(ctx context.Context, workspace string) (c *Chain, err error) {
	// The parts are listed before the mark, so whoever may still be writing one is refused.
	parts, err := s.listParts(workspace)
	if err != nil {
		return nil, err
	}
	for range maxDoubts {
		c, err = s.mark(ctx, workspace)
		if !errors.Is(err, persistence.ErrSequence) {
			break
		}
	}
	if err != nil {
		return nil, staleIfRefused(err)
	}
	s.noteUnfreed(s.free(ctx, unused(parts, c.history.entries)))
	return c, nil
}

// mark reads a chain, and appends a link without an entry.
func (s *Store) mark(ctx context.Context, workspace string) (*Chain, error) {
	// The epoch is read first, so that it is never newer than the entries.
	head, err := s.o.Journal.Head(workspace)
	if err != nil {
		return nil, err
	}
	h, err := read(s.o.Journal, workspace)
	if err != nil {
		return nil, err
	}
	mark := &persistence.Commit{Stream: workspace, Epoch: head.Epoch, Seq: h.next, Records: [][]byte{link{}.encode(nil)}}
	if _, err := s.send(ctx, mark); err != nil {
		return nil, err
	}
	h.add(link{})
	return &Chain{store: s, workspace: workspace, writing: make(await.Semaphore, 1), epoch: head.Epoch, history: h}, nil
}

// staleIfRefused keeps only a refusal's text, so that no session takes it to be about its own stream.
func staleIfRefused(err error) error {
	if persistence.IsConflict(err) {
		return fmt.Errorf("%w: %s", ErrStale, err.Error())
	}
	return err
}

// Entries returns the checkpoints, oldest first. The caller must not change them.
func (c *Chain) Entries() []Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clip(c.history.entries)
}

// Loss says what a repair has dropped from the end of the chain. It is "" if nothing, and
// after the next checkpoint.
func (c *Chain) Loss() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.history.loss
}

// Append adds a checkpoint, with meta as JSON beside it, and returns once it is durable.
// After [ErrStale] it may have been added. After any other error it has not, and the chain
// can be used again.
func (c *Chain) Append(ctx context.Context, meta any, content Content) (Entry, error) {
	return c.write(ctx, meta, content, false)
}

// Rewrite is Append for a checkpoint that replaces all earlier ones. It frees their space.
func (c *Chain) Rewrite(ctx context.Context, meta any, content Content) (Entry, error) {
	return c.write(ctx, meta, content, true)
}

func (c *Chain) write(ctx context.Context, meta any, content Content, replace bool) (Entry, error) {
	if err := c.writing.Acquire(ctx); err != nil {
		return Entry{}, err
	}
	defer c.writing.Release()
	if c.stale != nil {
		return Entry{}, c.stale
	}
	if !replace && len(c.history.entries) >= maxEntries {
		return Entry{}, fmt.Errorf("%w: %s has %d checkpoints", ErrTooLarge, c.workspace, maxEntries)
	}
	s := c.store
	var replaced []listedPart
	if replace {
		var err error
		if replaced, err = s.listParts(c.workspace); err != nil {
			return Entry{}, err
		}
	}
	e, inline, err := s.upload(ctx, c.workspace, meta, content, maxInlineBytes)
	if err != nil {
		return Entry{}, err
	}
	if err := c.commit(ctx, &e, inline, replace); err != nil {
		return Entry{}, err
	}
	s.noteUnfreed(s.free(ctx, replaced))
	return e, nil
}

// commit appends an entry. If that surely has not landed, it frees the entry's parts.
func (c *Chain) commit(ctx context.Context, e *Entry, inline []byte, replace bool) error {
	l := link{Entry: e}
	commit := &persistence.Commit{
		Stream:  c.workspace,
		Epoch:   c.epoch,
		Seq:     c.history.next,
		Records: [][]byte{l.encode(inline)},
		Replace: replace,
	}
	if replace {
		commit.Epoch++
	}
	inDoubt, err := c.store.send(ctx, commit)
	if inDoubt && persistence.IsConflict(err) && c.endsWith(e.ID) {
		err = nil
	}
	if err != nil {
		if !inDoubt {
			c.store.discard(ctx, e.parts())
		}
		c.stale = fmt.Errorf("%w: %s", ErrStale, err.Error())
		return c.stale
	}
	c.epoch = commit.Epoch
	c.mu.Lock()
	defer c.mu.Unlock()
	if replace {
		c.history = history{}
	}
	e.seq = c.history.next
	c.history.add(l)
	return nil
}

// endsWith reads back whether the stream's last entry has this id.
func (c *Chain) endsWith(id string) bool {
	h, err := read(c.store.o.Journal, c.workspace)
	return err == nil && len(h.entries) > 0 && h.entries[len(h.entries)-1].ID == id
}

// send repeats a conditional append until it is done or refused. inDoubt says that a try
// has ended in neither, so that it may have landed whatever the error.
func (s *Store) send(ctx context.Context, c *persistence.Commit) (inDoubt bool, err error) {
	for attempt := 1; ; attempt++ {
		err = s.o.Journal.Append(c)
		if err == nil || persistence.IsConflict(err) {
			return inDoubt, err
		}
		inDoubt = true
		if attempt == maxDoubts || errors.Is(err, persistence.ErrClosed) || !retryDelay.Sleep(ctx, attempt) {
			return true, err
		}
	}
}

// Delete erases a workspace's chain and frees its parts. Only its home may do so, or any node
// once the chain is erased. Repeat it, also after a crash, until it has returned nil.
func (s *Store) Delete(ctx context.Context, workspace string) error {
	// The parts are listed first, so that none is of a new chain with the same id.
	parts, err := s.listParts(workspace)
	if err != nil {
		return err
	}
	head, err := s.o.Journal.Head(workspace)
	if err == nil && head.Next > 0 {
		err = s.o.Journal.Erase(workspace, head.Epoch)
	}
	if err != nil && !errors.Is(err, persistence.ErrErased) {
		return staleIfRefused(err)
	}
	return s.free(ctx, parts)
}
