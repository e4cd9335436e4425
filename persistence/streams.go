package persistence

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
)

// Streams visits the name of every stream, and then of every tombstone, until
// visit returns false. Where the disk is damaged it goes on with the streams that
// the lists know of, and returns [ErrCorrupt] at the end.
func (j *Journal) Streams(visit func(stream string, erased bool) bool) error {
	if err := j.enter(); err != nil {
		return err
	}
	defer j.users.Done()
	more, mirrored := true, false
	// A mirror may hold nothing of a stream but its mark.
	err := j.eachName(markPrefix, func(name string) bool {
		mirrored = true
		if _, erased, _ := j.get(tombstoneKey(name)); !erased { // The tombstones' walk meets the error.
			more = visit(name, false)
		}
		return more
	})
	if !mirrored {
		err = j.eachName(streamsPrefix, func(name string) bool {
			more = visit(name, false)
			return more
		})
	}
	if !more {
		return err
	}
	return cmp.Or(j.eachName(tombstonePrefix, func(name string) bool { return visit(name, true) }), err)
}

// eachName visits the streams that have keys of one kind.
func (j *Journal) eachName(kind byte, visit func(stream string) bool) error {
	it, err := j.scan([]byte{kind})
	if err != nil {
		return err
	}
	defer it.Close()
	var damage error
	var listed []string
	for name, from := "", []byte{kind}; ; from = append(append([]byte{kind}, name...), 1) {
		if it.SeekGE(from) {
			found, _, _ := bytes.Cut(it.Key()[1:], []byte{0})
			name = string(found)
		} else {
			err := named(it.Error())
			if kind != streamsPrefix || !errors.Is(err, ErrCorrupt) {
				return cmp.Or(err, damage)
			}
			if damage == nil {
				damage, listed = err, j.listedStreams()
			}
			next, _ := slices.BinarySearch(listed, name+"\x01")
			if next == len(listed) {
				return damage
			}
			name = listed[next]
		}
		if !visit(name) {
			return damage
		}
	}
}

// listedStreams returns the streams in those lists that can be read, sorted.
func (j *Journal) listedStreams() []string {
	streams := map[string]bool{}
	_ = j.each([]byte{orderPrefix}, func(key, _ []byte) error { // The caller has damage to report already.
		_, position, _ := bytes.Cut(key, []byte{0})
		streams[string(position[8:])] = true
		return nil
	})
	return slices.Sorted(maps.Keys(streams))
}
