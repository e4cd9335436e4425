package snapshot

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// The records of an export. The package's comment has their layout.
const (
	exportVersion = 1

	tagBegin    = 'b'
	tagObject   = 'o'
	tagDelta    = 'd'
	tagGitTree  = 'g'
	tagSnapshot = 's'
)

const (
	// exportWindow is how far back the compression looks, and so what it holds in memory.
	exportWindow = 1 << 20
	// maxSources bounds the objects that one delta copies from.
	maxSources = 10
	// chunkSlack is how far a chunk's bytes are looked for beyond its earlier place.
	chunkSlack = 64 << 10
	// smallGitTree is the size below which a tree of git's is not worth reading the index for.
	smallGitTree = 128
)

var encoders = sync.Pool{New: func() any {
	// The options are valid.
	z, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(exportWindow))
	return z
}}

// Export writes the objects that the snapshots in to add to the snapshot from, or all of theirs if
// from is "". Each is a delta against its path's version in the snapshot before, and the whole
// is compressed. The objects are never all in memory at once.
func (s *Store) Export(ctx context.Context, root string, w io.Writer, from string, to ...string) error {
	z := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(z)
	z.Reset(w)
	err := s.use(root, func(_ *workspace, r *reader) error {
		e := &exporter{reader: r, ctx: ctx, out: z, known: map[object]bool{}}
		return e.run(from, to)
	})
	if err != nil {
		return fmt.Errorf("export snapshots of %s: %w", root, err)
	}
	return z.Close()
}

// An exporter is one call of Export.
type exporter struct {
	*reader
	ctx   context.Context
	out   io.Writer
	known map[object]bool // what the importer has by now

	lastIndex state   // the git index that the walk met last
	gitTrees  *source // the trees of lastIndex, or nil until they are needed
}

func (e *exporter) run(from string, to []string) (err error) {
	var old state
	if from != "" {
		if old, err = e.root(from); err != nil {
			return err
		}
	}
	if err := e.reach(e.ctx, old.object(), e.known, nil); err != nil {
		return err
	}
	if err := e.record(append([]byte{tagBegin, exportVersion}, old.key[:]...), nil); err != nil {
		return err
	}
	for _, id := range to {
		now, err := e.root(id)
		if err != nil {
			return err
		}
		if err := e.add(old, now); err != nil {
			return err
		}
		if err := e.record(append([]byte{tagSnapshot}, now.key[:]...), nil); err != nil {
			return err
		}
		old = now
	}
	return nil
}

func (e *exporter) record(head, body []byte) error {
	if err := context.Cause(e.ctx); err != nil {
		return err
	}
	if _, err := e.out.Write(binary.AppendUvarint(head, uint64(len(body)))); err != nil {
		return err
	}
	_, err := e.out.Write(body)
	return err
}

// add writes what the importer lacks of a path that is now in one state, and was in another.
func (e *exporter) add(old, now state) error {
	if now.form == gitIndex && now != e.lastIndex {
		e.lastIndex = now
		e.gitTrees = nil
	}
	o := now.object()
	if o.shape == none || e.known[o] {
		return nil
	}
	var err error
	switch {
	case o.shape == tree:
		err = e.addEntries(old, now)
	case o.shape == chunkList:
		err = e.addChunks(old, now)
	case now.form == gitTree && e.lastIndex.kind != absent:
		return e.addGitTree(o)
	case old.chunked: // The file has shrunk.
		earlier, err := e.chunks(old.key)
		if err != nil {
			return err
		}
		return e.addObject(o, keysBetween(earlier, 0, maxFileSize))
	}
	if err != nil {
		return err
	}
	if old.object().shape != o.shape {
		return e.addObject(o, nil)
	}
	return e.addObject(o, []key{old.key})
}

// addEntries adds a git directory last, so that its blobs are known as the files that they were made from.
func (e *exporter) addEntries(old, now state) error {
	earlier, err := e.entries(old)
	if err != nil {
		return err
	}
	entries, err := e.entries(now)
	if err != nil {
		return err
	}
	for _, child := range entries {
		if child.name == gitName {
			continue
		}
		if err := e.add(find(earlier, child.name), child.state); err != nil {
			return err
		}
	}
	return e.add(find(earlier, gitName), find(entries, gitName))
}

// addChunks adds each new chunk against the old ones that lay about its place.
func (e *exporter) addChunks(old, now state) error {
	chunks, err := e.chunks(now.key)
	if err != nil {
		return err
	}
	var earlier []chunk
	switch old.object().shape {
	case chunkList:
		if earlier, err = e.chunks(old.key); err != nil {
			return err
		}
	case leaf:
		earlier = []chunk{{key: old.key, size: maxFileSize}}
	}
	starts := map[key]int64{}
	var at int64
	for _, c := range earlier {
		starts[c.key] = at
		at += c.size
	}
	at = 0 // From here on, it is the place in the old file that corresponds to c.
	for _, c := range chunks {
		if start, unchanged := starts[c.key]; unchanged {
			at = start
		}
		if o := (object{leaf, c.key}); !e.known[o] {
			if err := e.addObject(o, keysBetween(earlier, at-chunkSlack, at+c.size+chunkSlack)); err != nil {
				return err
			}
		}
		at += c.size
	}
	return nil
}

// keysBetween returns the chunks that hold some of a file's bytes between two offsets.
func keysBetween(chunks []chunk, from, to int64) (keys []key) {
	var at int64
	for _, c := range chunks {
		if at < to && at+c.size > from && len(keys) < maxSources {
			keys = append(keys, c.key)
		}
		at += c.size
	}
	return keys
}

// addObject writes an object as a delta against the given ones, if that is shorter.
func (e *exporter) addObject(o object, sources []key) error {
	e.known[o] = true
	data, err := e.get(o.key)
	if err != nil {
		return err
	}
	head := []byte{tagDelta, byte(len(sources))}
	var earlier []byte
	for _, k := range sources {
		part, err := e.get(k)
		if err != nil {
			return err
		}
		earlier = append(earlier, part...)
		head = append(head, k[:]...)
	}
	return e.recordShorter(head, newSource(earlier), data)
}

// addGitTree writes a tree object of git's. Its earlier version is in the mirror and in no
// snapshot, but the index that it was made from has the same entries.
func (e *exporter) addGitTree(o object) error {
	e.known[o] = true
	data, err := e.get(o.key)
	if err != nil {
		return err
	}
	if len(data) < smallGitTree {
		return e.record([]byte{tagObject}, data)
	}
	if e.gitTrees == nil {
		x, err := e.index(e.lastIndex)
		if err != nil {
			return err
		}
		e.gitTrees = newSource(x.trees())
	}
	return e.recordShorter(e.lastIndex.appendTo([]byte{tagGitTree}), e.gitTrees, data)
}

// recordShorter writes data as a delta after head, or whole.
func (e *exporter) recordShorter(head []byte, from *source, data []byte) error {
	if len(from.data) > 0 {
		if delta := from.delta(data); len(head)+len(delta) < len(data) {
			return e.record(head, delta)
		}
	}
	return e.record([]byte{tagObject}, data)
}
