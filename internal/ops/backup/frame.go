package backup

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/troupe/troupe/persistence"
)

const (
	version = 1
	magic   = "troupe backup "
	// maxFrameBytes is far more than a commit takes, and has room for a long report.
	maxFrameBytes = 256 << 20
)

// The kinds of frames.
const (
	beginFrame    = "begin"
	updateFrame   = "update"
	packFrame     = "pack"
	progressFrame = "progress"
	failureFrame  = "failure"
	endFrame      = "end"
)

// header is the first part of a frame.
type header struct {
	Kind string `json:"kind"`
	Step
	// Journal is the format version of the journal's records.
	Journal int `json:"journal,omitempty"`
	// Name is that of an update's stream, or of a pack's file.
	Name string `json:"name,omitempty"`

	Epoch   uint64            `json:"epoch,omitempty"`
	Seq     uint64            `json:"seq,omitempty"`
	Erase   bool              `json:"erase,omitempty"`
	Names   map[string]uint64 `json:"names,omitempty"`
	Indexed bool              `json:"indexed,omitempty"`
	// Scopes are set if there is a listing, and Blob if there is a chunk.
	Scopes []string `json:"scopes,omitempty"`
	Time   int64    `json:"time,omitempty"`
	Blob   string   `json:"blob,omitempty"`
	Chunk  uint32   `json:"chunk,omitempty"`
}

type frame struct {
	header
	// parts are those after the header.
	parts [][]byte
}

// The indexes of an update's parts. All from recordParts on are records.
const (
	listingPart = iota
	notePart
	chunkPart
	recordParts
)

// lengthBytes is the size of the length before a frame, and before each of its parts.
const lengthBytes = 4

func frameOf(u *persistence.Update) frame {
	f := frame{
		header: header{
			Kind:    updateFrame,
			Name:    u.Stream,
			Epoch:   u.Epoch,
			Seq:     u.Seq,
			Erase:   u.Erase,
			Indexed: u.Indexed,
			Names:   map[string]uint64{},
		},
		parts: append([][]byte{listingPart: nil, notePart: u.Recovery, chunkPart: nil}, u.Records...),
	}
	for _, n := range u.Names {
		f.Names[n.Name] = n.Seq
	}
	if u.Listing != nil {
		f.Scopes = u.Listing.Scopes
		f.Time = u.Listing.Time
		f.parts[listingPart] = u.Listing.Data
	}
	if u.Chunk != nil {
		f.Blob = u.Chunk.Digest
		f.Chunk = u.Chunk.N
		f.parts[chunkPart] = u.Chunk.Data
	}
	return f
}

// update undoes frameOf.
func (f *frame) update() *persistence.Update {
	u := &persistence.Update{
		Commit: persistence.Commit{
			Stream:   f.Name,
			Epoch:    f.Epoch,
			Seq:      f.Seq,
			Records:  f.parts[recordParts:],
			Recovery: f.parts[notePart],
		},
		Indexed: f.Indexed,
		Erase:   f.Erase,
	}
	for name, seq := range f.Names {
		u.Names = append(u.Names, persistence.Name{Name: name, Seq: seq})
	}
	if f.Scopes != nil {
		u.Listing = &persistence.Listing{Time: f.Time, Scopes: f.Scopes, Data: f.parts[listingPart]}
	}
	if f.Blob != "" {
		u.Chunk = &persistence.Chunk{Digest: f.Blob, N: f.Chunk, Data: f.parts[chunkPart]}
	}
	return u
}

func (f *frame) encode() []byte {
	text, _ := json.Marshal(f.header) // Strings and numbers always encode.
	b := make([]byte, lengthBytes)
	for _, part := range append([][]byte{text}, f.parts...) {
		b = binary.BigEndian.AppendUint32(b, uint32(len(part)))
		b = append(b, part...)
	}
	binary.BigEndian.PutUint32(b, uint32(len(b)-lengthBytes))
	return b
}

func readFrame(r io.Reader) (frame, error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return frame{}, err
	}
	if length > maxFrameBytes {
		return frame{}, fmt.Errorf("a frame has %d bytes, and the limit is %d", length, maxFrameBytes)
	}
	content := make([]byte, length)
	if _, err := io.ReadFull(r, content); err != nil {
		return frame{}, err
	}
	parts, ok := splitParts(content)
	if !ok || len(parts) == 0 {
		return frame{}, errors.New("a frame is malformed")
	}
	f := frame{parts: parts[1:]}
	err := json.Unmarshal(parts[0], &f.header)
	return f, err
}

// splitParts reports false if the parts' lengths do not add up to the content's.
func splitParts(content []byte) (parts [][]byte, ok bool) {
	for len(content) >= lengthBytes {
		length := binary.BigEndian.Uint32(content)
		content = content[lengthBytes:]
		if length > uint32(len(content)) {
			return nil, false
		}
		parts = append(parts, content[:length])
		content = content[length:]
	}
	return parts, len(content) == 0
}
