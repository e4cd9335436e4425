package store

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/filemap"
	"github.com/troupe/troupe/persistence"
)

const (
	// maxInlineFile is the largest attachment that stays in its event.
	maxInlineFile = 16 << 10
	// Of a text longer than maxInlineText, only the first textHead bytes stay there.
	maxInlineText = 1 << 20
	textHead      = 64 << 10
)

// Bulky reports whether [Store.PutBlobs] would move anything out of in.
func Bulky(in session.Input) bool {
	isLarge := func(f session.File) bool { return len(f.Data) > maxInlineFile }
	return len(in.Text) > maxInlineText || slices.ContainsFunc(in.Files, isLarge)
}

// PutBlobs stores the large parts of a prompt, and returns the input that names them.
// They are on disk by the time that the event with that input is.
func (s *Store) PutBlobs(o Owner, in session.Input) (session.Input, error) {
	var err error
	// A subagent's task is its prompt's text, which the lifecycle needs whole.
	if len(in.Text) > maxInlineText && in.Delegate == nil {
		cut := textHead
		for cut > 0 && !utf8.RuneStart(in.Text[cut]) {
			cut--
		}
		in.MoreText, err = s.putBlob(o, []byte(in.Text[cut:]))
		if err != nil {
			return in, err
		}
		in.Text = strings.Clone(in.Text[:cut]) // A substring would keep the whole in memory.
	}
	in.Files, err = filemap.List(in.Files, func(f session.File) (session.File, error) { return s.PutFile(o, f) })
	return in, err
}

// PutMessage is [Store.PutBlobs] for a message of a fork or an import.
func (s *Store) PutMessage(o Owner, m session.Message) (_ session.Message, err error) {
	if m.Kind == session.UserMessage || m.Kind == session.SyntheticMessage {
		m.Input, err = s.PutBlobs(o, m.Input)
		return m, err
	}
	return filemap.Message(m, func(f session.File) (session.File, error) { return s.PutFile(o, f) })
}

// PutFile is [Store.PutBlobs] for one file.
func (s *Store) PutFile(o Owner, f session.File) (_ session.File, err error) {
	if len(f.Data) > maxInlineFile {
		f.Blob, err = s.putBlob(o, f.Data)
		f.Data = nil
	}
	return f, err
}

func (s *Store) putBlob(o Owner, data []byte) (*session.Blob, error) {
	b := NameBlob(o.Session, data)
	// Chunks are written in order, so the blob is complete already if its last byte can be read.
	if _, err := s.journal.ReadBlob(b.Session, b.Digest, b.Size-1, make([]byte, 1)); err == nil {
		return &b, nil
	}
	_, err := s.journal.PutBlob(o.Session, o.Epoch, data)
	return &b, err
}

// NameBlob returns the name that data has as a blob of a session.
func NameBlob(id string, data []byte) session.Blob {
	sum := sha256.Sum256(data)
	return session.Blob{
		Session: id,
		Digest:  hex.EncodeToString(sum[:]),
		Size:    int64(len(data)),
		Text:    utf8.Valid(data) && bytes.IndexByte(data, 0) < 0,
	}
}

// OpenBlob returns a blob's content. The reader holds nothing of the journal between
// reads, and gives an error in place of the last bytes if the content is damaged.
func (s *Store) OpenBlob(b session.Blob) io.Reader {
	return &blobReader{journal: s.journal, blob: b, hash: sha256.New()}
}

type blobReader struct {
	journal Journal
	blob    session.Blob
	offset  int64
	hash    hash.Hash
}

func (r *blobReader) Read(p []byte) (int, error) {
	b := r.blob
	if r.offset >= b.Size {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), b.Size-r.offset)]
	n, err := r.journal.ReadBlob(b.Session, b.Digest, r.offset, p)
	if err != nil {
		return 0, readError(b.Session, err)
	}
	r.hash.Write(p[:n])
	r.offset += int64(n)
	if r.offset == b.Size && hex.EncodeToString(r.hash.Sum(nil)) != b.Digest {
		return 0, fmt.Errorf("%w: blob %s of %s does not match its digest", persistence.ErrCorrupt, b.Digest, b.Session)
	}
	return n, nil
}

// ReadBlob returns all of a blob's content.
func (s *Store) ReadBlob(b session.Blob) ([]byte, error) {
	// The last byte is read first, so that a damaged Size cannot cause a huge allocation.
	if _, err := s.journal.ReadBlob(b.Session, b.Digest, b.Size-1, make([]byte, 1)); err != nil {
		return nil, readError(b.Session, err)
	}
	data := make([]byte, b.Size)
	_, err := io.ReadFull(s.OpenBlob(b), data)
	return data, err
}

// LoadBlobs undoes [Store.PutBlobs].
func (s *Store) LoadBlobs(in session.Input) (session.Input, error) {
	if in.MoreText != nil {
		more, err := s.ReadBlob(*in.MoreText)
		if err != nil {
			return in, err
		}
		in.Text += string(more)
		in.MoreText = nil
	}
	var err error
	in.Files, err = filemap.List(in.Files, s.loadFile)
	return in, err
}

// LoadMessage undoes [Store.PutMessage].
func (s *Store) LoadMessage(m session.Message) (_ session.Message, err error) {
	if m.Input, err = s.LoadBlobs(m.Input); err != nil {
		return m, err
	}
	return filemap.Message(m, s.loadFile)
}

func (s *Store) loadFile(f session.File) (_ session.File, err error) {
	if f.Blob != nil {
		f.Data, err = s.ReadBlob(*f.Blob)
		f.Blob = nil
	}
	return f, err
}

// checkBlobs reads the blobs that an event names, and returns an error if one is damaged or gone.
func (s *Store) checkBlobs(e session.Event) error {
	var blobs []session.Blob
	switch d := e.Data.(type) {
	case session.Admitted:
		blobs = d.Input.Blobs()
	case session.ToolSettled:
		blobs = d.Result.Blobs()
	case session.Copied:
		blobs = d.Message.Blobs()
	}
	for _, b := range blobs {
		_, err := io.Copy(io.Discard, s.OpenBlob(b))
		if errors.Is(err, session.ErrNotFound) {
			return persistence.ErrErased
		}
		if err != nil {
			return err
		}
	}
	return nil
}
