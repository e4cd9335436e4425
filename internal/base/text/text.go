// Package text decodes files as editors and shells save them. A byte order mark
// selects UTF-8 or UTF-16 and is dropped. Text without a mark is UTF-8. Nothing is
// guessed.
//
// Bytes that are not valid UTF-8 pass through unchanged, so that the caller can
// refuse or replace them. Malformed UTF-16 becomes U+FFFD. Decoded text must
// therefore never be saved over its source: change a file with a [Splicer].
package text

import (
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

func newDecoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Decode returns the text that data holds.
func Decode(data []byte) string { return DecodeDeclared(data, encoding.Nop) }

// DecodeDeclared is [Decode] for data that comes with a declared encoding, such as
// an HTTP response. A byte order mark overrides the declaration.
func DecodeDeclared(data []byte, declared encoding.Encoding) string {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(declared.NewDecoder()), data) // Decoders accept any input.
	return string(decoded)
}

// NewReader returns a reader of the text that r holds.
func NewReader(r io.Reader) io.Reader { return transform.NewReader(r, newDecoder()) }
