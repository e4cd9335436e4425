package pebbledb

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The witness file is one sector, which a disk writes whole or not at all:
//
//	witness = crc[4] count[1] (kind[1] number[8] length[8] crc[4])* padding
const (
	witnessFile   = "WITNESS"
	witnessBytes  = 512
	witnessHeader = 5
	extentBytes   = 21
	maxExtents    = (witnessBytes - witnessHeader) / extentBytes

	// witnessSyncDelay is how far the witness may be behind after a power cut.
	witnessSyncDelay = time.Second
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// extent is the part of a file that is known to be synced.
type extent struct {
	file   fileID
	length int64
	crc    uint32
}

func encodeWitness(extents []extent) []byte {
	data := make([]byte, witnessHeader, witnessBytes)
	data[4] = byte(len(extents))
	for _, e := range extents {
		data = append(data, byte(e.file.kind))
		data = binary.BigEndian.AppendUint64(data, e.file.number)
		data = binary.BigEndian.AppendUint64(data, uint64(e.length))
		data = binary.BigEndian.AppendUint32(data, e.crc)
	}
	data = data[:witnessBytes]
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[4:], castagnoli))
	return data
}

// readWitness reports found only if the store has a witness that is whole.
func readWitness(fsys vfs.FS, dir string) (extents []extent, found bool, err error) {
	data, err := readFile(fsys, fsys.PathJoin(dir, witnessFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil || len(data) < witnessBytes {
		return nil, false, err
	}
	count := int(data[4])
	if count > maxExtents || binary.BigEndian.Uint32(data) != crc32.Checksum(data[4:witnessBytes], castagnoli) {
		return nil, false, nil
	}
	for field := range slices.Chunk(data[witnessHeader:][:count*extentBytes], extentBytes) {
		extents = append(extents, extent{
			file:   fileID{fileKind(field[0]), binary.BigEndian.Uint64(field[1:])},
			length: int64(binary.BigEndian.Uint64(field[9:])),
			crc:    binary.BigEndian.Uint32(field[17:]),
		})
	}
	return extents, true, nil
}

// witness keeps the witness file of an open store up to date.
type witness struct {
	file vfs.File
	// syncs counts the background syncs that are due or running.
	syncs sync.WaitGroup

	mu      sync.Mutex
	extents []extent // the most recently synced is last
	timer   *time.Timer
	err     error // ends all writes; set by a failed sync and by close
}

func openWitness(fsys vfs.FS, dir string, extents []extent) (*witness, error) {
	file, err := fsys.OpenReadWrite(fsys.PathJoin(dir, witnessFile), vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	_, err = file.WriteAt(encodeWitness(extents), 0)
	if err := errors.Join(err, file.Sync(), SyncFolder(fsys, dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &witness{file: file, extents: extents}, nil
}

// record notes that e is synced.
func (w *witness) record(e extent) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err != nil {
		return w.err
	}
	w.remove(e.file)
	if len(w.extents) == maxExtents {
		w.extents = slices.Delete(w.extents, 0, 1)
	}
	w.extents = append(w.extents, e)
	if w.timer == nil {
		w.syncs.Add(1)
		w.timer = time.AfterFunc(witnessSyncDelay, w.syncInBackground)
	}
	_, err := w.file.WriteAt(encodeWitness(w.extents), 0)
	return err
}

func (w *witness) syncInBackground() {
	defer w.syncs.Done()
	w.mu.Lock()
	w.timer = nil
	w.mu.Unlock()
	if err := w.file.SyncData(); err != nil {
		w.mu.Lock()
		w.err = err
		w.mu.Unlock()
	}
}

// forget drops the extent of a file that Pebble is removing or reusing. That need not
// reach the disk: the manifest no longer refers to the file, so it is never checked.
func (w *witness) forget(file fileID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remove(file)
}

func (w *witness) remove(file fileID) {
	w.extents = slices.DeleteFunc(w.extents, func(e extent) bool { return e.file == file })
}

func (w *witness) current() []extent {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.extents)
}

func (w *witness) close() error {
	w.mu.Lock()
	w.err = fs.ErrClosed
	if w.timer != nil {
		stopped := w.timer.Stop()
		if stopped {
			w.syncs.Done()
		}
	}
	w.mu.Unlock()
	w.syncs.Wait()
	return errors.Join(w.file.SyncData(), w.file.Close())
}
