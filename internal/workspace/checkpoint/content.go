package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

const (
	// MaxBytes bounds the content of one entry.
	MaxBytes = 16 << 30
	// maxMetaBytes bounds what a caller stores beside it.
	maxMetaBytes = 128 << 10
	// maxInlineBytes is the largest checkpoint that is one append.
	maxInlineBytes = 256 << 10
	// maxUploads bounds the uploads of a node that hold a part in memory.
	maxUploads = 4
)

// Content writes what is to be stored. It is called once.
type Content func(io.Writer) error

// Entry is a checkpoint or a base pack. Callers read its fields, and set none.
type Entry struct {
	// ID is random, so it tells this entry from every other.
	ID   string         `json:"id"`
	Time session.Millis `json:"time"`
	// Meta is the caller's own.
	Meta json.RawMessage `json:"meta,omitempty"`
	Size int64           `json:"size"`
	// Sum is the SHA-256 of the content.
	Sum string `json:"sum"`
	// Parts is zero if the content is in the chain's own record.
	Parts int `json:"parts,omitempty"`

	// owner is the workspace or the base, and seq the entry's place in a chain.
	owner string
	seq   uint64
}

func (e Entry) parts() []string {
	names := make([]string, e.Parts)
	for n := range names {
		names[n] = partName(e.owner, e.ID, n)
	}
	return names
}

func sumOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// upload cuts content into parts as it is written.
type upload struct {
	ctx   context.Context
	store *Store
	entry Entry
	sum   hash.Hash
	// rest is the content that is in no part yet.
	rest     []byte
	hasToken bool
	// err stays, so that content which ignores a failed write is not taken for whole.
	err error
}

// upload stores content in parts, unless it has at most inlineBytes: then it returns it.
// After an error it has freed what it could.
func (s *Store) upload(
	ctx context.Context, owner string, meta any, content Content, inlineBytes int,
) (e Entry, inline []byte, err error) {
	u := &upload{ctx: ctx, store: s, sum: sha256.New(), entry: Entry{ID: rand.Text(), owner: owner}}
	if meta != nil {
		if u.entry.Meta, err = json.Marshal(meta); err != nil {
			return e, nil, err
		}
	}
	if len(u.entry.Meta) > maxMetaBytes {
		return e, nil, fmt.Errorf("%w: a checkpoint's description has over %d KiB", ErrTooLarge, maxMetaBytes>>10)
	}
	defer func() {
		if u.hasToken {
			s.uploads.Release()
		}
	}()
	err = content(u)
	if u.err != nil {
		err = u.err
	}
	if err == nil && (u.entry.Parts > 0 || len(u.rest) > inlineBytes) {
		err = u.flush()
	}
	if err != nil {
		s.discard(ctx, u.entry.parts())
		return e, nil, err
	}
	u.entry.Sum = hex.EncodeToString(u.sum.Sum(nil))
	u.entry.Time = s.now()
	return u.entry, u.rest, nil
}

func (s *Store) now() session.Millis { return session.Millis(s.o.Clock.Now().UnixMilli()) }

func (u *upload) Write(p []byte) (int, error) {
	if u.err == nil {
		u.err = u.add(p)
	}
	if u.err != nil {
		return 0, u.err
	}
	return len(p), nil
}

func (u *upload) add(p []byte) error {
	u.entry.Size += int64(len(p))
	if u.entry.Size > MaxBytes {
		return fmt.Errorf("%w: a checkpoint has over %d GiB", ErrTooLarge, MaxBytes>>30)
	}
	if u.entry.Size > maxInlineBytes && !u.hasToken {
		if err := u.store.uploads.Acquire(u.ctx); err != nil {
			return err
		}
		u.hasToken = true
		u.rest = append(make([]byte, 0, partBytes), u.rest...)
	}
	u.sum.Write(p)
	for len(p) > 0 {
		if len(u.rest) == partBytes {
			if err := u.flush(); err != nil {
				return err
			}
		}
		n := min(len(p), partBytes-len(u.rest))
		u.rest = append(u.rest, p[:n]...)
		p = p[n:]
	}
	return nil
}

func (u *upload) flush() error {
	name := partName(u.entry.owner, u.entry.ID, u.entry.Parts)
	u.entry.Parts++ // One that fails may be half written, and must be freed too.
	err := u.store.putPart(u.ctx, name, u.rest)
	u.rest = u.rest[:0]
	return err
}

// Content returns a reader of an entry's content, which holds one part in memory at a time.
// Damage gives [persistence.ErrCorrupt], and content that has been freed [ErrGone].
func (s *Store) Content(ctx context.Context, e Entry) io.Reader {
	return &download{ctx: ctx, store: s, entry: e, sum: sha256.New()}
}

type download struct {
	ctx   context.Context
	store *Store
	entry Entry
	sum   hash.Hash
	// next is the number of the part after the one in buffer, of which rest is unread.
	next   int
	buffer []byte
	rest   bytes.Reader
	err    error
}

func (d *download) Read(p []byte) (int, error) {
	for d.rest.Len() == 0 && d.err == nil {
		d.err = d.fill()
	}
	if d.err != nil {
		return 0, d.err
	}
	return d.rest.Read(p)
}

func (d *download) fill() (err error) {
	e := d.entry
	count := max(e.Parts, 1)
	switch {
	case d.next == count:
		return io.EOF
	case d.ctx.Err() != nil:
		return d.ctx.Err()
	case e.Parts == 0:
		d.buffer, err = d.store.inline(e)
	default:
		d.buffer, err = d.store.readPart(d.ctx, partName(e.owner, e.ID, d.next), d.buffer)
	}
	if isLost(err) || errors.Is(err, persistence.ErrErased) {
		err = d.store.explain(e, err)
	}
	if err != nil {
		return fmt.Errorf("read a checkpoint of %s: %w", e.owner, err)
	}
	d.next++
	d.sum.Write(d.buffer)
	if d.next == count && hex.EncodeToString(d.sum.Sum(nil)) != e.Sum {
		return e.mismatch()
	}
	d.rest.Reset(d.buffer)
	return nil
}

func (e Entry) mismatch() error {
	return fmt.Errorf("%w: a checkpoint of %s does not match its checksum", persistence.ErrCorrupt, e.owner)
}

// explain tells why an entry's content is missing. It is damage only if the entry still counts.
func (s *Store) explain(e Entry, cause error) error {
	var entries []Entry
	var err error
	if isChain(e.owner) {
		entries, err = s.Entries(e.owner)
	} else {
		var r record.Record[base]
		r, err = s.bases.Get(e.owner)
		entries = r.Value.entries(e.owner)
	}
	switch {
	case err != nil && !errors.Is(err, session.ErrNotFound):
		return err
	case !slices.ContainsFunc(entries, func(kept Entry) bool { return kept.ID == e.ID }):
		return ErrGone
	case errors.Is(cause, persistence.ErrCorrupt):
		return cause
	}
	return fmt.Errorf("%w: a part of a checkpoint of %s is erased", persistence.ErrCorrupt, e.owner)
}
