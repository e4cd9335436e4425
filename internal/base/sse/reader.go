// Package sse reads server-sent events.
//
// Every spelling that the HTML standard allows gives the same events, however
// the bytes are split between reads. A Reader's memory is bounded by its limit
// and starts small, and it allocates only to grow or for an id or a type that
// differs from the last. Callers copy the data that they keep.
package sse

import (
	"bytes"
	"errors"
	"io"
)

const (
	initialBuffer = 1 << 10
	// keptBuffer is the largest buffer that outlives the event that needed it.
	keptBuffer = 64 << 10
	// scanWindow keeps the search for one kind of line ending from running far
	// past the other kind.
	scanWindow = 512
	// maxComment is how much of a comment is kept.
	maxComment = 64
)

// ErrTooLong reports a line, or one event's data, over the Reader's limit.
var ErrTooLong = errors.New("server-sent event is too long")

// Event is one event of a stream.
type Event struct {
	// ID is the last id that the stream gave, in this event or an earlier one.
	ID string
	// Type is empty if the event has none.
	Type string
	// Data is valid until the next call of Next.
	Data []byte
}

// Reader reads the events of one stream.
type Reader struct {
	// KeepAlives makes Next return an empty event for each comment between events.
	KeepAlives bool

	src   io.Reader
	limit int
	err   error // from src, or ErrTooLong

	// buf[start:end] is unread, and buf[start:scanned] holds no line ending.
	buf                 []byte
	start, scanned, end int
	begun               bool // past the place for a byte order mark
	afterCR             bool // an LF now would belong to the last line

	id, lastType string
	data         []byte
	comment      []byte
	leftover     []byte
}

// NewReader returns a Reader that refuses lines and events of more than
// maxLine bytes.
func NewReader(r io.Reader, maxLine int) *Reader {
	return &Reader{src: r, limit: maxLine}
}

// Next returns the next event, or io.EOF at the end of the stream. An event
// that the stream leaves unfinished is not returned. Errors are final.
func (r *Reader) Next() (Event, error) {
	r.data = r.data[:0]
	if cap(r.data) > keptBuffer {
		r.data = nil
	}
	eventType := ""
	for {
		line, ok := r.line()
		if !ok {
			r.addLeftover(r.data)
			return Event{}, r.err
		}
		if len(line) == 0 {
			if n := len(r.data); n > 0 {
				return Event{ID: r.id, Type: eventType, Data: r.data[:n-1]}, nil
			}
			eventType = ""
			continue
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
		case "data":
			if len(r.data)+len(value) > r.limit {
				r.overflow()
				continue
			}
			r.data = append(append(r.data, value...), '\n')
		case "event":
			eventType = assign(&r.lastType, value)
		case "id":
			if bytes.IndexByte(value, 0) < 0 {
				assign(&r.id, value)
			}
		case "":
			r.comment = append(r.comment[:0], value[:min(len(value), maxComment)]...)
			if r.KeepAlives && len(r.data) == 0 && eventType == "" {
				return Event{ID: r.id}, nil
			}
		case "retry":
		default:
			r.addLeftover(line)
			r.addLeftover([]byte("\n"))
		}
	}
}

// Comment returns the beginning of the last comment that was read.
func (r *Reader) Comment() string { return string(r.comment) }

// Leftover returns, up to the limit, what the standard says to ignore: lines
// that are neither fields nor comments and, once Next has failed, the data of
// an unfinished event. Servers that break the format often say why there.
func (r *Reader) Leftover() []byte { return r.leftover }

func (r *Reader) addLeftover(b []byte) {
	r.leftover = append(r.leftover, b[:min(len(b), r.limit-len(r.leftover))]...)
}

// assign sets *s to b, without allocating if they are equal.
func assign(s *string, b []byte) string {
	if *s != string(b) {
		*s = string(b)
	}
	return *s
}

// line returns the next line without its ending, or false with r.err set.
func (r *Reader) line() ([]byte, bool) {
	for {
		if r.afterCR && r.start < r.end {
			r.afterCR = false
			if r.buf[r.start] == '\n' {
				r.start++
				r.scanned++
			}
		}
		found := r.scan()
		line := r.buf[r.start:r.scanned]
		switch {
		case len(line) > r.limit:
			r.overflow()
			return nil, false
		case found:
			r.afterCR = r.buf[r.scanned] == '\r'
			r.scanned++
		case r.err == nil:
			r.fill()
			continue
		case len(line) == 0:
			return nil, false
		}
		r.start = r.scanned
		if !r.begun {
			// The standard allows only UTF-8, with an optional byte order mark.
			r.begun = true
			line = bytes.TrimPrefix(line, []byte("\uFEFF"))
		}
		return line, true
	}
}

// scan advances r.scanned to the next line ending, and reports if there is one.
func (r *Reader) scan() bool {
	for r.scanned < r.end {
		window := r.buf[r.scanned:min(r.end, r.scanned+scanWindow)]
		n := len(window)
		if i := bytes.IndexByte(window, '\n'); i >= 0 {
			n = i
		}
		if i := bytes.IndexByte(window[:n], '\r'); i >= 0 {
			n = i
		}
		r.scanned += n
		if n < len(window) {
			return true
		}
	}
	return false
}

// fill reads once, after the part of a line that is in the buffer.
func (r *Reader) fill() {
	unread := r.buf[r.start:r.end]
	switch {
	case r.buf == nil || len(unread) == 0 && len(r.buf) > keptBuffer:
		r.buf = make([]byte, initialBuffer)
	case len(unread) == len(r.buf):
		r.buf = make([]byte, len(unread)+min(len(unread), r.limit-len(unread)+1))
		copy(r.buf, unread)
	case r.start > 0:
		copy(r.buf, unread)
	}
	var n int
	n, r.err = r.src.Read(r.buf[len(unread):])
	r.start = 0
	r.scanned = len(unread)
	r.end = len(unread) + n
}

func (r *Reader) overflow() {
	r.err = ErrTooLong
	r.buf = nil
	r.data = nil
	r.start, r.scanned, r.end = 0, 0, 0
}
