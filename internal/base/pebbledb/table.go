package pebbledb

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

type table struct {
	id fileID
	// keys is open at both ends if the manifest cannot tell.
	keys KeyRange
}

// tables returns those that the manifest lists or, if it is damaged, all in the folder.
func (s *salvage) tables() (tables []table, err error) {
	if !s.badManifest {
		tables, err = s.listedTables()
		damage, damaged := errors.AsType[*DamageError](err)
		if !damaged {
			return tables, err
		}
		s.faults = append(s.faults, damage.Faults...)
	}
	for _, number := range s.numbers(tableFile) {
		tables = append(tables, table{id: fileID{tableFile, number}})
	}
	return tables, nil
}

func (s *salvage) listedTables() (tables []table, err error) {
	o := quietOptions(withoutLogs{s.fs})
	o.ReadOnly = true
	o.DisableConsistencyCheck = true
	db, err := openPebble(s.dir, o)
	if err != nil {
		return nil, err
	}
	// Unlike SSTables, this works when a table is missing.
	for _, level := range db.DebugCurrentVersion().Levels {
		for t := range level.All() {
			keys := KeyRange{bytes.Clone(t.Smallest().UserKey), bytes.Clone(t.Largest().UserKey)}
			tables = append(tables, table{fileID{tableFile, uint64(t.TableBacking.DiskFileNum)}, keys})
		}
	}
	return tables, db.Close()
}

// withoutLogs keeps Pebble from replaying logs, which may be damaged.
type withoutLogs struct{ vfs.FS }

func (w withoutLogs) List(dir string) ([]string, error) {
	names, err := w.FS.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return identify(name).kind == logFile }), err
}

func (s *salvage) mergeTable(ctx context.Context, t table) error {
	file, err := s.fs.Open(s.fs.PathJoin(s.dir, t.id.String()))
	if errors.Is(err, fs.ErrNotExist) {
		s.tableFault(t.id, "is missing", t.keys)
		return nil
	}
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	reader, err := sstable.NewReader(ctx, readable, sstable.ReaderOptions{})
	if err != nil {
		s.tableFault(t.id, "cannot be read", t.keys)
		return readable.Close()
	}
	defer reader.Close()
	if err := s.readDeletions(ctx, reader); err != nil {
		s.tableFault(t.id, "has deletions that cannot be read", t.keys)
	}
	// What lies between the first damaged block and the last is given up.
	before, whole, err := s.mergeKeys(ctx, reader, false)
	if err != nil || whole {
		return err
	}
	after, _, err := s.mergeKeys(ctx, reader, true)
	lost := t.keys
	if before != nil {
		lost.First = before
	}
	if after != nil {
		lost.Last = after
	}
	s.tableFault(t.id, "has a part that cannot be read", lost)
	return err
}

func (s *salvage) tableFault(id fileID, problem string, keys KeyRange) {
	s.faults = append(s.faults, Fault{Problem: fmt.Sprint(id, " ", problem), Keys: &keys})
}

func (s *salvage) readDeletions(ctx context.Context, reader *sstable.Reader) error {
	it, err := reader.NewRawRangeDelIter(ctx, sstable.NoFragmentTransforms, sstable.NoReadEnv)
	if err != nil || it == nil {
		return err
	}
	defer it.Close()
	d, err := it.First()
	for ; d != nil; d, err = it.Next() {
		s.deletions = append(s.deletions, rangeDeletion{bytes.Clone(d.Start), bytes.Clone(d.End), d.LargestSeqNum()})
	}
	return err
}

// mergeKeys reads a table from one end until it meets damage. It returns the last
// key that it has read, and whether that was the last of all.
func (s *salvage) mergeKeys(ctx context.Context, reader *sstable.Reader, backward bool) (last []byte, whole bool, err error) {
	it, damage := reader.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if damage != nil {
		return nil, false, ctx.Err()
	}
	defer it.Close()
	start, step := it.First, it.Next
	if backward {
		start, step = it.Last, it.Prev
	}
	for kv := start(); kv != nil && ctx.Err() == nil; kv = step() {
		value, _, damage := kv.Value(nil)
		if damage != nil {
			return last, false, ctx.Err()
		}
		if err := s.put(kv.K.UserKey, kv.SeqNum(), kv.Kind(), value); err != nil {
			return nil, false, err
		}
		last = append(last[:0], kv.K.UserKey...)
	}
	return last, it.Error() == nil, ctx.Err()
}
