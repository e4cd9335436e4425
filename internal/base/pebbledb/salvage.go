package pebbledb

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// salvage merges every version of every key that it can read into a new store. The
// files come in no order, so until finish each value has a header there:
//
//	sequence_number[8] kind[1] value
type salvage struct {
	*inspection
	out       *pebble.DB
	deletions []rangeDeletion
}

const versionHeaderBytes = 9

type rangeDeletion struct {
	start, end []byte
	seq        pebble.SeqNum
}

func quietOptions(fsys vfs.FS) *pebble.Options {
	return &pebble.Options{FS: fsys, Logger: zap.NewNop().Sugar(), FormatMajorVersion: pebble.FormatValueSeparation}
}

// salvageInto makes a store in to of all that can be read in from.
func salvageInto(ctx context.Context, from, to string) ([]Fault, error) {
	extents, hasWitness, err := readWitness(vfs.Default, from)
	if err != nil {
		return nil, err
	}
	s := &salvage{}
	if s.inspection, err = inspect(vfs.Default, from, extents, hasWitness); err != nil {
		return nil, err
	}
	tables, err := s.tables()
	if err != nil {
		return nil, err
	}
	o := quietOptions(vfs.Default)
	o.DisableWAL = true
	if s.out, err = pebble.Open(to, o); err != nil {
		return nil, err
	}
	err = errors.Join(s.merge(ctx, tables), s.out.Close())
	if err != nil || len(s.faults) > 0 {
		return s.faults, err
	}
	return replayFaults(from)
}

// replayFaults returns the faults that Pebble finds when it replays logs that match the witness.
func replayFaults(dir string) ([]Fault, error) {
	o := quietOptions(vfs.Default)
	o.ReadOnly = true
	db, err := openPebble(dir, o)
	if damage, ok := errors.AsType[*DamageError](err); ok {
		return []Fault{{Problem: damage.Error(), Writes: true}}, nil
	}
	if err != nil {
		return nil, err
	}
	return nil, db.Close()
}

func (s *salvage) merge(ctx context.Context, tables []table) error {
	for _, t := range tables {
		if err := s.mergeTable(ctx, t); err != nil {
			return err
		}
	}
	for _, batch := range s.batches {
		if err := s.mergeBatch(batch); err != nil {
			return err
		}
	}
	for _, d := range s.deletions {
		if err := s.applyDeletion(d); err != nil {
			return err
		}
	}
	return s.finish()
}

func (s *salvage) mergeBatch(batch []byte) error {
	header, _ := batchrepr.ReadHeader(batch) // It has passed its checksum.
	reader := batchrepr.Read(batch)
	for seq := header.SeqNum; ; {
		kind, key, value, ok, err := reader.Next()
		if !ok {
			return err
		}
		switch kind {
		case pebble.InternalKeyKindLogData:
			continue // It takes no sequence number.
		case pebble.InternalKeyKindRangeDelete:
			s.deletions = append(s.deletions, rangeDeletion{key, value, seq})
		default:
			if err := s.put(key, seq, kind, value); err != nil {
				return err
			}
		}
		seq++
	}
}

// put keeps a version of a key, unless a newer one is known.
func (s *salvage) put(key []byte, seq pebble.SeqNum, kind pebble.InternalKeyKind, value []byte) error {
	known, closer, err := s.out.Get(key)
	if err == nil {
		newer := seqOf(known) > seq
		if err := closer.Close(); err != nil || newer {
			return err
		}
	} else if !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	header := append(binary.BigEndian.AppendUint64(nil, uint64(seq)), byte(kind))
	return s.out.Set(key, slices.Concat(header, value), pebble.NoSync)
}

func seqOf(version []byte) pebble.SeqNum { return pebble.SeqNum(binary.BigEndian.Uint64(version)) }

func (s *salvage) applyDeletion(d rangeDeletion) error {
	return s.each(&pebble.IterOptions{LowerBound: d.start, UpperBound: d.end}, func(key, version []byte) error {
		if seqOf(version) >= d.seq {
			return nil
		}
		return s.out.Delete(key, pebble.NoSync)
	})
}

// finish takes the headers off, and drops the keys whose newest version is a deletion.
func (s *salvage) finish() error {
	err := s.each(nil, func(key, version []byte) error {
		kind := pebble.InternalKeyKind(version[versionHeaderBytes-1])
		if kind != pebble.InternalKeyKindSet && kind != pebble.InternalKeyKindSetWithDelete {
			return s.out.Delete(key, pebble.NoSync)
		}
		return s.out.Set(key, version[versionHeaderBytes:], pebble.NoSync)
	})
	if err != nil {
		return err
	}
	return s.out.Flush()
}

// each visits the keys within bounds. It does not see what visit writes.
func (s *salvage) each(bounds *pebble.IterOptions, visit func(key, version []byte) error) error {
	it, err := s.out.NewIter(bounds)
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		err = visit(it.Key(), it.Value())
	}
	return errors.Join(err, it.Close())
}
