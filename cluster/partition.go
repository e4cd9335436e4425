package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// cursorEvery is how many entries a restart may have to look at again.
	cursorEvery = 256
	// maxEarly bounds what waits in a partition for the commit that it follows.
	maxEarly = 4096
	// fetchTries is how often a broken chain is read again, perhaps from another replica.
	fetchTries = 4
)

// replicated is the part of a [broker.Log] that a node uses.
type replicated interface {
	ID() string
	Append(ctx context.Context, key string, after uint64, data []byte, replace bool) (uint64, error)
	Barrier(ctx context.Context) (uint64, error)
	Read(ctx context.Context, key string, after, upTo uint64, visit func(broker.Message) error) error
	Follow(ctx context.Context, after uint64, apply func(broker.Message) error) error
	Overhear(ctx context.Context, hear func(broker.Message) error) error
	Await(ctx context.Context, seq uint64) error
	Health(ctx context.Context) (broker.Health, error)
	Verify(ctx context.Context) (faults []string, err error)
}

// catchUp returns once this node has applied all that was acknowledged before.
func catchUp(ctx context.Context, log replicated) error {
	seq, err := log.Barrier(ctx)
	if err != nil {
		return err
	}
	return log.Await(ctx, seq)
}

// partition is one part of the log, with this node's copy of it.
type partition struct {
	name, self string
	log        replicated
	copy       *persistence.Journal
	host       port.Feed
	logger     *zap.Logger
	// live is set once the node has caught up. What came before is no news.
	live atomic.Bool

	// marking is held to change a mark.
	marking sync.Mutex
	unsaved int

	// showing is held to tell the host anything, which keeps a stream's news in order.
	showing sync.Mutex
	shown   uint64
	early   []saying
}

// saying is what an owner has said after the entry at After.
type saying struct {
	Stream string `json:"stream"`
	After  uint64 `json:"after"`
	events []session.Event
}

func (p *partition) mark(stream string) (mark, error) { return readMark(p.copy, stream) }

func readMark(j *persistence.Journal, stream string) (m mark, err error) {
	text, err := j.Mark(stream)
	if text != nil {
		err = json.Unmarshal(text, &m)
	}
	return m, err
}

func (p *partition) mirror(u *persistence.Update, m mark) error {
	text, _ := json.Marshal(m) // numbers and strings
	return p.copy.Mirror(u, text)
}

// cursorPrefix begins no stream's name.
const cursorPrefix = "\x01"

// cursor names the mark that says how far the copy has followed.
func (p *partition) cursor() string { return cursorPrefix + p.name }

// follow keeps the copy up to date until ctx ends.
func (p *partition) follow(ctx context.Context) error {
	text, err := p.copy.Mark(p.cursor())
	if err != nil {
		return err
	}
	after, _ := strconv.ParseUint(string(text), 10, 64) // Without one, it starts over.
	return p.log.Follow(ctx, after, func(msg broker.Message) error {
		change, err := p.apply(msg)
		if err != nil {
			return fmt.Errorf("apply entry %d of %s: %w", msg.Seq, p.name, err)
		}
		p.show(msg.Seq, change)
		if p.unsaved++; p.unsaved < cursorEvery {
			return nil
		}
		p.unsaved = 0
		return p.copy.Mirror(&persistence.Update{Commit: persistence.Commit{Stream: p.cursor()}}, strconv.AppendUint(nil, msg.Seq, 10))
	})
}

// apply takes an entry's indexes, and its content too if all before it is here.
func (p *partition) apply(msg broker.Message) (*port.Change, error) {
	e, err := decodeEntry(msg.Data)
	if err != nil {
		return nil, err
	}
	p.marking.Lock()
	defer p.marking.Unlock()
	before, err := p.mark(msg.Key)
	if err != nil || msg.Seq <= before.Last.Seq {
		return nil, err
	}
	u, m := e.update(msg.Key), before.after(&e, link{msg.Seq, hashOf(msg.Data)})
	change := &port.Change{Commit: u.Commit, Erased: e.Erase, Scopes: before.Scopes}
	chained := e.Prev == before.Last.Hash
	if e.Erase || chained && before.Copied == before.Last && (!before.blank() || e.Node == p.self) {
		m.Copied = m.Last
	} else {
		u.Records, u.Chunk = nil, nil
	}
	if !chained && !e.Erase {
		p.logger.Warn("an entry of the log does not follow the last one seen", zap.String("stream", msg.Key), zap.Uint64("entry", msg.Seq))
	}
	if len(e.records) == 0 && (!e.Erase || before.blank()) {
		change = nil
	}
	return change, p.mirror(&u, m)
}

