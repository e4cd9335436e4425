package session

// Blob names content that is stored once, beside a session's events: a large
// attachment, a file in a tool's result, or the end of a very long prompt. The host's methods
// return the content itself, so a program that embeds the host never sees a Blob.
type Blob struct {
	Session string `json:"session"`
	// Digest is the content's SHA-256, in hex.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Text says that the content is UTF-8 with no zero byte.
	Text bool `json:"text,omitempty"`
}

// Blobs returns the blobs that the input names.
func (in Input) Blobs() []Blob {
	var blobs []Blob
	if in.MoreText != nil {
		blobs = append(blobs, *in.MoreText)
	}
	return append(blobs, blobsOf(in.Files)...)
}

// Blobs returns the blobs that the message's input and results name.
func (m Message) Blobs() []Blob {
	blobs := m.Input.Blobs()
	for _, p := range m.Parts {
		if p.Result != nil {
			blobs = append(blobs, p.Result.Blobs()...)
		}
	}
	return blobs
}

// Blobs returns the blobs that the result's files name.
func (r Result) Blobs() []Blob { return blobsOf(r.Files) }

func blobsOf(files []File) []Blob {
	var blobs []Blob
	for _, f := range files {
		if f.Blob != nil {
			blobs = append(blobs, *f.Blob)
		}
	}
	return blobs
}

// Size returns the length of the file's content, wherever that is kept.
func (f File) Size() int64 {
	if f.Blob != nil {
		return f.Blob.Size
	}
	return int64(len(f.Data))
}
