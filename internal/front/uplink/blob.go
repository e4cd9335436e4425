package uplink

import (
	"encoding/json"
	"io"

	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/relay/wire"
)

// withBlobs returns one of the API's shapes with the content of the blobs that it
// names. It reports false if no frame could hold them, or they cannot be read.
func (u *uplink) withBlobs(text json.RawMessage) (json.RawMessage, bool) {
	if !splice.Holds(text) {
		return text, true
	}
	document := splice.Parse(text)
	if document.StoredBytes() > wire.MaxFrameBytes {
		return nil, false
	}
	whole, err := io.ReadAll(document.Reader(u.host.OpenBlob))
	return whole, err == nil
}
