package cluster

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/persistence"
)

// packVersion begins all that nodes store and send. A node stops at a newer one.
// It covers the records inside the entries, so it rises with the journal's format.
const packVersion = persistence.FormatVersion

var errMalformed = errors.New("a message of the cluster is malformed")

// pack encodes a head as JSON and parts as they are, each after its length.
func pack(head any, parts ...[]byte) []byte {
	text, _ := json.Marshal(head) // Heads hold only numbers and strings.
	size := 1 + binary.MaxVarintLen32 + len(text)
	for _, part := range parts {
		size += binary.MaxVarintLen32 + len(part)
	}
	data := append(make([]byte, 0, size), packVersion)
	for _, part := range append([][]byte{text}, parts...) {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	return data
}

// unpack returns at least want parts, which share data's memory.
func unpack(data []byte, head any, want int) (parts [][]byte, err error) {
	if len(data) > 0 && data[0] > packVersion {
		return nil, fmt.Errorf("the cluster has data of format version %d, and this release reads up to version %d: use a newer troupe", data[0], packVersion)
	}
	for data = data[min(len(data), 1):]; len(data) > 0; {
		size, n := binary.Uvarint(data)
		if n <= 0 || size > uint64(len(data)-n) {
			return nil, errMalformed
		}
		end := n + int(size)
		parts, data = append(parts, data[n:end:end]), data[end:]
	}
	if len(parts) <= want || json.Unmarshal(parts[0], head) != nil {
		return nil, errMalformed
	}
	return parts[1:], nil
}
