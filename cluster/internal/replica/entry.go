package replica

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/persistence"
)

// entry is one message of the log. It describes its stream's whole state after it, so a
// node needs no earlier entry to know the stream's end and owner. An entry with no
// content is a claim or a release.
//
// It is stored by [replog.Pack]. The parts are the listing's data, the recovery note,
// the chunk's data and then the records.
type entry struct {
	// Prev is the hash of the stream's previous entry.
	Prev string `json:"prev,omitempty"`
	// Node is the id of the writer's data folder.
	Node string `json:"node"`
	// Owner is the lease that has the stream now.
	Owner member.LeaseID `json:"owner,omitempty"`
	Epoch uint64         `json:"epoch,omitempty"`
	// Seq is where the stream ended before this entry.
	Seq   uint64 `json:"seq,omitempty"`
	Erase bool   `json:"erase,omitempty"`
	// Replace says that the records take the place of all that the stream had.
	Replace bool `json:"replace,omitempty"`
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

	listing []byte
	note    []byte
	chunk   []byte
	records [][]byte
}

func entryOf(u *persistence.Update) entry {
	e := entry{Epoch: u.Epoch, Erase: u.Erase, Replace: u.Replace, Indexed: u.Indexed, note: u.Recovery, records: u.Records}
	if len(u.Names) > 0 {
		e.Names = make(map[string]uint64, len(u.Names))
	}
	for _, n := range u.Names {
		e.Names[n.Name] = n.Seq
	}
	if l := u.Listing; l != nil {
		e.Scopes = l.Scopes
		e.Time = l.Time
		e.listing = l.Data
	}
	if c := u.Chunk; c != nil {
		e.Blob = c.Digest
		e.Chunk = c.N
		e.chunk = c.Data
	}
	return e
}

func (e *entry) update(stream string) persistence.Update {
	u := persistence.Update{
		Commit:  persistence.Commit{Stream: stream, Epoch: e.Epoch, Seq: e.Seq, Records: e.records, Recovery: e.note},
		Indexed: e.Indexed,
		Erase:   e.Erase,
	}
	u.Replace = e.Replace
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

// dropsEarlier reports whether the log may forget the stream's entries before this one.
func (e *entry) dropsEarlier() bool { return e.Erase || e.Replace }

func (e *entry) encode() []byte {
	return replog.Pack(e, append([][]byte{e.listing, e.note, e.chunk}, e.records...)...)
}

func decodeEntry(data []byte) (e entry, err error) {
	parts, err := replog.Unpack(data, &e, 3)
	if err != nil {
		return entry{}, err
	}
	e.listing = parts[0]
	e.note = parts[1]
	e.chunk = parts[2]
	e.records = parts[3:]
	return e, nil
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

// streamState is what every node knows of every stream. It is stored as the stream's
// mark in the node's copy.
type streamState struct {
	persistence.Head
	// Last is the stream's latest entry.
	Last link
	// Copied is the latest entry whose content is in this node's copy.
	Copied link
	Owner  member.LeaseID `json:",omitempty"`
	Scopes []string       `json:",omitempty"`
	// Writer is the data folder of the node that made the latest commit.
	Writer string `json:",omitempty"`
	Moving bool   `json:",omitempty"`
}

// after returns the state that an entry leads to. Copied is for the caller to advance.
func (s streamState) after(e *entry, at link) streamState {
	if e.Erase {
		return streamState{Head: persistence.Head{Epoch: e.Epoch, Erased: true}, Last: at}
	}
	s.Head = persistence.Head{Epoch: e.Epoch, Next: e.Seq + uint64(len(e.records))}
	if e.Replace {
		s.Next = uint64(len(e.records))
		s.Scopes = nil
	}
	s.Last = at
	s.Owner = e.Owner
	s.Moving = e.Moving
	if len(e.records) > 0 {
		s.Writer = e.Node
	}
	if e.Scopes != nil {
		s.Scopes = e.Scopes
	}
	return s
}

// empty reports whether the stream has nothing that could be owned or copied.
func (s streamState) empty() bool { return s.Last.Seq == 0 || s.Erased }

// fullyCopied reports whether this node's copy has all of the stream's content.
func (s streamState) fullyCopied() bool { return s.Copied == s.Last }

func readState(local *persistence.Journal, stream string) (s streamState, err error) {
	text, err := local.Mark(stream)
	if text == nil {
		return s, err
	}
	err = json.Unmarshal(text, &s)
	return s, err
}
