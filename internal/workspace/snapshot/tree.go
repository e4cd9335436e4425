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
	kind kind
	perm uint16 // or the Reason for which the path is skipped
	key  key
}

// unreadable is the state of a path that is skipped, and has no fingerprint.
var unreadable = state{kind: skipped, perm: uint16(Unreadable)}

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
	tree = binary.BigEndian.AppendUint16(append(tree, byte(e.kind)), e.perm)
	return append(append(append(tree, e.key[:]...), e.name...), 0)
}

// A reader reads the trees of one workspace, each only once.
type reader struct {
	pack     *pack
	siblings *siblings // nil on a single node
	trees    map[key][]entry
}

// root returns the top directory of a snapshot.
func (r *reader) root(id string) (state, error) {
	raw, err := hex.DecodeString(id)
	valid := err == nil && len(raw) == len(key{})
	if !valid || (r.siblings == nil && !r.pack.has(key(raw))) {
		return state{}, fmt.Errorf("%w: %.80q", ErrNotFound, id)
	}
	top := state{kind: directory, key: key(raw)}
	if r.siblings != nil {
		_, err = r.list(top) // Only a read tells whether some node still has it.
	}
	return top, err
}

func (r *reader) get(k key) ([]byte, error) {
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

// list returns the entries of dir. Anything but a directory has none.
func (r *reader) list(dir state) ([]entry, error) {
	if dir.kind != directory {
		return nil, nil
	}
	entries, ok := r.trees[dir.key]
	if ok {
		return entries, nil
	}
	data, err := r.get(dir.key)
	if err != nil {
		return nil, err
	}
	const keyAt, nameAt = 3, 3 + sha256.Size
	for len(data) > 0 {
		name, rest, ok := bytes.Cut(data[min(nameAt, len(data)):], []byte{0})
		if !ok {
			return nil, fmt.Errorf("snapshot object %s is not a tree", dir.key)
		}
		s := state{kind: kind(data[0]), perm: binary.BigEndian.Uint16(data[1:]), key: key(data[keyAt:nameAt])}
		entries = append(entries, entry{name: string(name), state: s})
		data = rest
	}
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
		i, found := slices.BinarySearchFunc(entries, name, func(e entry, name string) int {
			return strings.Compare(e.name, name)
		})
		if !found {
			return state{}, nil
		}
		at = entries[i].state
	}
	return at, nil
}

// content returns a file's bytes or a link's target, and nothing for no file.
func (r *reader) content(s state) ([]byte, error) {
	if s.kind == absent {
		return nil, nil
	}
	return r.get(s.key)
}
