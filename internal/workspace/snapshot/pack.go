package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/golang/snappy"

	"github.com/troupe/troupe/internal/base/atomicfile"
)

const (
	magic = "troupe snapshots 1\n"

	lengthAt   = sha256.Size
	crcAt      = lengthAt + 4
	headerSize = crcAt + 4

	// flushAt is how much of a batch is held in memory before it is written.
	flushAt = 1 << 20
	// maxObject is more than any file or tree takes. It guards against a damaged length.
	maxObject = 128 << 20
)

var errDamaged = errors.New("its content does not match its key")

// An extent is where a body lies in the pack.
type extent struct {
	offset int64
	length uint32
}

// A pack holds the objects of one workspace. It takes one batch at a time, and
// can be read meanwhile.
type pack struct {
	path   string
	budget budget
	// storeCtx ends when the store closes. After that, another host may own the file.
	storeCtx context.Context

	mu     sync.RWMutex
	file   *os.File       // nil until there is something to keep
	index  map[key]extent // what is synced
	synced int64          // where the last commit ends

	batch  map[key]extent
	buffer []byte // the end of the batch, which is not yet written
	end    int64  // where the buffer belongs
	torn   bool   // an abandoned batch may follow the last commit
}

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

// newPack returns an empty pack, whose file is created at the first write.
func newPack(storeCtx context.Context, path string, b budget) *pack {
	p := &pack{path: path, budget: b, storeCtx: storeCtx, batch: map[key]extent{}}
	p.reset()
	return p
}

// reset makes the pack empty, and lets go of its file without closing it.
func (p *pack) reset() {
	p.file = nil
	p.index = map[key]extent{}
	p.torn = false
	p.synced = int64(len(magic))
	p.end = p.synced
}

// openPack opens the pack at path, if there is one.
func openPack(storeCtx context.Context, path string, b budget) (*pack, error) {
	p := newPack(storeCtx, path, b)
	if storeCtx.Err() == nil {
		_ = os.Remove(path + atomicfile.DraftSuffix) // A crash may have cut a compaction short.
	}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return p, nil
	}
	if err != nil {
		return nil, err
	}
	if info.Size() <= p.synced {
		return p, nil // It holds no batch, and the first flush creates it again.
	}
	if p.file, err = os.OpenFile(path, os.O_RDWR|noLink, 0); err != nil {
		return nil, err
	}
	if err := p.load(); err != nil {
		p.file.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return p, nil
}

// readBatches calls found for each committed batch after the offset from, with the
// offset at which the batch ends.
func readBatches(f *os.File, from int64, found func(batch map[key]extent, end int64)) error {
	var header [headerSize]byte
	if _, err := f.ReadAt(header[:len(magic)], 0); err != nil {
		return err
	}
	if start := string(header[:len(magic)]); start != magic {
		return fmt.Errorf("it begins with %q, and this version reads only %q", start, magic)
	}
	batch := map[key]extent{}
	for at := from; ; {
		if _, err := f.ReadAt(header[:], at); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		length := binary.BigEndian.Uint32(header[lengthAt:])
		if checksum(header[:crcAt]) != binary.BigEndian.Uint32(header[crcAt:]) || length > maxObject {
			return nil
		}
		at += headerSize
		if length > 0 {
			batch[key(header[:lengthAt])] = extent{offset: at, length: length}
			at += int64(length)
			continue
		}
		// A record with no body is a commit.
		found(batch, at)
		batch = map[key]extent{}
	}
}

// load builds the index and cuts off a torn tail.
func (p *pack) load() error {
	var last map[key]extent // the last committed batch
	lastStart := p.synced
	err := readBatches(p.file, p.synced, func(batch map[key]extent, end int64) {
		maps.Copy(p.index, last)
		last = batch
		lastStart = p.synced
		p.synced = end
	})
	if err != nil {
		return err
	}
	// The last batch may be torn although its commit reached the disk, so check its objects.
	for k, e := range last {
		if _, err := readObject(p.file, k, e); errors.Is(err, errDamaged) {
			last = nil
			p.synced = lastStart
			break
		} else if err != nil {
			return err
		}
	}
	maps.Copy(p.index, last)
	p.end = p.synced
	// Sync even if there is nothing to cut: a killed host may have left the last batch unsynced.
	return p.cut()
}

// cut truncates the file after the last commit, and syncs it.
func (p *pack) cut() error {
	if p.storeCtx.Err() != nil {
		return errClosed
	}
	if err := p.file.Truncate(p.synced); err != nil {
		return err
	}
	return p.file.Sync()
}

// has takes a nil pack for an empty one.
func (p *pack) has(k key) bool {
	if p == nil {
		return false
	}
	_, ok := p.extentOf(k)
	return ok
}

func (p *pack) extentOf(k key) (extent, bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	e, ok := p.index[k]
	return e, ok
}

// size returns how many bytes of the file are committed.
func (p *pack) size() int64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.file == nil {
		return 0
	}
	return p.synced
}

// inBatch is only for the batch's sole writer, as is getFromBatch.
func (p *pack) inBatch(k key) bool {
	_, ok := p.batch[k]
	return ok
}

func (p *pack) getFromBatch(k key) ([]byte, error) {
	e := p.batch[k]
	if e.offset < p.end {
		return readObject(p.file, k, e)
	}
	return snappy.Decode(nil, p.buffer[e.offset-p.end:][:e.length])
}

