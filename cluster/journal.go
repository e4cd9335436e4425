package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/persistence"
)

// partitions is part of the format: a stream's partition follows from its name.
const partitions = 6

func partitionIndex(stream string) int {
	h := fnv.New32a()
	h.Write([]byte(stream))
	return int(h.Sum32() % partitions)
}

func (n *node) partitionOf(stream string) *partition { return n.partitions[partitionIndex(stream)] }

// shared reports whether a stream has no owner, and takes appends from any node.
func shared(stream string) bool { return !ids.Valid("ses", stream) }

// mark returns what is known here of a stream.
func (n *node) mark(stream string) (mark, error) {
	if !n.caughtUp.Load() {
		return mark{}, errJoining
	}
	p := n.partitionOf(stream)
	if shared(stream) {
		// Without a quorum nobody changes it, and turns under way still need to read it.
		_ = n.patiently(func(ctx context.Context) error { return catchUp(ctx, p.log) })
	}
	return p.mark(stream)
}

func (n *node) write(stream string, next func(mark) (*entry, error)) error {
	return n.patiently(func(ctx context.Context) error { return n.partitionOf(stream).write(ctx, stream, next) })
}

// update appends u, under the rules of [persistence.Journal] and as the stream's owner.
func (n *node) update(u *persistence.Update) error {
	return n.write(u.Stream, func(m mark) (*entry, error) {
		own := n.lease.tenure()
		switch {
		case own == 0:
			return nil, errNoLease
		case m.Moving:
			return nil, errMovingIn
		case m.Erased && (!u.Revive || u.Epoch <= m.Epoch):
			return nil, fmt.Errorf("%s: %w", u.Stream, persistence.ErrErased)
		case u.Epoch < m.Epoch || !shared(u.Stream) && !m.blank() && m.Owner != own:
			return nil, fmt.Errorf("%s: %w", u.Stream, persistence.ErrFenced)
		case len(u.Records) > 0 && u.Seq != m.Next:
			return nil, fmt.Errorf("%s: %w: the next is %d, not %d", u.Stream, persistence.ErrSequence, m.Next, u.Seq)
		}
		e := entryOf(u)
		if u.Chunk != nil {
			e.Epoch = m.Epoch // Only a commit takes a stream over.
		}
		if !shared(u.Stream) && !u.Erase {
			e.Owner = own
		}
		return &e, nil
	})
}

func (n *node) Head(stream string) (persistence.Head, error) {
	m, err := n.mark(stream)
	return m.Head, err
}

func (n *node) Append(c *persistence.Commit) error {
	if err := c.Check(); err != nil {
		return err
	}
	return n.update(&persistence.Update{Commit: *c, Indexed: true})
}

func (n *node) Erase(stream string, epoch uint64) error {
	return n.update(&persistence.Update{Commit: persistence.Commit{Stream: stream, Epoch: epoch}, Erase: true})
}

func (n *node) PutBlob(stream string, epoch uint64, data []byte) (string, error) {
	digest, chunks := persistence.Chunks(data)
	for _, chunk := range chunks {
		if err := n.update(&persistence.Update{Commit: persistence.Commit{Stream: stream, Epoch: epoch}, Chunk: &chunk}); err != nil {
			return "", err
		}
	}
	return digest, nil
}

// hold makes the copy of a stream as long as its mark.
func (n *node) hold(stream string) error {
	m, err := n.mark(stream)
	if err != nil || m.Copied == m.Last {
		return err
	}
	ctx, cancel := context.WithTimeout(n.life, fetchPatience)
	defer cancel()
	return n.partitionOf(stream).fetch(ctx, stream, m.Last.Seq)
}

func (n *node) Replay(stream string, from uint64, visit persistence.Visit) error {
	if err := n.hold(stream); err != nil {
		return err
	}
	return n.copy.Replay(stream, from, visit)
}

func (n *node) Rewind(stream string, before uint64, visit persistence.Visit) error {
	if err := n.hold(stream); err != nil {
		return err
	}
	return n.copy.Rewind(stream, before, visit)
}

func (n *node) Lookup(stream, name string) (uint64, bool, error) {
	if err := n.hold(stream); err != nil {
		return 0, false, err
	}
	return n.copy.Lookup(stream, name)
}

func (n *node) Blob(stream, digest string) ([]byte, error) {
	if err := n.hold(stream); err != nil {
		return nil, err
	}
	return n.copy.Blob(stream, digest)
}

func (n *node) ReadBlob(stream, digest string, offset int64, p []byte) (int, error) {
	if err := n.hold(stream); err != nil {
		return 0, err
	}
	return n.copy.ReadBlob(stream, digest, offset, p)
}

// State snapshots are a cache, so each node keeps its own.

func (n *node) PutSnapshot(stream string, epoch uint64, data []byte) error {
	return n.copy.PutSnapshot(stream, epoch, data)
}

func (n *node) Snapshot(stream string) ([]byte, error) { return n.copy.Snapshot(stream) }

func (n *node) List(q persistence.ListQuery, visit func(persistence.Position, []byte) bool) error {
	if err := n.patiently(n.catchUpAll); err != nil {
		return err
	}
	return n.copy.List(q, visit)
}

func (n *node) Recoverable(visit func(stream string, note []byte)) error {
	if err := n.patiently(n.catchUpAll); err != nil {
		return err
	}
	return n.copy.Recoverable(visit)
}

func (n *node) catchUpAll(ctx context.Context) error {
	var wg sync.WaitGroup
	var errs [partitions]error
	for i, p := range n.partitions {
		wg.Go(func() { errs[i] = catchUp(ctx, p.log) })
	}
	wg.Wait()
	return unavailable(cmp.Or(errs[:]...))
}

func (n *node) Scopes(stream string) []string {
	m, _ := n.mark(stream) // Whoever needs more than a hint claims the stream, and meets the error there.
	return m.Scopes
}

// wireDeltas are the deltas of one session at one moment.
type wireDeltas struct {
	Directory string
	Seq       uint64
	Time      session.Millis
	Deltas    []session.Delta
}

func (n *node) Deltas(events []session.Event) {
	if len(events) == 0 {
		return
	}
	first := events[0]
	deltas := wireDeltas{Directory: first.Directory, Seq: first.Seq, Time: first.Time}
	for _, e := range events {
		deltas.Deltas = append(deltas.Deltas, e.Data.(session.Delta))
	}
	data, _ := json.Marshal(deltas) // strings and numbers
	m, err := n.mark(first.Session)
	if err != nil || len(data) > persistence.MaxCommitBytes {
		return
	}
	s := saying{first.Session, m.Last.Seq, slices.Clone(events)}
	n.bus.Broadcast(pack(s, data))
	n.partitionOf(first.Session).hear(s)
}

func (n *node) hear(data []byte) {
	var s saying
	var deltas wireDeltas
	parts, err := unpack(data, &s, 1)
	if err != nil || !n.caughtUp.Load() || json.Unmarshal(parts[0], &deltas) != nil || len(deltas.Deltas) == 0 {
		return
	}
	for _, d := range deltas.Deltas {
		s.events = append(s.events, session.Event{Session: s.Stream, Directory: deltas.Directory, Seq: deltas.Seq, Time: deltas.Time, Data: d})
	}
	n.partitionOf(s.Stream).hear(s)
}
