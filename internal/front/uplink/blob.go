package uplink

import (
	"encoding/json"
	"io"

	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/relay/wire"
)

// withBlobs replaces the blob placeholders in an API value with the blobs' content. It reports
// false if they are too large for a frame, or cannot be read.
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