func (p *pack) get(k key) ([]byte, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	e, ok := p.index[k]
	if !ok {
		return nil, fmt.Errorf("%w: %s lacks object %s", ErrNotFound, p.path, k)
	}
	return readObject(p.file, k, e)
}

func readObject(f *os.File, k key, e extent) ([]byte, error) {
	body := make([]byte, e.length)
	if _, err := f.ReadAt(body, e.offset); err != nil {
		return nil, err
	}
	if n, err := snappy.DecodedLen(body); err == nil && n <= maxObject {
		if data, err := snappy.Decode(nil, body); err == nil && sha256.Sum256(data) == k {
			return data, nil
		}
	}
	return nil, fmt.Errorf("object %s in %s is damaged: %w", k, f.Name(), errDamaged)
}

// put adds an object that the pack lacks to the batch.
func (p *pack) put(k key, data []byte) error {
	if snappy.MaxEncodedLen(len(data)) > maxObject {
		return fmt.Errorf("%w: the names in one folder take %d bytes", ErrTooLarge, len(data))
	}
	body := snappy.Encode(nil, data)
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, ok := p.batch[k]; ok {
		return nil
	}
	p.batch[k] = extent{offset: p.end + int64(len(p.buffer)) + headerSize, length: uint32(len(body))}
	p.buffer = appendRecord(p.buffer, k, body)
	if len(p.buffer) < flushAt {
		return nil
	}
	return p.flush()
}

func appendRecord(b []byte, k key, body []byte) []byte {
	b = binary.BigEndian.AppendUint32(append(b, k[:]...), uint32(len(body)))
	b = binary.BigEndian.AppendUint32(b, checksum(b[len(b)-crcAt:]))
	return append(b, body...)
}

// flush writes the buffer without syncing. It first creates the file, or cuts off an abandoned batch.
func (p *pack) flush() (err error) {
	if p.storeCtx.Err() != nil {
		return errClosed
	}
	if p.file == nil {
		p.file, err = createPack(p.path)
	} else if p.torn {
		err = p.cut()
	}
	if err != nil {
		return err
	}
	p.torn = false
	at := p.end
	p.end += int64(len(p.buffer))
	err = p.budget.spend(p.end-at, p.end-p.synced, func() error {
		_, err := p.file.WriteAt(p.buffer, at)
		return err
	})
	p.buffer = p.buffer[:0]
	return err
}

// noLink keeps a write to a shared pack from reaching another file. Commands can change a git directory.
const noLink = syscall.O_NOFOLLOW

func createPack(path string) (*os.File, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC|noLink, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = f.WriteString(magic)
	err = errors.Join(err, f.Sync(), atomicfile.SyncDir(dir), atomicfile.SyncDir(filepath.Dir(dir)))
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// commit makes the batch durable. Every put must have returned.
func (p *pack) commit() error {
	if len(p.batch) == 0 {
		return nil
	}
	p.mu.Lock() // The flush may create the file.
	p.buffer = appendRecord(p.buffer, key{}, nil)
	err := p.flush()
	p.mu.Unlock()
	if err != nil {
		return err
	}
	if err := p.file.Sync(); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.Copy(p.index, p.batch)
	p.batch = map[key]extent{}
	p.buffer = nil
	p.synced = p.end
	return nil
}

// abandon drops the batch. Every put must have returned.
func (p *pack) abandon() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file != nil && len(p.index) == 0 {
		p.close()
		p.reset()
		if p.storeCtx.Err() == nil {
			_ = os.Remove(p.path) // If it stays, the next flush empties it.
		}
	} else if p.file != nil && p.end > p.synced {
		err := p.cut() // Cut now, to give space back if the disk is full.
		p.torn = err != nil
	}
	p.batch = map[key]extent{}
	p.buffer = nil
	p.end = p.synced
}

// dropIfRemoved empties the pack if another node has removed its file, and reports
// whether it did. No batch may be under way.
func (p *pack) dropIfRemoved() bool {
	if p.file == nil {
		return false
	}
	// Unlike a stat, an open is not answered from a network file system's cache.
	named, err := os.Open(p.path)
	if !errors.Is(err, fs.ErrNotExist) {
		named.Close()
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.file.Close()
	p.reset()
	return true
}

// replaceWith commits draft, and moves its file and objects to p. No batch of p's may be under way.
func (p *pack) replaceWith(draft *pack) error {
	if len(draft.batch) > 0 {
		// The draft is whole before it has the pack's name. An empty last batch saves each open from checking that.
		draft.buffer = appendRecord(draft.buffer, key{}, nil)
	}
	err := draft.commit()
	if err != nil {
		return err
	}
	switch {
	case p.storeCtx.Err() != nil:
		err = errClosed
	case draft.file == nil:
		err = removePack(p.path)
	default:
		err = os.Rename(draft.path, p.path)
	}
	if err != nil {
		clear(draft.index) // So that abandon removes it.
		return err
	}
	p.mu.Lock()
	old := p.file
	p.reset()
	p.file = draft.file
	p.index = draft.index
	p.synced = draft.synced
	p.end = draft.synced
	p.mu.Unlock()
	draft.reset()
	_ = old.Close() // A nil file's methods do nothing.
	return atomicfile.SyncDir(filepath.Dir(p.path))
}

// removePack removes a pack, if it is there, and what is left of a compaction of it.
func removePack(path string) error {
	_ = os.Remove(path + atomicfile.DraftSuffix)
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// close ignores errors, because everything that the pack holds is already synced.
func (p *pack) close() {
	if p != nil && p.file != nil {
		_ = p.file.Close()
	}
}
