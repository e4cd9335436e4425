package cluster

import (
	"crypto/sha256"
	"encoding/base64"

	"github.com/troupe/troupe/persistence"
)

// entry is one message of the log. It says all that holds of its stream after
// it, so a node needs no earlier one to know the stream's end and owner. With
// nothing else, it is a claim or a release.
//
// It is stored as a pack whose parts are the listing's data, the recovery note,
// the chunk's data and then the records.
type entry struct {
	// Prev is the hash of the stream's previous entry.
	Prev string `json:"prev,omitempty"`
	// Node is the id of the writer's data folder, and Owner the tenure that has the stream now.
	Node  string `json:"node"`
	Owner tenure `json:"owner,omitempty"`
	Epoch uint64 `json:"epoch,omitempty"`
	// Seq is where the stream ended before this entry.
	Seq   uint64 `json:"seq,omitempty"`
	Erase bool   `json:"erase,omitempty"`
	// Moving says that the stream is on its way in from a single node, and nobody's yet.
	Moving bool `json:"moving,omitempty"`

	Names   map[string]uint64 `json:"names,omitempty"`
	Indexed bool              `json:"indexed,omitempty"`
	// Scopes are set if the entry replaces the listing, which Time orders.
	Scopes []string `json:"scopes,omitempty"`
	Time   int64    `json:"time,omitempty"`
	// Blob is set if the entry holds that blob's Chunk.
	Blob  string `json:"blob,omitempty"`
	Chunk uint32 `json:"chunk,omitempty"`

	listing, note, chunk []byte
	records              [][]byte
}

func entryOf(u *persistence.Update) entry {
	e := entry{Epoch: u.Epoch, Erase: u.Erase, Indexed: u.Indexed, note: u.Recovery, records: u.Records}
	if len(u.Names) > 0 {
		e.Names = make(map[string]uint64, len(u.Names))
	}
	for _, n := range u.Names {
		e.Names[n.Name] = n.Seq
	}
	if l := u.Listing; l != nil {
		e.Scopes, e.Time, e.listing = l.Scopes, l.Time, l.Data
	}
	if c := u.Chunk; c != nil {
		e.Blob, e.Chunk, e.chunk = c.Digest, c.N, c.Data
	}
	return e
}

func (e *entry) update(stream string) persistence.Update {
	u := persistence.Update{
		Commit:  persistence.Commit{Stream: stream, Epoch: e.Epoch, Seq: e.Seq, Records: e.records, Recovery: e.note},
		Indexed: e.Indexed, Erase: e.Erase,
	}
	for name, seq := range e.Names {
		u.Names = append(u.Names, persistence.Name{Name: name, Seq: seq})
	}
	if e.Scopes != nil {
		u.Listing = &persistence.Listing{Time: e.Time, Scopes: e.Scopes, Data: e.listing}
	}
	if e.Blob != "" {
		u.Chunk = &persistence.Chunk{Digest: e.Blob, N: e.Chunk, Data: e.chunk}
	}
	return u
}

func (e *entry) encode() []byte {
	return pack(e, append([][]byte{e.listing, e.note, e.chunk}, e.records...)...)
}

func decodeEntry(data []byte) (e entry, err error) {
	parts, err := unpack(data, &e, 3)
	if err == nil {
		e.listing, e.note, e.chunk, e.records = parts[0], parts[1], parts[2], parts[3:]
	}
	return e, err
}

// link is an entry's place in its partition, and its hash.
type link struct {
	Seq  uint64 `json:"s,omitempty"`
	Hash string `json:"h,omitempty"`
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}

// mark is what every node knows of every stream.
type mark struct {
	persistence.Head
	// Last is the stream's latest entry, and Copied the latest whose content is here.
	Last, Copied link
	Owner        tenure   `json:",omitempty"`
	Scopes       []string `json:",omitempty"`
	// Writer is the data folder of the node that made the latest commit.
	Writer string `json:",omitempty"`
	Moving bool   `json:",omitempty"`
}

// after returns the mark that an entry leads to, but for Copied.
func (m mark) after(e *entry, at link) mark {
	if e.Erase {
		return mark{Head: persistence.Head{Epoch: e.Epoch, Erased: true}, Last: at}
	}
	m.Head = persistence.Head{Epoch: e.Epoch, Next: e.Seq + uint64(len(e.records))}
	m.Last, m.Owner, m.Moving = at, e.Owner, e.Moving
	if len(e.records) > 0 {
		m.Writer = e.Node
	}
	if e.Scopes != nil {
		m.Scopes = e.Scopes
	}
	return m
}

// blank reports whether the stream has nothing that could be owned or copied.
func (m mark) blank() bool { return m.Last.Seq == 0 || m.Erased }
