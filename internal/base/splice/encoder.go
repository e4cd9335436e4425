package splice

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"
)

// pieceBytes of a blob are encoded at a time. It is a multiple of three, so that
// the base64 of the pieces is that of the whole.
const pieceBytes = 48 << 10

// encoder reads a blob as the inside of a JSON string.
type encoder struct {
	reference
	open Opener

	source io.Reader // nil until the first read
	// piece begins with carried bytes of a character that the last piece has cut.
	piece   []byte
	carried int
	// ready is the part of buffer that has not been read.
	buffer, ready []byte
	err           error
}

func newEncoder(r reference, open Opener) *encoder { return &encoder{reference: r, open: open} }

func (e *encoder) Read(p []byte) (int, error) {
	for len(e.ready) == 0 {
		if e.err != nil {
			return 0, e.err
		}
		e.fill()
	}
	n := copy(p, e.ready)
	e.ready = e.ready[n:]
	return n, nil
}

func (e *encoder) fill() {
	if e.source == nil {
		e.source = e.open(e.Blob)
		e.piece = make([]byte, pieceBytes)
	}
	n, err := io.ReadFull(e.source, e.piece[e.carried:])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = io.EOF
	}
	e.err = err
	piece := e.piece[:e.carried+n]
	if !e.AsText {
		e.buffer = base64.StdEncoding.AppendEncode(e.buffer[:0], piece)
		e.ready = e.buffer
		return
	}
	whole := len(piece)
	if err == nil {
		whole = lastRuneStart(piece)
	}
	quoted := bytes.NewBuffer(e.buffer[:0])
	escaper := json.NewEncoder(quoted)
	escaper.SetEscapeHTML(false)              // That would make some texts six times as long.
	_ = escaper.Encode(string(piece[:whole])) // strings always encode
	e.buffer = quoted.Bytes()
	e.ready = e.buffer[len(`"`) : len(e.buffer)-len("\"\n")]
	e.carried = copy(e.piece, piece[whole:])
}

func lastRuneStart(text []byte) int {
	start := len(text) - 1
	for start > len(text)-utf8.UTFMax && !utf8.RuneStart(text[start]) {
		start--
	}
	return start
}
