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

type head struct {
	Kind string `json:"kind"`
	Step
	Journal int `json:"journal,omitempty"`
	// Name is a stream's, or a pack's file's.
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
	head
	parts [][]byte
}

// The places of an update's parts.
const listingPart, notePart, chunkPart, recordParts = 0, 1, 2, 3

func frameOf(u *persistence.Update) frame {
	f := frame{
		head{Kind: updateFrame, Name: u.Stream, Epoch: u.Epoch, Seq: u.Seq, Erase: u.Erase, Indexed: u.Indexed, Names: map[string]uint64{}},
		append([][]byte{listingPart: nil, notePart: u.Recovery, chunkPart: nil}, u.Records...),
	}
	for _, n := range u.Names {
		f.Names[n.Name] = n.Seq
	}
	if l := u.Listing; l != nil {
		f.Scopes, f.Time, f.parts[listingPart] = l.Scopes, l.Time, l.Data
	}
	if c := u.Chunk; c != nil {
		f.Blob, f.Chunk, f.parts[chunkPart] = c.Digest, c.N, c.Data
	}
	return f
}

func (f *frame) update() *persistence.Update {
	u := &persistence.Update{
		Commit:  persistence.Commit{Stream: f.Name, Epoch: f.Epoch, Seq: f.Seq, Records: f.parts[recordParts:], Recovery: f.parts[notePart]},
		Indexed: f.Indexed, Erase: f.Erase,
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
	text, _ := json.Marshal(f.head) // strings and numbers
	b := make([]byte, 4)
	for _, part := range append([][]byte{text}, f.parts...) {
		b = append(binary.BigEndian.AppendUint32(b, uint32(len(part))), part...)
	}
	binary.BigEndian.PutUint32(b, uint32(len(b)-4))
	return b
}

func readFrame(r io.Reader) (f frame, err error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return f, err
	}
	if length > maxFrameBytes {
		return f, fmt.Errorf("a frame has %d bytes, and the limit is %d", length, maxFrameBytes)
	}
	rest := make([]byte, length)
	if _, err := io.ReadFull(r, rest); err != nil {
		return f, err
	}
	var parts [][]byte
	for len(rest) >= 4 && binary.BigEndian.Uint32(rest) <= uint32(len(rest)-4) {
		end := 4 + binary.BigEndian.Uint32(rest)
		parts, rest = append(parts, rest[4:end]), rest[end:]
	}
	if len(rest) > 0 || len(parts) == 0 {
		return f, errors.New("a frame is malformed")
	}
	f.parts = parts[1:]
	return f, json.Unmarshal(parts[0], &f.head)
}
