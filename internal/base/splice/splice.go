// Package splice streams stored blobs into JSON. An encoder is given a short
// placeholder in place of a blob, and [Parse] finds the placeholders in what it wrote.
//
// It guarantees that no text from outside passes for a placeholder, since each
// begins with this process's random token, and that a reader holds only a small
// piece of a blob at a time.
//
// Callers must never store a placeholder, or let one leave the process.
package splice

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/filemap"
)

// A placeholder is the base64 of the token, a length of three bytes, and so many
// bytes of a reference. Each is a multiple of three bytes long, so it can be found
// in the base64 by itself, and JSON escapes none of it.
var (
	token        = []byte(rand.Text()[:24])
	encodedToken = base64.StdEncoding.AppendEncode(nil, token)
)

const lengthChars = 4

// An Opener returns a blob's content. The reader reports what goes wrong.
type Opener func(session.Blob) io.Reader

type reference struct {
	Blob session.Blob
	// AsText escapes the content for a JSON string. Otherwise it becomes base64.
	AsText bool
}

// Data returns the placeholder for a field that is encoded as base64.
func Data(b session.Blob) []byte { return reference{Blob: b}.encode() }

// Text returns the placeholder for a part of a string.
func Text(b session.Blob) string {
	return base64.StdEncoding.EncodeToString(reference{Blob: b, AsText: true}.encode())
}

// Input returns in with placeholders for its blobs.
func Input(in session.Input) session.Input {
	if in.MoreText != nil {
		in.Text += Text(*in.MoreText)
		in.MoreText = nil
	}
	in.Files, _ = filemap.List(in.Files, file)
	return in
}

// file returns f with a placeholder for its blob. It has no error, but the form that filemap needs.
func file(f session.File) (session.File, error) {
	f.Data = Content(f)
	f.Blob = nil
	return f, nil
}

// Content returns a file's data, or the placeholder for its blob.
func Content(f session.File) []byte {
	if f.Blob != nil {
		return Data(*f.Blob)
	}
	return f.Data
}

// Event returns an event's data with placeholders for its blobs.
func Event(data session.Data) session.Data {
	switch d := data.(type) {
	case session.Admitted:
		d.Input = Input(d.Input)
		return d
	case session.ToolSettled:
		d.Result.Files, _ = filemap.List(d.Result.Files, file)
		return d
	case session.Copied:
		d.Message.Input = Input(d.Message.Input)
		d.Message, _ = filemap.Message(d.Message, file)
		return d
	}
	return data
}

func (r reference) encode() []byte {
	text, _ := json.Marshal(r) // strings and numbers
	for len(text)%3 != 0 {
		text = append(text, ' ')
	}
	return slices.Concat(token, binary.BigEndian.AppendUint16([]byte{0}, uint16(len(text))), text)
}

// cutReference decodes what follows a token, and returns the rest of the text.
func cutReference(text []byte) (r reference, rest []byte, ok bool) {
	length, _ := base64.StdEncoding.AppendDecode(nil, text[:min(len(text), lengthChars)])
	if len(length) != 3 {
		return r, text, false
	}
	end := lengthChars + base64.StdEncoding.EncodedLen(int(binary.BigEndian.Uint16(length[1:])))
	decoded, _ := base64.StdEncoding.AppendDecode(nil, text[lengthChars:min(len(text), end)])
	if json.Unmarshal(decoded, &r) != nil {
		return r, text, false
	}
	return r, text[end:], true
}

// Document is text in which blobs stand between literal parts.
type Document []part

type part struct {
	literal []byte
	blob    *reference
}

// Holds reports whether text has a placeholder.
func Holds(text []byte) bool { return bytes.Contains(text, encodedToken) }

// Parse returns the document that the pieces make. It shares their memory.
func Parse(pieces ...[]byte) Document {
	d := make(Document, 0, len(pieces))
	for _, text := range pieces {
		for len(text) > 0 {
			var p part
			p.literal, text, _ = bytes.Cut(text, encodedToken)
			if r, rest, ok := cutReference(text); ok {
				p.blob = &r
				text = rest
			}
			d = append(d, p)
		}
	}
	return d
}

// StoredBytes returns the size of the document's blobs, as they are stored.
func (d Document) StoredBytes() (size int64) {
	for _, p := range d {
		if p.blob != nil {
			size += p.blob.Blob.Size
		}
	}
	return size
}

// Size returns how many bytes [Document.Reader] gives. It reads the blobs that are
// text, since only that tells how much escaping adds.
func (d Document) Size(open Opener) (size int64, err error) {
	for _, p := range d {
		size += int64(len(p.literal))
		switch {
		case p.blob == nil:
		case p.blob.AsText:
			escaped, err := io.Copy(io.Discard, newEncoder(*p.blob, open))
			if err != nil {
				return 0, err
			}
			size += escaped
		default:
			size += int64(base64.StdEncoding.EncodedLen(int(p.blob.Blob.Size)))
		}
	}
	return size, nil
}

// Reader returns the document as JSON, with each blob's content in its place.
func (d Document) Reader(open Opener) io.Reader {
	readers := make([]io.Reader, 0, len(d))
	for _, p := range d {
		readers = append(readers, bytes.NewReader(p.literal))
		if p.blob != nil {
			readers = append(readers, newEncoder(*p.blob, open))
		}
	}
	return io.MultiReader(readers...)
}

// Plain returns the document as plain text, with each blob's content unescaped.
func (d Document) Plain(open Opener) (string, error) {
	var text strings.Builder
	text.Grow(int(d.StoredBytes()))
	for _, p := range d {
		text.Write(p.literal)
		if p.blob == nil {
			continue
		}
		if _, err := io.Copy(&text, open(p.blob.Blob)); err != nil {
			return "", err
		}
	}
	return text.String(), nil
}
