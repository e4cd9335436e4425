package tool

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

// sniffBytes is how much of a file decides whether it is text.
const sniffBytes = 4096

var errBinary = errors.New("it is a binary file; inspect it with a shell command instead")

// encoding is how a file stores text. Models see all of them as UTF-8.
type encoding int

const (
	// utf8Text shows a byte that is not UTF-8 as its Windows-1252 character.
	utf8Text encoding = iota
	// latinText, Windows-1252 and so Latin-1, is read as utf8Text is.
	latinText
	utf16LE
	utf16BE
)

// sniff judges a file by its start, and returns the size of its byte order mark.
func sniff(head []byte) (e encoding, mark int, err error) {
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")): // UTF-32
		return 0, 0, errBinary
	case bytes.HasPrefix(head, []byte("\xff\xfe")):
		return utf16LE, 2, nil
	case bytes.HasPrefix(head, []byte("\xfe\xff")):
		return utf16BE, 2, nil
	case bytes.IndexByte(head[:min(len(head), sniffBytes)], 0) >= 0, bytes.HasPrefix(head, []byte("%PDF-")):
		return 0, 0, errBinary
	case bytes.HasPrefix(head, []byte("\uFEFF")):
		return utf8Text, 3, nil
	}
	return utf8Text, 0, nil
}

// mostlyLatin reports whether raw has more stray bytes than UTF-8 sequences.
func mostlyLatin(raw []byte) bool {
	balance := 0
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if size > 1 {
			balance--
		} else if r == utf8.RuneError {
			balance++
		}
		raw = raw[size:]
	}
	return balance > 0
}

// char decodes the first character of raw, which is not empty.
func (e encoding) char(raw []byte) (r rune, size int) {
	if e != utf16LE && e != utf16BE {
		if r, size = utf8.DecodeRune(raw); r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(raw[0])
		}
		return r, size
	}
	unit := binary.LittleEndian.Uint16
	if e == utf16BE {
		unit = binary.BigEndian.Uint16
	}
	if len(raw) < 2 {
		return utf8.RuneError, 1
	}
	if r = rune(unit(raw)); !utf16.IsSurrogate(r) {
		return r, 2
	}
	if len(raw) >= 4 {
		if r = utf16.DecodeRune(r, rune(unit(raw[2:]))); r != utf8.RuneError {
			return r, 4
		}
	}
	return utf8.RuneError, 2
}

// next is char, but takes CRLF for one newline.
func (e encoding) next(raw []byte) (r rune, size int, crlf bool) {
	if r, size = e.char(raw); r == '\r' && size < len(raw) {
		if after, n := e.char(raw[size:]); after == '\n' {
			return '\n', size + n, true
		}
	}
	return r, size, false
}

// decode returns raw as a model sees it: UTF-8, with LF line endings.
func (e encoding) decode(raw []byte) string {
	var b strings.Builder
	b.Grow(len(raw))
	for len(raw) > 0 {
		r, size, _ := e.next(raw)
		b.WriteRune(r)
		raw = raw[size:]
	}
	return b.String()
}

// append encodes r, and reports whether e can hold it.
func (e encoding) append(out []byte, r rune) ([]byte, bool) {
	switch e {
	case utf8Text:
		return utf8.AppendRune(out, r), true
	case latinText:
		b, ok := charmap.Windows1252.EncodeRune(r)
		return append(out, b), ok
	}
	for _, unit := range utf16.AppendRune(nil, r) {
		if e == utf16BE {
			out = binary.BigEndian.AppendUint16(out, unit)
		} else {
			out = binary.LittleEndian.AppendUint16(out, unit)
		}
	}
	return out, true
}
