package tool

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/base/text"
)

const (
	// maxShownLine is how many bytes of one line a result shows.
	maxShownLine = 2000
	// maxSecretBytes is how far past that a line is read, to find a secret that the cut would split.
	maxSecretBytes = 16 << 10
	// scanTimeout bounds one read, glob or grep.
	scanTimeout = 30 * time.Second
	// noteRoom is kept free in a result for its heading and its closing notes.
	noteRoom = 320
)

var readBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 16<<10) }}

// buffered reads r through a pooled buffer, which the caller must release.
func buffered(r io.Reader) *bufio.Reader {
	buffer := readBuffers.Get().(*bufio.Reader)
	buffer.Reset(r)
	return buffer
}

func release(buffer *bufio.Reader) {
	buffer.Reset(nil)
	readBuffers.Put(buffer)
}

// eachLine calls yield with each line of a text file, as UTF-8 without its
// ending, until that returns false. A line is cut to about keep bytes, and is
// valid only during the call.
func eachLine(ctx context.Context, file io.Reader, keep int, yield func(line []byte, cut bool) bool) error {
	raw := buffered(&cancelReader{ctx: ctx, r: file}) // The decoder alone would make small reads.
	defer release(raw)
	decoded := buffered(text.NewReader(raw))
	defer release(decoded)
	head, err := decoded.Peek(binaryProbeBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if isBinary(head) {
		return errBinary
	}
	for {
		line, err := nextLine(decoded, keep+len("\r\n")+1)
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
			line = bytes.ToValidUTF8(line, []byte("\uFFFD"))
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
		line = append(line, part[:min(len(part), keep-len(line))]...)
		if !more {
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

// cancelReader fails once its context ends. It remembers the first error, EOF included,
// and does not read from r again.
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
