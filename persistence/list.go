package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Listing is a stream's entry in the lists.
type Listing struct {
	// Time orders the lists. It must not be negative.
	Time int64
	// Scopes names the lists that hold the stream. They must not hold a NUL.
	Scopes []string
	Data   []byte
}

// Position is a place in a list.
type Position struct {
	Time   int64
	Stream string
}

// ListQuery says where a walk through a list begins.
type ListQuery struct {
	Scope      string
	Descending bool
	// After, if set, starts the walk just beyond that position.
	After *Position
	// Local lets a cluster's node answer from its own copy, which may be a moment behind.
	Local bool
	// PositionsOnly gives every entry nil as its data, which spares a look-up for each.
	PositionsOnly bool
}

// List walks a list until visit returns false. Visit may see writes that are not yet
// synced, so show what it saw to others only after List has returned nil.
// A damaged listing has nil as its data.
func (j *Journal) List(q ListQuery, visit func(at Position, data []byte) bool) error {
	if err := j.beginCall(); err != nil {
		return err
	}
	defer j.endCall()
	prefix := scopePrefix(q.Scope)
	it, err := j.scan(prefix)
	if err != nil {
		return err
	}
	defer it.Close()
	step := q.begin(it)
	for ; it.Valid(); step() {
		key := it.Key()[len(prefix):]
		at := Position{Time: int64(binary.BigEndian.Uint64(key)), Stream: string(key[8:])}
		var listing Listing
		if !q.PositionsOnly {
			var found bool
			listing, found, err = j.readListing(at.Stream)
			damaged := errors.Is(err, ErrCorrupt)
			if err != nil && !damaged {
				return err
			}
			if !found && !damaged {
				continue // It has been erased since the walk began.
			}
		}
		more := visit(at, listing.Data)
		if !more {
			break
		}
	}
	if err := it.Error(); err != nil {
		return wrapDamage(err)
	}
	return j.barrier()
}

// begin moves the iterator to the walk's first entry, and returns the function that moves it on.
func (q ListQuery) begin(it *pebble.Iterator) func() bool {
	switch {
	case q.Descending && q.After != nil:
		it.SeekLT(orderKey(q.Scope, *q.After))
	case q.Descending:
		it.Last()
	case q.After != nil:
		it.SeekGE(append(orderKey(q.Scope, *q.After), 0))
	default:
		it.First()
	}
	if q.Descending {
		return it.Prev
	}
	return it.Next
}

// relist replaces a stream's listing, and moves it in its lists if need be.
func relist(b *pebble.Batch, stream string, from, to Listing) {
	value := binary.AppendUvarint(make([]byte, 0, len(to.Data)+128), uint64(to.Time))
	value = appendField(value, to.Data)
	for _, scope := range to.Scopes {
		value = appendField(value, scope)
	}
	set(b, streamKey(stream, listingKind), value)
	if from.Time == to.Time && slices.Equal(from.Scopes, to.Scopes) {
		return
	}
	unlist(b, stream, from)
	for _, scope := range to.Scopes {
		set(b, orderKey(scope, Position{to.Time, stream}), nil)
	}
}

// Scopes returns the lists that hold a stream, or none if they cannot be read.
func (j *Journal) Scopes(stream string) []string {
	if err := j.beginCall(); err != nil {
		return nil
	}
	defer j.endCall()
	listing, _, _ := j.readListing(stream)
	return listing.Scopes
}

func unlist(b *pebble.Batch, stream string, l Listing) {
	for _, scope := range l.Scopes {
		remove(b, orderKey(scope, Position{l.Time, stream}))
	}
}

func (j *Journal) readListing(stream string) (Listing, bool, error) {
	value, found, err := j.get(streamKey(stream, listingKind))
	if !found {
		return Listing{}, false, err
	}
	f := decoder{rest: value}
	l := Listing{Time: int64(f.number()), Data: f.field()}
	for len(f.rest) > 0 {
		l.Scopes = append(l.Scopes, string(f.field()))
	}
	if f.malformed {
		return Listing{}, false, fmt.Errorf("%w: %s has a malformed listing", ErrCorrupt, stream)
	}
	return l, true, nil
}
