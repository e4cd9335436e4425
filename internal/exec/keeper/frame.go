package keeper

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
)

// A frame in an output pipe is one of these kinds, a length in four bytes, and so many bytes.
const (
	outputFrame = 'o'
	skipFrame   = 's' // how many bytes a replay leaves out, in JSON
	exitFrame   = 'x' // an exit, in JSON

	frameHeader = 5
)

func appendFrame(buf []byte, kind byte, payload []byte) []byte {
	buf = binary.BigEndian.AppendUint32(append(buf, kind), uint32(len(payload)))
	return append(buf, payload...)
}

// readFrame reuses buf for the payload.
func readFrame(r io.Reader, buf []byte) (kind byte, payload []byte, err error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(header[1:]))
	if size > maxMessage {
		return 0, nil, fmt.Errorf("a frame of output has %d bytes", size)
	}
	payload = slices.Grow(buf[:0], size)[:size]
	_, err = io.ReadFull(r, payload)
	return header[0], payload, err
}

// mustJSON encodes a value that has only plain fields.
func mustJSON(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
