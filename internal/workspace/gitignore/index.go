package gitignore

import (
	"crypto/sha256"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/troupe/troupe/internal/base/safefile"
)

// These limit the cache of indexes. The latest index is kept whatever its size.
const (
	maxCachedIndexes = 256
	maxCachedNames   = 1_000_000
)

// An index holds the paths that a checkout tracks, sorted. A nil one has none.
type index struct{ names []string }

// tracks reports whether path is tracked, or a directory with a tracked file in it.
func (x *index) tracks(path string) bool {
	if x == nil {
		return false
	}
	if _, found := slices.BinarySearch(x.names, path); found {
		return true
	}
	at, _ := slices.BinarySearch(x.names, path+"/")
	return at < len(x.names) && strings.HasPrefix(x.names[at], path+"/")
}

// indexVersion changes whenever an index file's content does.
type indexVersion struct {
	size, modified int64
	// tail is the end of the file, where git puts a checksum.
	tail     [sha256.Size]byte
	foldCase bool
}

type cachedIndex struct {
	version indexVersion
	index   *index
}

// indexes is a cache, so that not every search and snapshot parses a large index again.
var indexes = struct {
	sync.Mutex
	byPath map[string]cachedIndex
	names  int
}{byPath: map[string]cachedIndex{}}

// loadIndex returns the same pointer for as long as the same paths are tracked, since
// git rewrites its index far more often than that changes.
func loadIndex(path string, hashSize int, foldCase bool) *index {
	f, info, err := safefile.Open(path, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	version := versionOf(f, info, foldCase)
	indexes.Lock()
	cached, found := indexes.byPath[path]
	indexes.Unlock()
	if found && cached.version == version {
		return cached.index
	}
	names, err := readIndex(f, info.Size(), hashSize)
	if err != nil {
		return nil // Git cannot work in this checkout either.
	}
	if foldCase {
		for i, name := range names {
			names[i] = lower(name)
		}
	}
	slices.Sort(names)
	if !found || !slices.Equal(names, cached.index.names) {
		cached.index = &index{names}
	}
	cacheIndex(path, cachedIndex{version: version, index: cached.index})
	return cached.index
}

func versionOf(f *os.File, info os.FileInfo, foldCase bool) indexVersion {
	v := indexVersion{size: info.Size(), modified: info.ModTime().UnixNano(), foldCase: foldCase}
	_, _ = f.ReadAt(v.tail[:], max(0, v.size-sha256.Size)) // Parsing meets the same error.
	return v
}

// cacheIndex stores c, and evicts arbitrary other indexes to stay within the limits.
func cacheIndex(path string, c cachedIndex) {
	indexes.Lock()
	defer indexes.Unlock()
	drop := func(path string) {
		if old, found := indexes.byPath[path]; found {
			indexes.names -= len(old.index.names)
			delete(indexes.byPath, path)
		}
	}
	drop(path)
	indexes.names += len(c.index.names)
	for other := range indexes.byPath {
		if indexes.names <= maxCachedNames && len(indexes.byPath) < maxCachedIndexes {
			break
		}
		drop(other)
	}
	indexes.byPath[path] = c
}
