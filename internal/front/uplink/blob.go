package uplink

import (
	"encoding/json"
	"io"
	"slices"

	"github.com/troupe/troupe/actors/session"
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

// withoutResultFiles returns m without the images and PDFs of its results. The relay's page shows
// none, and a few would fill the frame that has to hold a session's history.
func withoutResultFiles(m session.Message) session.Message {
	m.Parts = slices.Clone(m.Parts)
	for i, p := range m.Parts {
		if p.Result != nil {
			result := *p.Result
			result.Files = nil
			m.Parts[i].Result = &result
		}
	}
	return m
}
