package store

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxConflicts is how often a write is tried while other nodes get in first.
	maxConflicts = 32
	// spareSuffix names the second stream of a rolling log.
	spareSuffix = "~"
	// A rolling log is compacted at twice its size after the last time, plus this.
	compactSlackBytes = 256 << 10
	// recordOverhead is about what storing a record costs besides its bytes.
	recordOverhead = 128
	// copyCommitBytes is the size of a compaction's commits, unless one record is larger.
	copyCommitBytes = 256 << 10

	sealRecord   = `"sealed"`
	copiedRecord = `"copied"`
)

// rollingState is the state that the records of a rolling log build.
type rollingState interface {
	reset()
	apply(record []byte) error
	// records returns records that rebuild this state. Every node must return the same ones.
	records() ([][]byte, error)
}

// rolling is a log that any node may write, and whose size follows that of its state.
// It takes turns between two streams, with a higher epoch each time. A compaction:
//
//  1. seals the current stream with a record, after which nobody writes there;
//  2. copies the state to the other stream;
//  3. erases the sealed one.
//
// If both streams have records, the older is current, so a reader never sees half a
// copy. Any writer that finds a seal finishes the steps, so a crash needs no recovery.
type rolling struct {
	journal Journal
	name    string

	mu    sync.Mutex // guards state, and all that follows
	state rollingState
	at    generation
	// next is the sequence number of the first record that state lacks.
	next uint64
	// sealed says that the generation ends in a seal record.
	sealed bool
	// written is the generation's size in bytes, and copied its size just after the compaction.
	written, copied int
}

// generation is a rolling log between two compactions.
type generation struct {
	stream string
	epoch  uint64
	// lost means that the one before it was erased because it was damaged.
	lost bool
}

func isRolling(stream string) bool {
	name := strings.TrimSuffix(stream, spareSuffix)
	return name == approvalsStream || name == BudgetStream || name == UsageStream || strings.HasPrefix(name, valuesPrefix)
}

// locate finds the current generation of a rolling log.
func locate(j Journal, name string) (generation, error) {
	for range maxConflicts {
		main, err := j.Head(name)
		if err != nil {
			return generation{}, err
		}
		spare, err := j.Head(name + spareSuffix)
		if err != nil {
			return generation{}, err
		}
		again, err := j.Head(name)
		if err != nil {
			return generation{}, err
		}
		if again.Epoch != main.Epoch || again.Erased != main.Erased {
			continue // The log was compacted between the reads.
		}
		switch {
		case again.Next > 0 && (spare.Next == 0 || main.Epoch < spare.Epoch):
			return generation{stream: name, epoch: main.Epoch}, nil
		case spare.Next > 0:
			return generation{stream: name + spareSuffix, epoch: spare.Epoch}, nil
		case main.Erased || spare.Erased:
			return generation{stream: name, epoch: max(main.Epoch, spare.Epoch) + 1, lost: true}, nil
		}
		return generation{stream: name}, nil
	}
	return generation{}, errChangesTooFast(name)
}

func errChangesTooFast(name string) error {
	return fmt.Errorf("%s changes too fast to be read", name)
}

// read calls visit while the state is up to date. lost says that it is empty only
// because its records were damaged.
func (r *rolling) read(visit func(lost bool)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.catchUp(); err != nil {
		return readError("", err)
	}
	visit(r.at.lost && r.next == 0)
	return nil
}

// catchUp brings the state up to date. If the log has been compacted, it starts over.
func (r *rolling) catchUp() error {
	for range maxConflicts {
		if r.at.stream == "" {
			if err := r.startOver(); err != nil {
				return err
			}
		}
		current, err := r.readGeneration()
		if err != nil || current {
			return err
		}
		r.at = generation{}
	}
	return errChangesTooFast(r.name)
}

// startOver empties the state, and finds the current generation.
func (r *rolling) startOver() error {
	at, err := locate(r.journal, r.name)
	if err != nil {
		return err
	}
	r.at = at
	r.next = 0
	r.sealed = false
	r.written = 0
	r.copied = 0
	r.state.reset()
	return nil
}

// readGeneration applies the generation's new records, and reports whether it is still current.
func (r *rolling) readGeneration() (current bool, err error) {
	end, current, err := r.end()
	if err != nil || !current || end == r.next {
		return current, err
	}
	replayErr := r.replay()
	// The stream may have been erased during the replay, and even reused. Then replayErr means nothing.
	_, current, err = r.end()
	if err != nil || !current {
		return false, err
	}
	return true, replayErr
}

