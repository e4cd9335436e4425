package record

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// A stream that has reached either limit is replaced by its next version.
	maxVersions    = 16
	maxStreamBytes = 64 << 10
	// maxListedBytes is the largest version that the lists hold a copy of.
	maxListedBytes = 16 << 10
	// maxConflicts is how often a change is tried while other nodes get in first.
	maxConflicts = 64
	// maxDoubts is how often an append is sent while its outcome stays unknown.
	maxDoubts = 3
)

var retryDelay = backoff.Policy{Min: 2 * time.Millisecond, Max: 200 * time.Millisecond, Jitter: 1}

// errConflict says that another writer came first, and that nothing was written.
var errConflict = errors.New("other nodes keep changing it first")

// version is one entry of a record's stream. The last one is the record.
type version struct {
	// Number is also the epoch of its commit, so an erasure can be conditional on it.
	Number uint64 `json:"number"`
	// Token is random, and tells a writer whether this version is its own.
	Token string `json:"token"`
	Index Index  `json:"index,omitzero"`
	// IndexInCopy takes the place of Index in a restored or repaired copy. It is stored
	// so that a backup and a repair need not know the tables.
	IndexInCopy Index `json:"indexInCopy,omitzero"`
	// Copied says that Value is from before a restore or a repair.
	Copied bool            `json:"copied,omitempty"`
	Value  json.RawMessage `json:"value"`
}

func decodeVersion(stream string, text []byte) (v version, err error) {
	if err := json.Unmarshal(text, &v); err != nil || v.Number == 0 {
		return version{}, fmt.Errorf("%w: %s is malformed", persistence.ErrCorrupt, stream)
	}
	return v, nil
}

// commit returns the commit that makes v the first version in a stream.
func (v version) commit(stream string) *persistence.Commit {
	text, _ := json.Marshal(v) // Its only raw part came from Marshal.
	table, _, _ := strings.Cut(strings.TrimPrefix(stream, streamPrefix), "/")
	listing := &persistence.Listing{Time: int64(max(cmp.Or(v.Index.Due, v.Index.Created), 0)), Scopes: []string{scopeList(table, "")}}
	for _, scope := range v.Index.Scopes {
		listing.Scopes = append(listing.Scopes, scopeList(table, scope))
	}
	if v.Index.Due != 0 {
		listing.Scopes = append(listing.Scopes, dueList(table))
	}
	if len(text) <= maxListedBytes {
		listing.Data = text
	}
	return &persistence.Commit{Stream: stream, Epoch: v.Number, Records: [][]byte{text}, Listing: listing}
}

// scopeList quotes the scope, which may hold any byte.
func scopeList(table, scope string) string { return fmt.Sprintf("%s%s %q", streamPrefix, table, scope) }

func dueList(table string) string { return streamPrefix + table + " due" }

// history is a record's stream as it was at one moment.
type history struct {
	stream string
	// versions is empty if there is no such record. epoch is then that of its erasure.
	versions []version
	epoch    uint64
	bytes    int
	listing  *persistence.Listing
}

func (h history) exists() bool  { return len(h.versions) > 0 }
func (h history) last() version { return h.versions[len(h.versions)-1] }

// read returns a record's stream. After an error it returns what came before that.
func read(journal port.Exporter, stream string) (history, error) {
	h := history{stream: stream}
	err := journal.Export(stream, func(u *persistence.Update) error {
		h.epoch = u.Epoch
		h.listing = u.Listing
		for _, text := range u.Records {
			v, err := decodeVersion(stream, text)
			if err != nil {
				return err
			}
			h.versions = append(h.versions, v)
			h.bytes += len(text)
		}
		return nil
	})
	return h, unavailable(err)
}

// unavailable marks the errors of a journal that is closed or has failed.
func unavailable(err error) error {
	if errors.Is(err, persistence.ErrClosed) || errors.Is(err, persistence.ErrFailed) {
		return fmt.Errorf("%w: %w", session.ErrUnavailable, err)
	}
	return err
}

// change calls write with a record's stream, and again after each conflict.
func (s *Store) change(ctx context.Context, stream string, write func(history) error) error {
	for busy := s.tryLock(stream); busy != nil; busy = s.tryLock(stream) {
		select {
		case <-busy:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer s.unlock(stream)
	for attempt := range maxConflicts {
		h, err := read(s.journal, stream)
		if err != nil {
			return err
		}
		if err := write(h); !errors.Is(err, errConflict) {
			return err
		}
		if !retryDelay.Sleep(ctx, attempt) {
			return ctx.Err()
		}
	}
	return unwritable(stream, errConflict)
}

// unwritable keeps only the cause's text, so that no caller takes a refusal to be about a stream of its own.
func unwritable(stream string, cause error) error {
	return fmt.Errorf("%w: cannot write %s: %s", session.ErrUnavailable, strings.TrimPrefix(stream, streamPrefix), cause.Error())
}

// append makes v the version after h, and returns its number.
func (s *Store) append(h history, v version) (uint64, error) {
	v.Token = rand.Text()[:16]
	v.Number = h.epoch + 1
	if !h.exists() && h.epoch > 0 {
		v.Number++ // A writer that read the deleted record may still try the number between.
	}
	c := v.commit(h.stream)
	c.Seq = uint64(len(h.versions))
	c.Revive = !h.exists()
	c.Replace = len(h.versions) >= maxVersions || h.bytes >= maxStreamBytes
	if err := c.Check(); err != nil {
		return 0, fmt.Errorf("%w: %s", session.ErrInvalid, err.Error())
	}
	defer s.Changed(h.stream)
	inDoubt, err := repeat(func() error { return s.journal.Append(c) })
	switch {
	case err == nil:
		return v.Number, nil
	case !persistence.IsConflict(err):
		return 0, unwritable(h.stream, err)
	case !inDoubt:
		return 0, errConflict
	}
	return v.Number, s.readBack(h.stream, v)
}

// repeat sends a conditional write until it is done or refused, so that no earlier try
// can land later. inDoubt says that the refusal may be due to an earlier try.
func repeat(write func() error) (inDoubt bool, err error) {
	for range maxDoubts {
		err = write()
		if err == nil || persistence.IsConflict(err) {
			break
		}
		inDoubt = true
	}
	return inDoubt, err
}

// readBack returns nil if v has been written, and errConflict if it surely has not.
func (s *Store) readBack(stream string, v version) error {
	h, err := read(s.journal, stream)
	switch {
	case err != nil:
		return unwritable(stream, err)
	case slices.ContainsFunc(h.versions, func(got version) bool { return got.Token == v.Token }):
		return nil
	case h.exists() && h.versions[0].Number <= v.Number && v.Number <= h.epoch:
		return errConflict
	}
	return unwritable(stream, errors.New("it has changed since, so the write cannot be read back"))
}

// erase deletes the record, unless it has changed since h.
func (s *Store) erase(h history) error {
	defer s.Changed(h.stream)
	_, err := repeat(func() error { return s.journal.Erase(h.stream, h.epoch) })
	switch {
	case err == nil || errors.Is(err, persistence.ErrErased):
		return nil
	case persistence.IsConflict(err):
		return errConflict
	}
	return unwritable(h.stream, err)
}
