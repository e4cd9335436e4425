// Package transfer reads the file of an exported session, one message at a time. It
// accepts the file as editors and shells save it: in UTF-8, or in UTF-16 with a byte order
// mark, and with or without the export route's "data" envelope.
//
// It guarantees that only one message is in memory at a time, and that an error names
// the message that is damaged.
package transfer

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/troupe/troupe/internal/base/text"
)

const (
	// maxMessages bounds the ids that an import keeps in memory.
	maxMessages = 1_000_000
	// maxKeys limits the keys of the top-level object, and of the one in its envelope.
	maxKeys = 1024
)

var (
	errTooLarge = errors.New("it is too large for this host's limits.request_bytes")
	errEncoding = errors.New("the text is neither UTF-8 nor UTF-16 with a byte order mark")
)

// MaxMessageBytes returns a size that no message exceeds on a host whose limit on requests is
// requestBytes. It is a multiple of that limit, because a message holds a prompt's text and
// also its files, and each can reach the limit.
func MaxMessageBytes(requestBytes int) int64 { return max(4*int64(requestBytes), 128<<20) }

// File is an exported session whose parts stay raw JSON. A client can then copy it between two
// servers without losing fields that it does not know.
type File struct {
	Info     json.RawMessage   `json:"info"`
	Messages []json.RawMessage `json:"messages"`
	Location json.RawMessage   `json:"location,omitempty"`
}

type scanner struct {
	File
	visit func(json.RawMessage) error
}

// Scan passes each message to visit, and returns the rest of the file, with Messages empty. It
// stops at the first error from visit.
func Scan(r io.Reader, maxMessageBytes int64, visit func(json.RawMessage) error) (File, error) {
	source := &valueLimiter{from: text.NewReader(r), limit: maxMessageBytes}
	d := json.NewDecoder(source)
	source.decoder = d
	if !d.More() && source.ended {
		return File{}, errors.New("it is empty")
	}
	f := scanner{visit: visit}
	if err := f.readObject(d, true); err != nil {
		return File{}, err
	}
	if _, err := d.Token(); !errors.Is(err, io.EOF) {
		return File{}, errors.New("something follows the session's JSON")
	}
	if f.Info == nil || f.Messages == nil {
		return File{}, errors.New(`it is no exported session, which has "info" and "messages"`)
	}
	return f.File, nil
}

// valueLimiter limits the size of one JSON value, by limiting how far the decoder can read
// past the start of that value.
type valueLimiter struct {
	from    io.Reader
	decoder *json.Decoder
	read    int64
	limit   int64
	ended   bool // the last read found the end of the input
}

func (l *valueLimiter) Read(p []byte) (int, error) {
	room := l.limit - (l.read - l.decoder.InputOffset())
	if room <= 0 {
		return 0, errTooLarge
	}
	n, err := l.from.Read(p[:min(int64(len(p)), room)])
	l.read += int64(n)
	l.ended = n == 0 && errors.Is(err, io.EOF)
	return n, err
}

// readObject reads the export's object. Only the outermost one may be a "data" envelope.
func (f *scanner) readObject(d *json.Decoder, outermost bool) error {
	if err := expect(d, '{', "a JSON object"); err != nil {
		return err
	}
	seen := map[string]bool{}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return explain(err)
		}
		name := fmt.Sprintf("%.50q", key)
		switch {
		case seen[name]:
			return fmt.Errorf("the key %s comes twice", name)
		case key == "data" && outermost:
			err = f.readObject(d, false)
		case key == "messages":
			err = f.readMessages(d)
		case key == "info":
			f.Info, err = readValue(d, "info")
		case key == "location":
			f.Location, err = readValue(d, "location")
		default:
			_, err = readValue(d, name)
		}
		if err != nil {
			return err
		}
		if len(seen) == maxKeys {
			return fmt.Errorf("it has more than %d keys", maxKeys)
		}
		seen[name] = true
	}
	return expect(d, '}', "the end of the object")
}

func (f *scanner) readMessages(d *json.Decoder) error {
	if err := expect(d, '[', `"messages" to be an array`); err != nil {
		return err
	}
	f.Messages = []json.RawMessage{}
	count := 0
	for ; d.More(); count++ {
		if count == maxMessages {
			return fmt.Errorf("it has more than %d messages", maxMessages)
		}
		m, err := readValue(d, fmt.Sprint("message ", count+1))
		if err != nil {
			return err
		}
		if err := f.visit(m); err != nil {
			return err
		}
	}
	if err := expect(d, ']', "the end of the messages"); err != nil {
		return fmt.Errorf("after message %d: %w", count, err)
	}
	return nil
}

func readValue(d *json.Decoder, where string) (raw json.RawMessage, err error) {
	if err := d.Decode(&raw); err != nil {
		return nil, fmt.Errorf("%s: %w", where, explain(err))
	}
	if !utf8.Valid(raw) {
		return nil, fmt.Errorf("%s: %w", where, errEncoding)
	}
	return raw, nil
}

// expect reads the delimiter delim. what describes it in the error.
func expect(d *json.Decoder, delim json.Delim, what string) error {
	token, err := d.Token()
	if err == nil && token != delim {
		return errors.New("expected " + what)
	}
	return explain(err)
}

// explain turns a decoder's error into one that tells the user what is wrong with the file.
func explain(err error) error {
	switch {
	case err == nil, errors.Is(err, errTooLarge):
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON is cut short")
	case strings.Contains(err.Error(), `'\x00'`): // A NUL suggests UTF-16 without a byte order mark.
		return errEncoding
	}
	return fmt.Errorf("the JSON is not valid: %w", err)
}
