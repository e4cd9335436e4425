package replog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/persistence"
)

// Format is the first byte of every stored message. It also covers the journal's records
// inside a message, so it rises with the journal's format.
const Format = persistence.FormatVersion

var errMalformed = errors.New("a message of the cluster is malformed")

// Pack encodes a message: [Format], then the head as JSON and each part as it is, every
// one after its length.
func Pack(head any, parts ...[]byte) []byte {
	text, _ := json.Marshal(head) // Heads hold only numbers and strings.
	size := 1 + binary.MaxVarintLen32 + len(text)
	for _, part := range parts {
		size += binary.MaxVarintLen32 + len(part)
	}
	data := append(make([]byte, 0, size), Format)
	data = appendPart(data, text)
	for _, part := range parts {
		data = appendPart(data, part)
	}
	return data
}

func appendPart(data, part []byte) []byte {
	data = binary.AppendUvarint(data, uint64(len(part)))
	return append(data, part...)
}

// Unpack decodes a message into head, and returns at least minParts parts, which share
// data's memory.
func Unpack(data []byte, head any, minParts int) (parts [][]byte, err error) {
	if len(data) == 0 {
		return nil, errMalformed
	}
	if data[0] > Format {
		return nil, fmt.Errorf("the cluster has data of format version %d, and this release reads up to version %d: "+
			"use a newer troupe", data[0], Format)
	}
	rest := data[1:]
	for len(rest) > 0 {
		size, start := binary.Uvarint(rest)
		if start <= 0 || size > uint64(len(rest)-start) {
			return nil, errMalformed
		}
		end := start + int(size)
		parts = append(parts, rest[start:end:end])
		rest = rest[end:]
	}
	if len(parts) < 1+minParts {
		return nil, errMalformed
	}
	if err := json.Unmarshal(parts[0], head); err != nil {
		return nil, errMalformed
	}
	return parts[1:], nil
}
