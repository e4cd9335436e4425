package snapshot

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/base/safefile"
)

// The layout is that of gitformat-index(5), versions 2 to 4.
const (
	// maxIndex is the size of the largest index that is parsed. A larger one is stored as it is.
	maxIndex = 64 << 20
	// maxIndexedPath is more than any system allows a path.
	maxIndexedPath = 64 << 10

	indexHeaderSize = 12
	modeAt          = 24 // in an entry, amid the stat data
	statSize        = 40
	extendedFlag    = 0x4000
	stageFlags      = 0x3000
)

// indexCaches are the extensions that git makes again, or that describe one disk.
var indexCaches = []string{"TREE", "UNTR", "FSMN", "EOIE", "IEOT"}

// An index is one of git's index files.
type index struct {
	body    []byte // without the checksum
	newHash func() hash.Hash
}

// An indexEntry points into its index, except for path, which is valid until the next entry.
type indexEntry struct {
	stat, object, path []byte
	flags              uint16
}

func (e indexEntry) mode() uint32 { return binary.BigEndian.Uint32(e.stat[modeAt:]) }

// parseIndex tells the repository's hash function by the checksum. With index.skipHash that is
// zero, and only one of the two sizes parses.
func parseIndex(data []byte) (index, error) {
	for _, newHash := range []func() hash.Hash{sha256.New, sha1.New} {
		end := len(data) - newHash().Size()
		if end < indexHeaderSize {
			continue
		}
		x := index{body: data[:end], newHash: newHash}
		unhashed := len(bytes.Trim(data[end:], "\x00")) == 0
		if !unhashed && !bytes.Equal(x.checksum(), data[end:]) {
			continue
		}
		if _, _, ok := x.walk(func(indexEntry) {}); ok {
			return x, nil
		}
	}
	return index{}, errNotGit
}

func (x index) checksum() []byte {
	h := x.newHash()
	h.Write(x.body)
	return h.Sum(nil)
}

// file returns the index as git reads it.
func (x index) file() []byte { return append(slices.Clip(x.body), x.checksum()...) }

// walk visits the entries, and returns where they end and the extensions that follow.
func (x index) walk(visit func(indexEntry)) (end int, extensions [][]byte, ok bool) {
	version := binary.BigEndian.Uint32(x.body[4:])
	if string(x.body[:4]) != "DIRC" || version < 2 || version > 4 {
		return 0, nil, false
	}
	flagsAt := statSize + x.newHash().Size()
	rest := x.body[indexHeaderSize:]
	var e indexEntry
	for range binary.BigEndian.Uint32(x.body[8:]) {
		size := e.parse(rest, flagsAt, version)
		if size == 0 {
			return 0, nil, false
		}
		visit(e)
		rest = rest[size:]
	}
	end = len(x.body) - len(rest)
	for len(rest) >= 8 {
		size := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		if size > len(rest) || rest[0] == 0 {
			break
		}
		extensions = append(extensions, rest[:size])
		rest = rest[size:]
	}
	return end, extensions, len(rest) == 0
}

// parse makes e the entry that follows it, at the start of data. It returns its size, or 0 if there is none.
func (e *indexEntry) parse(data []byte, flagsAt int, version uint32) (size int) {
	size = flagsAt + 2
	if len(data) < size+2 {
		return 0
	}
	e.stat = data[:statSize]
	e.object = data[statSize:flagsAt]
	e.flags = binary.BigEndian.Uint16(data[flagsAt:])
	if e.flags&extendedFlag != 0 {
		size += 2
	}
	var keep int
	if version == 4 { // A path is stored as what to drop from the one before, and what to add.
		drop := -1
		for more := true; more; size++ {
			if size == len(data) || drop > maxIndexedPath {
				return 0
			}
			drop = (drop+1)<<7 | int(data[size]&0x7f)
			more = data[size]&0x80 != 0
		}
		keep = len(e.path) - drop
	}
	added, _, found := bytes.Cut(data[size:], []byte{0})
	if !found || keep < 0 || keep+len(added) > maxIndexedPath {
		return 0
	}
	e.path = append(e.path[:keep], added...)
	size += len(added) + 1
	if version < 4 {
		size = (size + 7) &^ 7
	}
	if size > len(data) {
		return 0
	}
	return size
}

