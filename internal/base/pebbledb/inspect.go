package pebbledb

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Fault is damage to one of a store's files.
type Fault struct {
	// Problem names the file.
	Problem string
	// Writes means that recent writes to any key may be lost.
	Writes bool
	// Keys is set if data of those keys may be lost.
	Keys *KeyRange
}

// KeyRange includes both of its ends. Nil leaves an end open.
type KeyRange struct{ First, Last []byte }

// inspection compares a store's manifest and logs with its witness.
type inspection struct {
	fs  vfs.FS
	dir string
	// witnessed is nil for a store with no witness.
	witnessed map[fileID]extent

	files map[fileID]bool
	// isNew means that the store has never been open, and may not exist yet.
	isNew       bool
	badManifest bool
	// batches are the writes that can be read from the logs, and are not in the tables.
	batches [][]byte
	faults  []Fault
}

func inspect(fsys vfs.FS, dir string, extents []extent, hasWitness bool) (*inspection, error) {
	in := &inspection{fs: fsys, dir: dir, files: map[fileID]bool{}}
	names, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		in.allLost("the folder " + dir + " is missing")
		return in, nil
	}
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		in.files[identify(name)] = true
	}
	in.isNew = slices.Contains(names, newFile)
	// This comes before the witness is read in, so that only the files on disk count.
	if !in.isNew && len(in.numbers(logFile))+len(in.numbers(tableFile)) == 0 {
		in.allLost("the folder " + dir + " has lost its logs and tables")
		return in, nil
	}
	if hasWitness {
		in.witnessed = map[fileID]extent{}
	}
	for _, e := range extents {
		in.witnessed[e.file] = e
	}
	firstLog, err := in.checkManifest()
	if err != nil {
		return nil, err
	}
	for _, number := range in.numbers(logFile) {
		// The files of logs that are in the tables get reused or removed.
		id := fileID{logFile, number}
		flushed := number < firstLog
		maybeFlushed := in.badManifest && !in.files[id]
		if flushed || maybeFlushed {
			continue
		}
		if err := in.checkLog(id); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func (in *inspection) allLost(problem string) {
	in.badManifest = true
	in.faults = []Fault{{Problem: problem, Keys: &KeyRange{}, Writes: true}}
}

// numbers lists, in order, the files of a kind that exist or that the witness has seen.
func (in *inspection) numbers(kind fileKind) []uint64 {
	var numbers []uint64
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(in.files)), maps.Keys(in.witnessed)) {
		if id.kind == kind {
			numbers = append(numbers, id.number)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func (in *inspection) checkManifest() (firstLog uint64, err error) {
	store, err := pebble.Peek(in.dir, in.fs)
	if isSystemError(err) {
		return 0, err
	}
	if err != nil || !store.Exists {
		if len(in.numbers(logFile))+len(in.numbers(tableFile)) > 0 {
			in.manifestFault("the marker that names the manifest is missing or garbled")
		}
		return 0, nil
	}
	id := identify(in.fs.PathBase(store.ManifestFilename))
	data, problem, err := in.read(id)
	if err != nil {
		return 0, err
	}
	firstLog, whole := parseManifest(data)
	if problem == "" && !whole && in.witnessed == nil {
		problem = fmt.Sprint(id, " cannot be read to its end")
	}
	if problem != "" {
		in.manifestFault(problem)
	}
	return firstLog, nil
}

func (in *inspection) manifestFault(problem string) {
	in.badManifest = true
	in.faults = append(in.faults, Fault{Problem: problem})
}

// read returns a file's content, and how that differs from what the witness has seen.
func (in *inspection) read(id fileID) (data []byte, problem string, err error) {
	data, err = readFile(in.fs, in.fs.PathJoin(in.dir, id.String()))
	seen := in.witnessed[id]
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Sprint(id, " is missing"), nil
	case err != nil:
		return nil, "", err
	case int64(len(data)) < seen.length:
		return data, fmt.Sprint(id, " is cut short"), nil
	case crc32.Checksum(data[:seen.length], castagnoli) != seen.crc:
		return data, fmt.Sprint(id, " has changed since it was written"), nil
	}
	return data, "", nil
}

func (in *inspection) checkLog(id fileID) error {
	data, problem, err := in.read(id)
	if err != nil {
		return err
	}
	log := parseLog(data, id.number)
	synced := max(in.witnessed[id].length, log.synced)
	if in.witnessed == nil {
		synced = log.end
	}
	var lost int64
	tornAt := log.end
	for _, hole := range log.holes {
		if hole.from >= synced {
			tornAt = hole.from // A power cut can keep a later write and lose an earlier one.
			break
		}
		lost += hole.to - hole.from
	}
	if synced > log.end+longHeaderBytes+logTrailerBytes { // More than padding and the trailer.
		lost += synced - log.end
	}
	for _, r := range log.records {
		if r.offset < tornAt {
			in.batches = append(in.batches, r.batch)
		}
	}
	switch {
	case lost > 0 && problem != "":
		problem = fmt.Sprintf("%s: %d bytes of writes cannot be read", problem, lost)
	case lost > 0:
		problem = fmt.Sprintf("%s has %d bytes of writes that cannot be read", id, lost)
	case log.garbledEnd && in.witnessed == nil:
		problem = fmt.Sprint(id, " ends in a write that cannot be read")
	}
	if problem != "" {
		in.faults = append(in.faults, Fault{Problem: problem, Writes: true})
	}
	return nil
}
