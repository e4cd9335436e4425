package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

const (
	// partBytes bounds a part, and so the memory of each upload and download.
	partBytes = 4 << 20
	// pieceBytes bounds one append of a part, and so how long another stream's append waits for it.
	pieceBytes = 128 << 10
	// diskCost is how many times its size a part may take on disk: in the write-ahead log
	// or a cluster's, in a table, and in a compaction's copy of that.
	diskCost = 3
	// discardTimeout bounds the clean-up after a write that has failed.
	discardTimeout = 10 * time.Second

	partPrefix = "part/"
)

var errNoBucket = errors.New("it is in an S3 bucket, and workspaces.store is not set")

// partHeader is the first record of a part's stream. The pieces follow, unless it is InBucket.
type partHeader struct {
	Size int    `json:"size"`
	Sum  string `json:"sum"`
	// InBucket says that the bytes are in the object with the stream's name.
	InBucket bool `json:"inBucket,omitempty"`
}

func partName(owner, id string, n int) string { return fmt.Sprint(partList(owner), id, ".", n) }

// partList is the list of an owner's parts, and the beginning of their names.
func partList(owner string) string { return partPrefix + owner + "/" }

// part is a header with the bytes that are in its stream.
type part struct {
	partHeader
	data []byte
}

// commits returns the appends that make a part's stream. The first puts it in its owner's
// list, so that it can be found and freed whatever happens next.
func (p part) commits(name string, now session.Millis) []persistence.Commit {
	text, _ := json.Marshal(p.partHeader) // It holds only plain values.
	list := name[:strings.LastIndexByte(name, '/')+1]
	listing := &persistence.Listing{Time: int64(now), Scopes: []string{list}, Data: text}
	commits := []persistence.Commit{{Stream: name, Records: [][]byte{text}, Listing: listing}}
	for piece := range slices.Chunk(p.data, pieceBytes) {
		commits = append(commits, persistence.Commit{Stream: name, Seq: uint64(len(commits)), Records: [][]byte{piece}})
	}
	return commits
}

func (s *Store) putPart(ctx context.Context, name string, data []byte) error {
	p := part{partHeader: partHeader{Size: len(data), Sum: sumOf(data), InBucket: s.o.Bucket != nil}}
	if !p.InBucket {
		p.data = data
		if err := s.checkRoom(len(data)); err != nil {
			return err
		}
	}
	for _, c := range p.commits(name, s.now()) {
		if err := s.appendPiece(ctx, &c); err != nil {
			return err
		}
	}
	if p.InBucket {
		return s.o.Bucket.Put(ctx, name, data)
	}
	return nil
}

func (s *Store) checkRoom(size int) error {
	if s.o.FreeBytes == nil {
		return nil
	}
	free, err := s.o.FreeBytes()
	if err == nil && int64(free)-int64(diskCost*size) < s.o.MinFreeBytes {
		return ErrNoRoom
	}
	return nil // Some file systems do not tell.
}

// appendPiece appends to a part. All uploads of a node take turns, so that at most one
// piece is ahead of any other append.
func (s *Store) appendPiece(ctx context.Context, c *persistence.Commit) error {
	if err := s.pieces.Acquire(ctx); err != nil {
		return err
	}
	defer s.pieces.Release()
	inDoubt, err := s.send(ctx, c)
	switch {
	case inDoubt && errors.Is(err, persistence.ErrSequence):
		return nil // Nobody else writes to a part, so an earlier try has landed.
	case persistence.IsConflict(err):
		return fmt.Errorf("%w: a part was freed while it was written", ErrStale)
	}
	return err
}

// readPart returns a part's bytes, in buffer if that has room.
func (s *Store) readPart(ctx context.Context, name string, buffer []byte) ([]byte, error) {
	p, err := s.loadPart(name, buffer)
	if err == nil {
		err = s.fetchPart(ctx, name, &p)
	}
	return p.data, err
}

// loadPart reads and verifies a part's stream.
func (s *Store) loadPart(name string, buffer []byte) (part, error) {
	p := part{data: buffer[:0]}
	err := s.o.Journal.Export(name, func(u *persistence.Update) error {
		if u.Erase {
			return ErrGone
		}
		if u.Seq > 0 {
			p.data = append(p.data, u.Records[0]...)
			return nil
		}
		if err := json.Unmarshal(u.Records[0], &p.partHeader); err != nil || p.Size < 0 || p.Size > partBytes {
			return damagedPart(name, "has a malformed header")
		}
		p.data = slices.Grow(p.data, p.Size)
		return nil
	})
	if err == nil && !p.InBucket && sumOf(p.data) != p.Sum {
		err = damagedPart(name, "is missing, or does not match its checksum")
	}
	return p, err
}

// fetchPart gets and verifies the bytes of a loaded part, if they are in the bucket.
func (s *Store) fetchPart(ctx context.Context, name string, p *part) error {
	if !p.InBucket {
		return nil
	}
	if s.o.Bucket == nil {
		return fmt.Errorf("read %s: %w", name, errNoBucket)
	}
	p.InBucket = false
	p.data = p.data[:p.Size]
	err := s.o.Bucket.Get(ctx, name, p.data)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return damagedPart(name, "is missing from the bucket, or cut short")
	case err == nil && sumOf(p.data) != p.Sum:
		return damagedPart(name, "in the bucket does not match its checksum")
	}
	return err
}

func damagedPart(name, problem string) error {
	return fmt.Errorf("%w: %s %s", persistence.ErrCorrupt, name, problem)
}

// listedPart is a part as its owner's list has it.
type listedPart struct {
	name     string
	began    session.Millis
	inBucket bool
}

func (s *Store) listParts(owner string) (parts []listedPart, err error) {
	err = s.o.Journal.List(persistence.ListQuery{Scope: partList(owner)}, func(at persistence.Position, text []byte) bool {
		var header partHeader
		_ = json.Unmarshal(text, &header) // If it is damaged, at worst an object stays.
		parts = append(parts, listedPart{name: at.Stream, began: session.Millis(at.Time), inBucket: header.InBucket})
		return true
	})
	return parts, err
}

// unused returns those of the parts that no entry has.
func unused(parts []listedPart, entries []Entry) []listedPart {
	used := map[string]bool{}
	for _, e := range entries {
		for _, name := range e.parts() {
			used[name] = true
		}
	}
	return slices.DeleteFunc(parts, func(p listedPart) bool { return used[p.name] })
}

// free deletes parts. An object goes before the stream that tells of it.
func (s *Store) free(ctx context.Context, parts []listedPart) error {
	for _, p := range parts {
		if err := ctx.Err(); err != nil {
			return err
		}
		if p.inBucket {
			if s.o.Bucket == nil {
				return fmt.Errorf("free %s: %w", p.name, errNoBucket)
			}
			if err := s.o.Bucket.Delete(ctx, p.name); err != nil {
				return err
			}
		}
		if err := s.o.Journal.Erase(p.name, 0); err != nil && !errors.Is(err, persistence.ErrErased) {
			return err
		}
	}
	return nil
}

// discard frees the parts that this node has just written in vain, also once ctx has ended.
func (s *Store) discard(ctx context.Context, names []string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	parts := make([]listedPart, len(names))
	for i, name := range names {
		parts[i] = listedPart{name: name, inBucket: s.o.Bucket != nil}
	}
	s.noteUnfreed(s.free(ctx, parts))
}

// noteUnfreed logs a failure to free parts. They stay listed, so they are found again.
func (s *Store) noteUnfreed(err error) {
	if err != nil {
		s.o.Log.Warn("cannot free unused parts of checkpoints now", zap.Error(err))
	}
}
