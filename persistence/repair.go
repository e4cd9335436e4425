package persistence

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/base/pebbledb"
)

// Salvage is all that could be read of a data folder.
type Salvage struct {
	// Journal is a scratch copy. Its streams may have gaps or end early, and its
	// indexes may not match them.
	Journal *Journal
	// Problems name the damaged files.
	Problems []string
	// LostWrites means that any stream may lack recent writes, with no gap to show it.
	LostWrites bool

	lostKeys []pebbledb.KeyRange
}

// Harmed reports whether a stream had, or could have had, data in a damaged table.
func (s *Salvage) Harmed(stream string) bool {
	start := streamPrefix(stream)
	return slices.ContainsFunc(s.lostKeys, func(lost pebbledb.KeyRange) bool {
		endsBefore := lost.Last != nil && bytes.Compare(lost.Last, start) < 0
		return !endsBefore && bytes.Compare(lost.First, prefixEnd(start)) < 0
	})
}

// Streams returns, in order, every stream and tombstone that any readable key names.
func (s *Salvage) Streams() ([]string, error) {
	names := map[string]bool{}
	for _, name := range s.Journal.listedStreams() {
		names[name] = true
	}
	err := s.Journal.Streams(func(name string, _ bool) bool {
		names[name] = true
		return true
	})
	return slices.Sorted(maps.Keys(names)), err
}

// Repair replaces the journal in dir with a new one. Rebuild fills that, with [Journal.Mirror],
// from what can still be read. The original is moved, unchanged, to the folder kept inside dir.
// If rebuild reports no damage, the original stays in place and kept is "".
func Repair(
	ctx context.Context, dir string, rebuild func(from *Salvage, to *Journal) (damaged bool, err error),
) (kept string, err error) {
	folder := &Journal{dir: dir}
	version, err := folder.openFolder()
	if err != nil {
		return "", err
	}
	defer folder.lock.Close()

	replacement := func(work string, faults []pebbledb.Fault) (string, error) {
		if err := writeFormat(folder.fs, work, FormatVersion); err != nil {
			return "", err
		}
		from, err := openSalvage(work, faults)
		if err != nil {
			return "", err
		}
		to, err := Open(filepath.Join(work, "new"), Options{})
		if err != nil {
			return "", errors.Join(err, from.Journal.Close())
		}
		damaged, err := rebuild(from, to)
		err = errors.Join(err, from.Journal.Close(), to.Close())
		if err != nil || !damaged {
			return "", err
		}
		return filepath.Join(to.dir, journalFolder), folder.raiseFormat(version)
	}
	kept, err = pebbledb.Repair(ctx, filepath.Join(dir, journalFolder), replacement)
	if err != nil || kept == "" {
		return "", err
	}
	return kept, writeFormat(folder.fs, kept, version)
}

func openSalvage(dir string, faults []pebbledb.Fault) (s *Salvage, err error) {
	s = &Salvage{}
	for _, fault := range faults {
		s.Problems = append(s.Problems, fault.Problem)
		s.LostWrites = s.LostWrites || fault.Writes
		if fault.Keys != nil {
			s.lostKeys = append(s.lostKeys, *fault.Keys)
		}
	}
	s.Journal, err = Open(dir, Options{})
	return s, err
}
