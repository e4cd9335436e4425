package tool

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/workspace/linediff"
)

var errTooLarge = fmt.Errorf("edit handles files of up to %d MiB, before and after the change", maxFileBytes>>20)

// document is a text file in two forms: its bytes, and the text that a model
// sees. A change is found in the text and made in the bytes. What it does not
// touch is copied, never re-encoded, so it survives even if it is malformed.
type document struct {
	raw  []byte
	mark int // the size of the byte order mark
	enc  encoding
	text string
}

func newDocument(raw []byte) (*document, error) {
	enc, mark, err := sniff(raw)
	if err != nil {
		return nil, err
	}
	if mark == 0 && mostlyLatin(raw) {
		enc = latinText
	}
	return &document{raw: raw, mark: mark, enc: enc, text: enc.decode(raw[mark:])}, nil
}

// replace returns the file's bytes with each old in its text changed to new.
func (d *document) replace(ctx context.Context, old, new string) ([]byte, error) {
	edits := narrowEdits(old, new)
	s := splicer{document: d, rawAt: d.mark, out: append(make([]byte, 0, len(d.raw)+len(new)), d.raw[:d.mark]...)}
	s.crlf = d.firstEndingIsCRLF()
	for at := 0; ; at += len(old) {
		i := strings.Index(d.text[at:], old)
		if i < 0 {
			break
		}
		at += i
		for _, e := range edits {
			s.keep(at + e.Start)
			if err := s.put(at+e.End, e.New); err != nil {
				return nil, err
			}
		}
		if len(s.out) > maxFileBytes {
			return nil, errTooLarge
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	if s.out = append(s.out, d.raw[s.rawAt:]...); len(s.out) > maxFileBytes {
		return nil, errTooLarge
	}
	return s.out, nil
}

func (d *document) firstEndingIsCRLF() bool {
	for raw := d.raw[d.mark:]; len(raw) > 0; {
		r, size, crlf := d.enc.next(raw)
		if r == '\n' {
			return crlf
		}
		raw = raw[size:]
	}
	return false
}

// narrowEdits turns old into new while touching little: models repeat unchanged
// lines for context, and those must keep their bytes.
func narrowEdits(old, new string) []linediff.Edit {
	edits := linediff.Compare(old, new).Edits
	for i := range edits {
		e := &edits[i]
		head, tail := commonEnds(old[e.Start:e.End], e.New)
		e.Start, e.End, e.New = e.Start+head, e.End-tail, e.New[head:len(e.New)-tail]
	}
	return edits
}

// commonEnds returns how many bytes of whole characters a and b share at their
// start, and then at their end.
func commonEnds(a, b string) (head, tail int) {
	shortest := min(len(a), len(b))
	for head < shortest && a[head] == b[head] {
		head++
	}
	for head < shortest && !utf8.RuneStart(a[head]) {
		head--
	}
	for tail < shortest-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	for tail > 0 && !utf8.RuneStart(a[len(a)-tail]) {
		tail--
	}
	return head, tail
}

// splicer moves through a document's text and bytes in step, building new bytes.
type splicer struct {
	*document
	textAt, rawAt int
	crlf          bool // the latest line ending
	out           []byte
}

// step moves past one character.
func (s *splicer) step() rune {
	r, size, crlf := s.enc.next(s.raw[s.rawAt:])
	s.textAt, s.rawAt = s.textAt+utf8.RuneLen(r), s.rawAt+size
	if r == '\n' {
		s.crlf = crlf
	}
	return r
}

// keep copies the bytes up to the text offset end.
func (s *splicer) keep(end int) {
	from := s.rawAt
	for s.textAt < end {
		s.step()
	}
	s.out = append(s.out, s.raw[from:s.rawAt]...)
}

// put writes text in place of the bytes up to the text offset end. Its lines
// end as the replaced ones did, in order, and any further ones as the latest.
func (s *splicer) put(end int, text string) error {
	for _, r := range text {
		if r == '\n' {
			for passed := false; !passed && s.textAt < end; {
				passed = s.step() == '\n'
			}
			if s.crlf {
				s.out, _ = s.enc.append(s.out, '\r')
			}
		}
		var ok bool
		if s.out, ok = s.enc.append(s.out, r); !ok {
			return fmt.Errorf("its encoding, Latin-1 or the like, cannot hold %q; escape it or convert the file first", r)
		}
	}
	for s.textAt < end {
		s.step()
	}
	return nil
}
