package snapshot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A key names an object by its content.
type key [sha256.Size]byte

func (k key) String() string { return hex.EncodeToString(k[:]) }

type kind byte

const (
	absent    kind = 0
	regular   kind = 'f'
	link      kind = 'l'
	directory kind = 'd'
	skipped   kind = 's'
)

// A state is what a path holds. Equal states are equal in bytes and in mode.
type state struct {
	kind    kind
	form    form
	chunked bool   // The key names a list of chunks.
	perm    uint16 // or the Reason for which the path is skipped
	key     key
}

// Two bytes hold a state's chunked, form and perm.
const (
	stateSize  = 3 + sha256.Size
	chunkedBit = 1 << 15
	formShift  = 12
)

// The bits of a mode that are kept. A whole root also keeps setuid, setgid and sticky.
const (
	plainModes = 0o777
	wholeModes = 0o7777
)

func (s state) appendTo(b []byte) []byte {
	bits := s.perm | uint16(s.form)<<formShift
	if s.chunked {
		bits |= chunkedBit
	}
	return append(binary.BigEndian.AppendUint16(append(b, byte(s.kind)), bits), s.key[:]...)
}

func parseState(b []byte) state {
	bits := binary.BigEndian.Uint16(b[1:])
	return state{
		kind:    kind(b[0]),
		form:    form(bits &^ chunkedBit >> formShift),
		chunked: bits&chunkedBit != 0,
		perm:    bits & wholeModes,
		key:     key(b[3:]),
	}
}

// leftOut returns the state of a path that is skipped, and has no fingerprint.
func leftOut(why Reason) state { return state{kind: skipped, perm: uint16(why)} }

var unreadable = leftOut(Unreadable)

// asFile returns s, or the absent state if s is a directory. Comparisons track only files.
func (s state) asFile() state {
	if s.kind == directory {
		return state{}
	}
	return s
}

// differs reports whether a file is known to differ between two states.
func differs(a, b state) bool {
	return a.kind != skipped && b.kind != skipped && a.asFile() != b.asFile()
}

type entry struct {
	name string
	state
}

func (e entry) appendTo(tree []byte) []byte {
	return append(append(e.state.appendTo(tree), e.name...), 0)
}

// find returns the state of a name among sorted entries.
func find(entries []entry, name string) state {
	i, found := slices.BinarySearchFunc(entries, name, func(e entry, name string) int {
		return strings.Compare(e.name, name)
	})
	if !found {
		return state{}
	}
	return entries[i].state
}

// A reader reaches the objects of one workspace.
type reader struct {
	pack        *pack
	base        *pack     // nil unless the root is managed
	siblings    *siblings // nil on a single node
	uncommitted bool      // It also sees the batch under way, which is its caller's.
	trees       map[key][]entry
}

func parseID(id string) (key, bool) {
	raw, err := hex.DecodeString(id)
	if err != nil || len(raw) != len(key{}) {
		return key{}, false
	}
	return key(raw), true
}

// root returns the top directory of a snapshot.
func (r *reader) root(id string) (_ state, err error) {
	k, valid := parseID(id)
	if !valid || (r.siblings == nil && !r.has(k)) {
		return state{}, fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	top := state{kind: directory, key: k}
	if r.siblings != nil {
		_, err = r.list(top) // Only a read tells whether some node still has it.
	}
	return top, err
}

// has does not look at the other nodes' packs.
func (r *reader) has(k key) bool {
	return r.base.has(k) || r.pack.has(k) || (r.uncommitted && r.pack.inBatch(k))
}

// put adds data to the batch, unless the store has it.
func (r *reader) put(data []byte) (key, error) {
	k := key(sha256.Sum256(data))
	if r.has(k) {
		return k, nil
	}
	return k, r.pack.put(k, data)
}

func (r *reader) get(k key) ([]byte, error) {
	if r.base.has(k) {
		return r.base.get(k)
	}
	if r.uncommitted && r.pack.inBatch(k) {
		return r.pack.getFromBatch(k)
	}
	data, err := r.pack.get(k)
	if err == nil || r.siblings == nil {
		return data, err
	}
	data, siblingsErr := r.siblings.get(k)
	if siblingsErr != nil && errors.Is(err, errDamaged) {
		return nil, err
	}
	return data, siblingsErr
}

// entries returns those of dir. Anything but a directory has none.
func (r *reader) entries(dir state) (entries []entry, err error) {
	if dir.kind != directory {
		return nil, nil
	}
	data, err := r.get(dir.key)
	if err != nil {
		return nil, err
	}
	for len(data) > 0 {
		name, rest, ok := bytes.Cut(data[min(stateSize, len(data)):], []byte{0})
		if !ok {
			return nil, fmt.Errorf("snapshot object %s is not a tree", dir.key)
		}
		entries = append(entries, entry{name: string(name), state: parseState(data)})
		data = rest
	}
	return entries, nil
}

// list returns the entries of dir that undo sees, which is all but .git. It reads each tree only once.
func (r *reader) list(dir state) ([]entry, error) {
	if dir.kind != directory {
		return nil, nil
	}
	if entries, ok := r.trees[dir.key]; ok {
		return entries, nil
	}
	entries, err := r.entries(dir)
	if err != nil {
		return nil, err
	}
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.name == gitName })
	r.trees[dir.key] = entries
	return entries, nil
}

// lookup returns what a snapshot holds at file. All that lies beneath a skipped
// path is skipped.
func (r *reader) lookup(id, file string) (state, error) {
	if !filepath.IsLocal(file) || filepath.Clean(file) != file || file == "." {
		return state{}, fmt.Errorf("%q is not a clean path inside the workspace", file)
	}
	at, err := r.root(id)
	if err != nil {
		return state{}, err
	}
	for name := range strings.SplitSeq(file, "/") {
		if at.kind == skipped {
			break
		}
		entries, err := r.list(at)
		if err != nil {
			return state{}, err
		}
		at = find(entries, name)
	}
	return at, nil
}
