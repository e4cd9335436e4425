package pebbledb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2/record"
)

// The tags that may begin an edit of the manifest, in this order. They are LevelDB's.
const (
	comparerTag  = 1
	logNumberTag = 2
)

// parseManifest returns the number of the oldest log that is not in the tables yet,
// as far as the manifest can be read, and whether that is to its end.
func parseManifest(data []byte) (firstLog uint64, whole bool) {
	edits := record.NewReader(bytes.NewReader(data), 0)
	for {
		reader, err := edits.Next()
		if err != nil {
			return firstLog, errors.Is(err, io.EOF)
		}
		edit, err := io.ReadAll(reader)
		if err != nil {
			return firstLog, false
		}
		if len(edit) > 1 && edit[0] == comparerTag {
			edit = edit[min(len(edit), 2+int(edit[1])):] // The name is under 128 bytes.
		}
		if len(edit) > 1 && edit[0] == logNumberTag {
			firstLog, _ = binary.Uvarint(edit[1:])
		}
	}
}