func (p *partition) show(seq uint64, change *port.Change) {
	p.showing.Lock()
	defer p.showing.Unlock()
	if change != nil && p.live.Load() {
		p.host.Committed(*change)
	}
	p.shown = seq
	p.early = slices.DeleteFunc(p.early, func(s saying) bool {
		if s.After <= seq {
			p.host.Deltas(s.events)
		}
		return s.After <= seq
	})
}

// hear passes a saying on, once the commit that it follows has been.
func (p *partition) hear(s saying) {
	p.showing.Lock()
	defer p.showing.Unlock()
	if s.After <= p.shown {
		p.host.Deltas(s.events)
	} else if len(p.early) < maxEarly {
		p.early = append(p.early, s)
	}
}

var errBrokenChain = fmt.Errorf("%w: the replicated log lacks an entry", persistence.ErrCorrupt)

// fetch copies what this node has passed over of a stream, up to the entry at upTo.
func (p *partition) fetch(ctx context.Context, stream string, upTo uint64) error {
	for range fetchTries {
		m, err := p.mark(stream)
		if err != nil || m.Copied.Seq >= upTo {
			return err
		}
		err = p.log.Read(ctx, stream, m.Copied.Seq, upTo, p.copyEntry)
		if errors.Is(err, errBrokenChain) {
			continue
		}
		if m, _ = p.mark(stream); err == nil && m.Copied.Seq < upTo {
			return fmt.Errorf("%s: %w", stream, persistence.ErrErased) // and its mark is about to say so
		}
		return unavailable(err)
	}
	return fmt.Errorf("%w of %s", errBrokenChain, stream)
}

func (p *partition) copyEntry(msg broker.Message) error {
	e, err := decodeEntry(msg.Data)
	if err != nil {
		return errBrokenChain
	}
	p.marking.Lock()
	defer p.marking.Unlock()
	m, err := p.mark(msg.Key)
	switch {
	case err != nil || msg.Seq <= m.Copied.Seq:
		return err
	case e.Prev != m.Copied.Hash || e.Erase:
		return errBrokenChain
	}
	u := e.update(msg.Key)
	u.Indexed, m.Copied = false, link{msg.Seq, hashOf(msg.Data)}
	return p.mirror(&u, m)
}

// write appends the entry that next makes of a stream's mark, if it makes one,
// and returns once this node has applied it. If another entry has come first,
// next is asked again.
func (p *partition) write(ctx context.Context, stream string, next func(mark) (*entry, error)) error {
	for {
		m, err := p.mark(stream)
		if err != nil {
			return err
		}
		e, err := next(m)
		if e == nil {
			return err
		}
		if e.Prev, e.Node = m.Last.Hash, p.self; !m.blank() {
			e.Seq = m.Next
		}
		data := e.encode()
		seq, err := p.log.Append(ctx, stream, m.Last.Seq, data, e.Erase)
		if err == nil {
			return unavailable(p.log.Await(ctx, seq))
		}
		if !errors.Is(err, broker.ErrMismatch) {
			return unavailable(err)
		}
		if err := catchUp(ctx, p.log); err != nil {
			return unavailable(err)
		}
		if errors.Is(err, broker.ErrDoubt) {
			switch now, _ := p.mark(stream); {
			case now.Last.Hash == hashOf(data):
				return nil
			case len(e.records) > 0:
				return unavailable(err) // It may lie beneath a later entry, so this is no refusal.
			}
		}
	}
}
