package replica

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/cluster/internal/broker"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Partitions is part of the stored format: a stream's partition follows from its name.
const Partitions = 6

const (
	// cursorEvery is how many entries a restart may have to look at again.
	cursorEvery = 256
	// cursorPrefix begins the name of a partition's cursor, and no stream's name.
	cursorPrefix = "\x01"
	// fetchTries is how often a broken chain is read again, perhaps from another replica.
	fetchTries = 4
)

var errBrokenChain = fmt.Errorf("%w: the replicated log lacks an entry", persistence.ErrCorrupt)

// PartitionName returns the name of a partition's log.
func PartitionName(index int) string { return fmt.Sprint("sessions-", index) }

func partitionIndex(stream string) int {
	h := fnv.New32a()
	h.Write([]byte(stream))
	return int(h.Sum32() % Partitions)
}

func isCursor(name string) bool { return strings.HasPrefix(name, cursorPrefix) }

// partition is one part of the log, with this node's copy of it.
type partition struct {
	name   string
	log    replog.Log
	local  *persistence.Journal
	logger *zap.Logger
	// folder is the id of this node's data folder.
	folder    string
	publisher publisher

	// stateMu is held to change a stream's state.
	stateMu sync.Mutex
}

func (p *partition) state(stream string) (streamState, error) { return readState(p.local, stream) }

// save writes an update to the copy, in one batch with the stream's new state.
func (p *partition) save(u *persistence.Update, s streamState) error {
	text, _ := json.Marshal(s) // It holds only numbers and strings.
	return p.local.Mirror(u, text)
}

// follow keeps the copy up to date until ctx ends.
func (p *partition) follow(ctx context.Context) error {
	cursor := cursorPrefix + p.name
	text, err := p.local.Mark(cursor)
	if err != nil {
		return err
	}
	after, _ := strconv.ParseUint(string(text), 10, 64) // Without a cursor, it starts over.
	applied := 0
	return p.log.Follow(ctx, after, func(msg broker.Message) error {
		change, err := p.apply(msg)
		if err != nil {
			return fmt.Errorf("apply entry %d of %s: %w", msg.Seq, p.name, err)
		}
		p.publisher.entryApplied(msg.Seq, change)
		applied++
		if applied%cursorEvery != 0 {
			return nil
		}
		update := &persistence.Update{Commit: persistence.Commit{Stream: cursor}}
		return p.local.Mirror(update, strconv.AppendUint(nil, msg.Seq, 10))
	})
}

// apply takes an entry's indexes into the copy, and its content too if all before it is
// there. It returns the change that subscribers are to see, or nil if there is none.
func (p *partition) apply(msg broker.Message) (*port.Change, error) {
	e, err := decodeEntry(msg.Data)
	if err != nil {
		return nil, err
	}
	p.stateMu.Lock()
	defer p.stateMu.Unlock()
	before, err := p.state(msg.Key)
	if err != nil {
		return nil, err
	}
	if msg.Seq <= before.Last.Seq {
		return nil, nil
	}
	update := e.update(msg.Key)
	after := before.after(&e, link{msg.Seq, hashOf(msg.Data)})

	var change *port.Change
	movedIn := before.Moving && !e.Moving && isShared(msg.Key)
	if len(e.records) > 0 || (e.Erase && !before.empty()) || movedIn {
		change = &port.Change{Commit: update.Commit, Erased: e.Erase, Scopes: before.Scopes}
	}

	chained := e.Prev == before.Last.Hash
	if !chained && !e.dropsEarlier() {
		p.logger.Warn("an entry of the log does not follow the last one seen",
			zap.String("stream", msg.Key), zap.Uint64("entry", msg.Seq))
	}
	// A new stream is copied only by the node that makes it, and by others once they read it.
	wanted := !before.empty() || e.Node == p.folder
	if e.dropsEarlier() || (chained && wanted && before.fullyCopied()) {
		after.Copied = after.Last
	} else {
		update.Records = nil
		update.Chunk = nil
	}
	return change, p.save(&update, after)
}

// fetch copies the content that this node has skipped of a stream, up to the entry at upTo.
func (p *partition) fetch(ctx context.Context, stream string, upTo uint64) error {
	for range fetchTries {
		s, err := p.state(stream)
		if err != nil || s.Copied.Seq >= upTo {
			return err
		}
		err = p.log.Read(ctx, stream, s.Copied.Seq, upTo, p.copyEntry)
		if errors.Is(err, errBrokenChain) {
			continue
		}
		if err != nil {
			return replog.Unavailable(err)
		}
		s, err = p.state(stream)
		if err == nil && s.Copied.Seq < upTo {
			// The entries were replaced by an erasure, which this node has yet to apply.
			return fmt.Errorf("%s: %w", stream, persistence.ErrErased)
		}
		return err
	}
	return fmt.Errorf("%w of %s", errBrokenChain, stream)
}

// copyEntry adds a fetched entry's content to the copy, which has its indexes already.
func (p *partition) copyEntry(msg broker.Message) error {
	e, err := decodeEntry(msg.Data)
	if err != nil {
		return errBrokenChain
	}
	p.stateMu.Lock()
	defer p.stateMu.Unlock()
	s, err := p.state(msg.Key)
	if err != nil || msg.Seq <= s.Copied.Seq {
		return err
	}
	if e.Prev != s.Copied.Hash || e.dropsEarlier() {
		return errBrokenChain
	}
	update := e.update(msg.Key)
	update.Indexed = false
	s.Copied = link{msg.Seq, hashOf(msg.Data)}
	return p.save(&update, s)
}

// entryMaker returns the entry to append to a stream in the given state, or nil for none.
type entryMaker func(streamState) (*entry, error)

// write appends the entry that next makes, and returns once this node has applied it.
// If another entry has come first, next is asked again.
func (p *partition) write(ctx context.Context, stream string, next entryMaker) error {
	for {
		s, err := p.state(stream)
		if err != nil {
			return err
		}
		e, err := next(s)
		if e == nil {
			return err
		}
		e.Prev = s.Last.Hash
		e.Node = p.folder
		if !s.empty() {
			e.Seq = s.Next
		}
		data := e.encode()
		seq, err := p.log.Append(ctx, stream, s.Last.Seq, data, e.dropsEarlier())
		if err == nil {
			return replog.Unavailable(p.log.Await(ctx, seq))
		}
		if !errors.Is(err, broker.ErrMismatch) {
			return replog.Unavailable(err)
		}
		if err := replog.CatchUp(ctx, p.log); err != nil {
			return replog.Unavailable(err)
		}
		if !errors.Is(err, broker.ErrDoubt) {
			continue
		}
		if now, _ := p.state(stream); now.Last.Hash == hashOf(data) {
			return nil // The entry in the way was an earlier try of this one.
		}
		if len(e.records) > 0 {
			// It may have landed beneath a later entry, so it is neither refused nor sent again.
			return replog.Unavailable(err)
		}
	}
}

// Applied returns each stream's last entry in a partition, as a node's copy has it. A
// scrub needs those, since a chain of entries does not show that its end is missing.
func Applied(local *persistence.Journal, partition string) (map[string]uint64, error) {
	ends := map[string]uint64{}
	var readErr error
	err := local.Streams(func(stream string, _ bool) bool {
		if isCursor(stream) || PartitionName(partitionIndex(stream)) != partition {
			return true
		}
		var s streamState
		s, readErr = readState(local, stream)
		ends[stream] = s.Last.Seq
		return readErr == nil
	})
	return ends, errors.Join(err, readErr)
}
