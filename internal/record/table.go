package record

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/persistence"
)

const (
	// MaxBytes bounds a record, as JSON.
	MaxBytes = 448 << 10
	// maxIDBytes bounds an id. It may hold any byte but NUL.
	maxIDBytes = 400
)

// ErrUnchanged is for the function of [Table.Update] to return if there is nothing to write.
var ErrUnchanged = errors.New("the record is unchanged")

// Kind describes the records of one table. Its functions must be pure.
type Kind[T any] struct {
	// Name is a short word such as "task". It is stored, so it never changes.
	Name string
	// Index, if set, says which lists hold a record.
	Index func(*T) Index
	// Restored makes a record what it is in a restored or repaired copy, where nothing may
	// start by itself. It must be safe to repeat. If it is nil, the record stays as it is,
	// but is not due until it next changes.
	Restored func(*T)
}

// Index says where a record is found, besides in the list of its whole table.
type Index struct {
	// Scopes are lists of the table's own naming, such as "batch/"+id.
	Scopes []string `json:"scopes,omitempty"`
	// Due is when the record needs attention, or zero if it needs none.
	Due session.Millis `json:"due,omitempty"`
	// Created orders [Table.Newest]. It is for tables whose records are never due.
	Created session.Millis `json:"created,omitempty"`
}

// Record is a value as it was read or written.
type Record[T any] struct {
	ID string
	// Version rises with each change, also across a deletion.
	Version uint64
	Value   T
}

// Table holds the records of one kind. It is safe for concurrent use. A record that does
// not exist gives [session.ErrNotFound], and one that is too large [session.ErrInvalid].
type Table[T any] struct {
	store *Store
	kind  Kind[T]
}

// NewTable returns a table of a store. It reads nothing.
func NewTable[T any](s *Store, kind Kind[T]) *Table[T] { return &Table[T]{store: s, kind: kind} }

func (t *Table[T]) stream(id string) string { return streamPrefix + t.kind.Name + "/" + id }

func validID(id string) bool {
	return id != "" && len(id) <= maxIDBytes && !strings.Contains(id, "\x00")
}

func (t *Table[T]) notFound(id string) error {
	return fmt.Errorf("%w: %s %.*q", session.ErrNotFound, t.kind.Name, maxIDBytes, id)
}

// Create stores a new record. If the id is taken, it changes nothing and returns that record.
func (t *Table[T]) Create(ctx context.Context, id string, value T) (r Record[T], created bool, err error) {
	if !validID(id) {
		return r, false, fmt.Errorf("%w: a %s's id must have 1 to %d bytes, and no NUL", session.ErrInvalid, t.kind.Name, maxIDBytes)
	}
	err = t.store.change(ctx, t.stream(id), func(h history) (err error) {
		created = !h.exists()
		if created {
			r, err = t.write(h, id, value)
		} else {
			r, err = t.decode(id, h.last())
		}
		return err
	})
	return r, created && err == nil, err
}

// Get returns a record with every change that was acknowledged before the call. A node
// without a quorum returns the last that it knows.
func (t *Table[T]) Get(id string) (Record[T], error) {
	if !validID(id) {
		return Record[T]{}, t.notFound(id)
	}
	h, err := read(t.store.journal, t.stream(id))
	if err != nil {
		return Record[T]{}, err
	}
	return t.current(id, h)
}

// Update has change edit a record, and stores the result unless another node came first.
// Then change is called again, with the newer value, so it must have no other effect. If it
// returns [ErrUnchanged], Update returns the record as it is. Any other error is passed on.
func (t *Table[T]) Update(ctx context.Context, id string, change func(*T) error) (r Record[T], err error) {
	if !validID(id) {
		return r, t.notFound(id)
	}
	err = t.store.change(ctx, t.stream(id), func(h history) (err error) {
		if r, err = t.current(id, h); err != nil {
			return err
		}
		err = change(&r.Value)
		if errors.Is(err, ErrUnchanged) {
			r, err = t.current(id, h)
		} else if err == nil {
			r, err = t.write(h, id, r.Value)
		}
		return err
	})
	return r, err
}

// Delete removes a record, if there is one. Its id may be used again. If check is not nil,
// the record goes only in a version that check has passed, and its error is passed on.
func (t *Table[T]) Delete(ctx context.Context, id string, check func(Record[T]) error) error {
	if !validID(id) {
		return nil
	}
	return t.store.change(ctx, t.stream(id), func(h history) error {
		if !h.exists() {
			return nil
		}
		if check != nil {
			r, err := t.decode(id, h.last())
			if err != nil {
				return err
			}
			if err := check(r); err != nil {
				return err
			}
		}
		return t.store.erase(h)
	})
}

// Watch returns a flag that is raised after any node has changed a record, or any record of
// the table if id is "". Call it before the read whose result is to be kept fresh.
func (t *Table[T]) Watch(id string) (changed await.Flag, stop func()) {
	return t.store.watch(t.stream(id))
}

func (t *Table[T]) current(id string, h history) (Record[T], error) {
	if !h.exists() {
		return Record[T]{}, t.notFound(id)
	}
	return t.decode(id, h.last())
}

func (t *Table[T]) decode(id string, v version) (Record[T], error) {
	r := Record[T]{ID: id, Version: v.Number}
	if err := json.Unmarshal(v.Value, &r.Value); err != nil {
		return Record[T]{}, fmt.Errorf("%w: %s %q: %w", persistence.ErrCorrupt, t.kind.Name, id, err)
	}
	if v.Copied && t.kind.Restored != nil {
		t.kind.Restored(&r.Value)
	}
	return r, nil
}

func (t *Table[T]) write(h history, id string, value T) (Record[T], error) {
	v, err := t.encode(id, value)
	if err != nil {
		return Record[T]{}, err
	}
	number, err := t.store.append(h, v)
	return Record[T]{ID: id, Version: number, Value: value}, err
}

func (t *Table[T]) encode(id string, value T) (version, error) {
	text, err := json.Marshal(&value)
	if err != nil {
		return version{}, err
	}
	if len(text) > MaxBytes {
		return version{}, fmt.Errorf("%w: the %s takes %d KiB as JSON, and the limit is %d KiB",
			session.ErrInvalid, t.kind.Name, len(text)>>10+1, MaxBytes>>10)
	}
	v := version{Value: text, Index: t.index(&value)}
	if t.kind.Restored == nil {
		v.IndexInCopy = Index{Scopes: v.Index.Scopes, Created: v.Index.Created}
		return v, nil
	}
	inCopy, err := t.decode(id, version{Value: text, Copied: true})
	v.IndexInCopy = t.index(&inCopy.Value)
	return v, err
}

func (t *Table[T]) index(value *T) Index {
	if t.kind.Index == nil {
		return Index{}
	}
	index := t.kind.Index(value)
	index.Scopes = slices.Compact(slices.Sorted(slices.Values(index.Scopes)))
	return index
}
