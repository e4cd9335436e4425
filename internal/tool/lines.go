package tool

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

const (
	// maxShownLine is how many bytes of one line a result shows.
	maxShownLine = 2000
	// scanTimeout bounds one read, glob or grep.
	scanTimeout = 30 * time.Second
	// noteRoom is kept free in a result for its heading and its closing notes.
	noteRoom = 320
)

var lineBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

// eachLine calls yield with each line of a text file, as UTF-8 without its
// ending, until that returns false. A line is cut to about keep bytes, and is
// valid only during the call.
func eachLine(ctx context.Context, file io.Reader, keep int, yield func(line []byte, cut bool) bool) error {
	r := lineBuffers.Get().(*bufio.Reader)
	r.Reset(&cancelReader{ctx: ctx, r: file})
	defer func() {
		r.Reset(nil)
		lineBuffers.Put(r)
	}()
	head, err := r.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	enc, mark, err := sniff(head)
	if err != nil {
		return err
	}
	text := r
	if enc == utf8Text {
		_, _ = r.Discard(mark) // It is in the buffer.
	} else {
		text = bufio.NewReader(unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder().Reader(r))
	}
	for {
		line, err := nextLine(text, keep+len("\r\n")+1)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if len(line) == 0 {
			return nil
		}
		if content, ok := bytes.CutSuffix(line, []byte("\n")); ok {
			line = bytes.TrimSuffix(content, []byte("\r"))
		}
		cut := len(line) > keep
		if cut {
			line = line[:charStart(line, keep)]
		}
		if !utf8.Valid(line) {
			line = []byte(utf8Text.decode(line))
		}
		if !yield(line, cut) {
			return nil
		}
	}
}

// nextLine consumes a line, and returns all of it or at least keep bytes.
func nextLine(r *bufio.Reader, keep int) ([]byte, error) {
	var line []byte
	for {
		part, err := r.ReadSlice('\n')
		more := errors.Is(err, bufio.ErrBufferFull)
		if line == nil && !more {
			return part, err
		}
		if line = append(line, part[:min(len(part), keep-len(line))]...); !more {
			return line, err
		}
	}
}

// charStart moves i back to the start of the character that it points into.
func charStart(b []byte, i int) int {
	for back := 1; back < utf8.UTFMax && i > 0 && !utf8.RuneStart(b[i]); back++ {
		i--
	}
	return i
}

// cancelReader stops when its context ends, and asks no more after the end of its file.
type cancelReader struct {
	ctx context.Context
	r   io.Reader
	err error
}

func (c *cancelReader) Read(p []byte) (n int, err error) {
	if c.err == nil {
		c.err = c.ctx.Err()
	}
	if c.err == nil {
		n, c.err = c.r.Read(p)
	}
	return n, c.err
}

// page collects the entries of a result, up to a number and a size.
type page struct {
	strings.Builder
	limit, room int
	count       int
	truncated   bool
}

// page returns a page that leaves room for the notes and for name.
func (env *Env) page(limit int, name string) *page {
	return &page{limit: limit, room: max(0, env.MaxOutput-noteRoom-len(name))}
}

// add appends entry on a new line, and reports whether it fitted. The first is
// cut to fit, so that paging always advances.
func (p *page) add(entry string) bool {
	if entry = cleanText(entry); p.count == 0 && len(entry) >= p.room {
		entry = prefixOf(entry, max(0, p.room-len(cutMark)-1)) + cutMark
	} else if p.count == p.limit || p.Len()+len(entry) >= p.room {
		p.truncated = true
		return false
	}
	p.WriteByte('\n')
	p.WriteString(entry)
	p.count++
	return true
}

// cutMark stands for the rest of a long line.
const cutMark = "... [line truncated]"