// index stores an index without its stat data and caches. Git then compares the files' content.
func (d *digester) index(file io.Reader) (state, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxIndex+1))
	if err != nil {
		return state{}, err
	}
	if len(data) > maxIndex {
		return state{}, errNotGit
	}
	x, err := parseIndex(data)
	if err != nil {
		return state{}, err
	}
	end, extensions, _ := x.walk(func(e indexEntry) {
		clear(e.stat[:modeAt])
		clear(e.stat[modeAt+4:])
	})
	x.body = x.body[:end]
	for _, extension := range extensions {
		if !slices.Contains(indexCaches, string(extension[:4])) {
			x.body = append(x.body, extension...) // This moves it down in place.
		}
	}
	s, err := d.content(bytes.NewReader(x.file()))
	s.form = gitIndex
	return s, err
}

// index reads an index that a snapshot holds.
func (r *reader) index(s state) (index, error) {
	data, err := r.content(s, maxIndex)
	if err != nil {
		return index{}, err
	}
	return parseIndex(data)
}

// trees returns the bodies of the tree objects that a commit of the index would have, one after
// the other. A commit's trees are sent as deltas against this, so it is part of the format.
func (x index) trees() (all []byte) {
	type folder struct {
		nameAt, end int // Its path is that of the last entry up to end, with a final slash.
		body        []byte
	}
	open := []folder{{}}
	var last []byte
	room := maxIndex // Paths in version 4 can be far longer than the file.
	add := func(mode uint32, name, object []byte) {
		f := &open[len(open)-1]
		f.body = append(fmt.Appendf(f.body, "%o %s\x00", mode, name), object...)
		room -= len(name) + len(object)
	}
	leave := func() {
		f := open[len(open)-1]
		open = open[:len(open)-1]
		all = append(all, f.body...)
		add(0o40000, last[f.nameAt:f.end-1], x.objectName(gitTree, f.body))
	}
	x.walk(func(e indexEntry) {
		if room < 0 {
			return
		}
		for !bytes.HasPrefix(e.path, last[:open[len(open)-1].end]) {
			leave()
		}
		last = append(last[:0], e.path...)
		at := open[len(open)-1].end
		for i := at; i < len(last); i++ {
			if last[i] == '/' {
				open = append(open, folder{nameAt: at, end: i + 1})
				at = i + 1
			}
		}
		add(e.mode(), last[at:], e.object)
	})
	for len(open) > 1 {
		leave()
	}
	return append(all, open[0].body...)
}

// objectName returns the name that git gives an object in the index's repository.
func (x index) objectName(f form, body []byte) []byte {
	h := x.newHash()
	h.Write([]byte(objectHeader(f, int64(len(body)))))
	h.Write(body)
	return h.Sum(nil)
}

// refresh gives an entry the stat data of its file, if that has the entry's content. Without it
// git's plumbing, such as diff-index and apply --index, would take every file for changed.
func (x index) refresh(e indexEntry, worktree string) {
	if e.flags&stageFlags != 0 || !filepath.IsLocal(string(e.path)) {
		return
	}
	path := worktree + "/" + string(e.path)
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return
	}
	h := x.newHash()
	h.Write([]byte(objectHeader(gitBlob, st.Size)))
	// What cannot be read gives another hash.
	if stampOf(&st).is(unix.S_IFLNK) {
		target, _ := os.Readlink(path)
		h.Write([]byte(target))
	} else if f, _, err := safefile.Open(path, safefile.NoLinks); err == nil {
		_, _ = io.CopyN(h, f, st.Size)
		f.Close()
	}
	if string(h.Sum(nil)) != string(e.object) {
		return
	}
	for i, field := range [...]uint32{
		uint32(st.Ctim.Sec), uint32(st.Ctim.Nsec), uint32(st.Mtim.Sec), uint32(st.Mtim.Nsec),
		uint32(st.Dev), uint32(st.Ino), e.mode(), st.Uid, st.Gid, uint32(st.Size),
	} {
		binary.BigEndian.PutUint32(e.stat[4*i:], field)
	}
}
