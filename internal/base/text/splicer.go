package text

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Splicer builds a changed copy of a file, from start to end. What it keeps is
// copied and never encoded again, so it survives even if it is malformed.
//
// Lengths count bytes of the text that [Decode] returns, and must not split a
// character.
type Splicer struct {
	decoder transform.Transformer
	encoder *encoding.Encoder
	rest    []byte // the part of the file that is neither kept nor dropped yet
	out     []byte
	scratch []byte
}

// NewSplicer returns a Splicer that is at the start of data's text.
func NewSplicer(data []byte) *Splicer {
	s := &Splicer{
		decoder: newDecoder(),
		encoder: encoding.Nop.NewEncoder(),
		rest:    data,
		out:     make([]byte, 0, len(data)),
	}
	// Asked for no text, the decoder consumes only the byte order mark.
	s.Keep(0)
	switch string(s.out) {
	case "\xff\xfe":
		s.encoder = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder()
	case "\xfe\xff":
		s.encoder = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewEncoder()
	}
	return s
}

// Keep copies the next n bytes of text.
func (s *Splicer) Keep(n int) { s.out = append(s.out, s.consume(n)...) }

// Drop leaves out the next n bytes of text.
func (s *Splicer) Drop(n int) { s.consume(n) }

// consume returns the bytes of the file that hold its next n bytes of text.
func (s *Splicer) consume(n int) []byte {
	s.scratch = slices.Grow(s.scratch[:0], n)
	_, size, _ := s.decoder.Transform(s.scratch[:n], s.rest, true) // It stops when scratch is full.
	consumed := s.rest[:size]
	s.rest = s.rest[size:]
	return consumed
}

// Insert adds text, in the file's encoding.
func (s *Splicer) Insert(text string) {
	s.out, _, _ = transform.Append(s.encoder, s.out, []byte(text)) // The encoders accept any input.
}

// Len returns the size of what [Splicer.Finish] would return now.
func (s *Splicer) Len() int { return len(s.out) + len(s.rest) }

// Finish keeps the rest of the file, and returns the copy.
func (s *Splicer) Finish() []byte { return append(s.out, s.rest...) }

// Valid reports whether all of data can be decoded.
func Valid(data []byte) bool {
	decoded := Decode(data)
	s := NewSplicer(data)
	s.Drop(len(decoded))
	s.Insert(decoded)
	return utf8.ValidString(decoded) && bytes.Equal(s.Finish(), data)
}