// end returns where the generation ends, unless a later one has replaced it.
func (r *rolling) end() (next uint64, current bool, err error) {
	head, err := r.journal.Head(r.at.stream)
	if head.Erased {
		return 0, head.Epoch < r.at.epoch, err
	}
	return head.Next, head.Next == 0 || head.Epoch == r.at.epoch, err
}

func (r *rolling) replay() error {
	var failed error
	err := r.journal.Replay(r.at.stream, r.next, func(seq uint64, record []byte) bool {
		switch string(record) {
		case sealRecord:
			r.sealed = true
		case copiedRecord:
			r.copied = r.written
		default:
			if err := r.state.apply(record); err != nil {
				failed = fmt.Errorf("%w: record %d of %s: %w", persistence.ErrCorrupt, seq, r.at.stream, err)
				return false
			}
		}
		r.next = seq + 1
		r.written += len(record) + recordOverhead
		return true
	})
	if err != nil {
		return err
	}
	return failed
}

// write appends the records that plan derives from the state, and plans again if another
// node has written first. It does not apply them: the next catchUp reads them back, which
// also covers an append that is in doubt.
func (r *rolling) write(plan func() ([][]byte, error)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for range maxConflicts {
		if err := r.catchUp(); err != nil {
			return readError("", err)
		}
		records, err := plan()
		if err != nil || len(records) == 0 {
			return err
		}
		switch {
		case r.sealed:
			err = r.roll()
		case r.written > 2*r.copied+compactSlackBytes:
			err = r.append(r.at, r.next, [][]byte{[]byte(sealRecord)})
		default:
			err = r.append(r.at, r.next, records)
			if err == nil {
				return nil
			}
		}
		if err != nil && !persistence.IsConflict(err) {
			return r.unwritable(err)
		}
	}
	return r.unwritable(errors.New("other nodes keep writing first"))
}

func (r *rolling) unwritable(cause error) error {
	return fmt.Errorf("%w: cannot write %s: %w", session.ErrUnavailable, r.name, cause)
}

func (r *rolling) append(to generation, seq uint64, records [][]byte) error {
	return r.journal.Append(&persistence.Commit{
		Stream:  to.stream,
		Epoch:   to.epoch,
		Seq:     seq,
		Records: records,
		Revive:  true,
	})
}

// roll copies a sealed generation's state to the other stream, and erases the generation.
// It continues a copy that another node has begun.
func (r *rolling) roll() error {
	to := generation{stream: r.name, epoch: r.at.epoch + 1}
	if r.at.stream == r.name {
		to.stream += spareSuffix
	}
	records, err := r.state.records()
	if err != nil {
		return err
	}
	records = append(records, []byte(copiedRecord))
	for { // Each pass adds records, or finds that another node has.
		head, err := r.journal.Head(to.stream)
		if err != nil {
			return err
		}
		if head.Next >= uint64(len(records)) {
			return r.journal.Erase(r.at.stream, r.at.epoch)
		}
		err = r.append(to, head.Next, firstCommit(records[head.Next:]))
		if err != nil && !errors.Is(err, persistence.ErrSequence) {
			return err
		}
	}
}

func marshalEach[T any](values []T) (records [][]byte, err error) {
	records = make([][]byte, len(values))
	for i, value := range values {
		records[i], err = codec.Marshal(value)
		if err != nil {
			return nil, err
		}
	}
	return records, nil
}

// firstCommit returns as many of the records as go into one commit of a copy.
func firstCommit(records [][]byte) [][]byte {
	size := 0
	for i, record := range records {
		size += len(record) + recordOverhead
		if i > 0 && size > copyCommitBytes {
			return records[:i]
		}
	}
	return records
}

// exportShared is Export for a stream that is not a session's. A rolling log is copied
// as its current generation alone, under its main name, since its two streams cannot
// be read at one moment.
func (s *Store) exportShared(stream string, keep func(*persistence.Update) error) error {
	if !isRolling(stream) {
		return s.journal.Export(stream, keep)
	}
	if strings.HasSuffix(stream, spareSuffix) {
		return nil
	}
	for range maxConflicts {
		at, err := locate(s.journal, stream)
		if err != nil {
			return err
		}
		err = s.journal.Export(at.stream, func(u *persistence.Update) error {
			if !at.lost && (u.Erase || u.Epoch != at.epoch) {
				return persistence.ErrErased // It was compacted after locate. Nothing has been kept yet, so try again.
			}
			u.Stream = stream
			return keep(u)
		})
		if !errors.Is(err, persistence.ErrErased) {
			return err
		}
	}
	return errChangesTooFast(stream)
}
