package session

import "slices"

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
	return append(blobs, BlobsOf(in.Files)...)
}

// Blobs returns the blobs that the message's input and results name.
func (m Message) Blobs() []Blob {
	blobs := m.Input.Blobs()
	for _, p := range m.Parts {
		if p.Result != nil {
			blobs = append(blobs, BlobsOf(p.Result.Files)...)
		}
	}
	return blobs
}

// BlobsOf returns the blobs that the files name.
func BlobsOf(files []File) []Blob {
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

// MapFiles returns m with each file of its input and its results replaced by what
// change makes of it. It stops at the first error, and does not modify m's contents.
func (m Message) MapFiles(change func(File) (File, error)) (Message, error) {
	var err error
	if m.Input.Files, err = MapFiles(m.Input.Files, change); err != nil {
		return m, err
	}
	m.Parts = slices.Clone(m.Parts)
	for i, p := range m.Parts {
		if p.Result == nil || len(p.Result.Files) == 0 {
			continue
		}
		result := *p.Result
		if result.Files, err = MapFiles(result.Files, change); err != nil {
			return m, err
		}
		m.Parts[i].Result = &result
	}
	return m, nil
}

// MapFiles is [Message.MapFiles] for a list of files.
func MapFiles(files []File, change func(File) (File, error)) ([]File, error) {
	changed := slices.Clone(files)
	for i, f := range files {
		var err error
		if changed[i], err = change(f); err != nil {
			return files, err
		}
	}
	return changed, nil
}
