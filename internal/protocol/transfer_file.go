package protocol

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

// maxTransferMessages is as many as a host imports. It is checked this early
// since a short message takes far more memory than text.
const maxTransferMessages = 200_000

// TransferFile is an [Import] whose parts are not decoded, so that nothing is
// lost between two servers that know more fields than their client.
type TransferFile struct {
	Info     json.RawMessage   `json:"info"`
	Messages []json.RawMessage `json:"messages"`
	Location json.RawMessage   `json:"location,omitempty"`
}

// ReadTransfer splits an exported session, as editors and shells save it: in UTF-8
// or UTF-16, with or without a byte order mark or the export route's envelope. An
// error names the message where the damage is.
func ReadTransfer(text []byte) (f TransferFile, err error) {
	text = toUTF8(text)
	if len(bytes.TrimSpace(text)) == 0 {
		return f, errors.New("it is empty")
	}
	d := json.NewDecoder(bytes.NewReader(text))
	if err := f.readObject(d, true); err != nil {
		return f, err
	}
	switch _, err := d.Token(); {
	case !errors.Is(err, io.EOF):
		return f, errors.New("something follows the session's JSON")
	case f.Info == nil || f.Messages == nil:
		return f, errors.New(`it is no exported session, which has "info" and "messages"`)
	}
	return f, nil
}

func (f *TransferFile) readObject(d *json.Decoder, outermost bool) error {
	if err := expect(d, '{', "a JSON object"); err != nil {
		return err
	}
	seen := map[json.Token]bool{}
	for d.More() {
		key, err := d.Token()
		switch {
		case err != nil:
			return damage(err)
		case seen[key]:
			return fmt.Errorf("the key %.50q comes twice", key)
		case key == "data" && outermost:
			err = f.readObject(d, false)
		case key == "messages":
			err = f.readMessages(d)
		case key == "info":
			f.Info, err = readValue(d, "info")
		case key == "location":
			f.Location, err = readValue(d, "location")
		default:
			_, err = readValue(d, fmt.Sprintf("%.50q", key))
		}
		if err != nil {
			return err
		}
		seen[key] = true
	}
	return expect(d, '}', "the end of the object")
}

func (f *TransferFile) readMessages(d *json.Decoder) error {
	if err := expect(d, '[', `"messages" to be an array`); err != nil {
		return err
	}
	for f.Messages = []json.RawMessage{}; d.More(); {
		if len(f.Messages) == maxTransferMessages {
			return fmt.Errorf("it has more than %d messages", maxTransferMessages)
		}
		m, err := readValue(d, fmt.Sprint("message ", len(f.Messages)+1))
		if err != nil {
			return err
		}
		f.Messages = append(f.Messages, m)
	}
	if err := expect(d, ']', "the end of the messages"); err != nil {
		return fmt.Errorf("after message %d: %w", len(f.Messages), err)
	}
	return nil
}

func readValue(d *json.Decoder, where string) (raw json.RawMessage, err error) {
	if err := d.Decode(&raw); err != nil {
		return nil, fmt.Errorf("%s: %w", where, damage(err))
	}
	if !utf8.Valid(raw) {
		return nil, fmt.Errorf("%s: the text is neither UTF-8 nor UTF-16", where)
	}
	return raw, nil
}

func expect(d *json.Decoder, delim json.Delim, what string) error {
	token, err := d.Token()
	if err == nil && token != delim {
		return errors.New("expected " + what)
	}
	return damage(err)
}

func damage(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the JSON is cut short")
	}
	return fmt.Errorf("the JSON is not valid: %w", err)
}

// toUTF8 tells UTF-16 by its mark, or by the zero beside the first character.
func toUTF8(text []byte) []byte {
	var order binary.ByteOrder
	switch {
	case len(text) < 2:
	case text[0] == 0xff && text[1] == 0xfe, text[1] == 0:
		order = binary.LittleEndian
	case text[0] == 0xfe && text[1] == 0xff, text[0] == 0:
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(text)/2)
		for i := range units {
			units[i] = order.Uint16(text[2*i:])
		}
		text = []byte(string(utf16.Decode(units)))
	}
	return bytes.TrimLeft(text, "\uFEFF")
}
