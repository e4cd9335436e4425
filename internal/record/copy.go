package record

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// Copy is a record's stream as a backup or a repair writes it.
type Copy struct {
	// Update is all of the stream. It is nil if nothing can be read.
	Update *persistence.Update
	// Misfiled says that the original's entry in the lists is wrong. That of the copy is right.
	Misfiled bool
}

// CopyStream returns a record as it is to be in a restored or repaired journal. With
// [persistence.ErrCorrupt], it returns the last version before the damage.
func CopyStream(journal port.Exporter, stream string) (Copy, error) {
	h, err := read(journal, stream)
	switch {
	case err != nil && !errors.Is(err, persistence.ErrCorrupt):
		return Copy{}, err
	case h.exists():
		misfiled := err == nil && !sameListing(h.listing, h.last().commit(stream).Listing)
		return Copy{Update: h.last().inCopy(stream), Misfiled: misfiled}, err
	case err == nil && h.epoch > 0:
		return Copy{Update: &persistence.Update{Commit: persistence.Commit{Stream: stream, Epoch: h.epoch}, Erase: true}}, nil
	}
	return Copy{}, err
}

// CopyOf is [CopyStream] for a record that the caller has read, and may have edited.
func (t *Table[T]) CopyOf(r Record[T]) (*persistence.Update, error) {
	v, err := t.encode(r.ID, r.Value)
	if err != nil {
		return nil, err
	}
	v.Number = r.Version
	return v.inCopy(t.stream(r.ID)), nil
}

// IDOf returns the id of the table's record in a stream, if it holds one.
func (t *Table[T]) IDOf(stream string) (id string, found bool) {
	return strings.CutPrefix(stream, t.stream(""))
}

func (v version) inCopy(stream string) *persistence.Update {
	v.Copied = true
	v.Index = v.IndexInCopy
	return &persistence.Update{Commit: *v.commit(stream), Indexed: true}
}

func sameListing(got, want *persistence.Listing) bool {
	return got != nil && got.Time == want.Time && slices.Equal(got.Scopes, want.Scopes) && bytes.Equal(got.Data, want.Data)
}
