package persistence

import (
	"bytes"
	"errors"
	"maps"
	"slices"
)

// Streams visits the name of every stream, and then of every tombstone, until
// visit returns false. Where the disk is damaged it goes on with the streams that
// the lists know of, and returns [ErrCorrupt] at the end.
func (j *Journal) Streams(visit func(stream string, erased bool) bool) error {
	if err := j.beginCall(); err != nil {
		return err
	}
	defer j.endCall()
	more := true
	err := j.eachLiveStream(func(name string) bool {
		more = visit(name, false)
		return more
	})
	if !more {
		return err
	}
	tombstonesErr := j.eachName(tombstonePrefix, func(name string) bool { return visit(name, true) })
	if tombstonesErr != nil {
		return tombstonesErr
	}
	return err
}

// eachLiveStream visits the streams that are not erased. In a mirror it goes by the marks,
// since a mirror may hold nothing of a stream but its mark.
func (j *Journal) eachLiveStream(visit func(stream string) bool) error {
	isMirror := false
	err := j.eachName(markPrefix, func(name string) bool {
		isMirror = true
		_, erased, _ := j.get(tombstoneKey(name)) // The walk over the tombstones reports an error.
		if erased {
			return true
		}
		return visit(name)
	})
	if isMirror {
		return err
	}
	return j.eachName(streamsPrefix, visit)
}

// eachName visits the streams that have keys which begin with prefix. Where the streams' own keys
// are damaged, it skips to the next stream that a list names, and returns the damage at the end.
func (j *Journal) eachName(prefix byte, visit func(stream string) bool) error {
	it, err := j.scan([]byte{prefix})
	if err != nil {
		return err
	}
	defer it.Close()

	var damage error
	var listed []string // read at the first damage
	name := ""
	from := []byte{prefix}
	for {
		found := it.SeekGE(from)
		err := wrapDamage(it.Error())
		switch {
		case found:
			key, _, _ := bytes.Cut(it.Key()[1:], []byte{0})
			name = string(key)
		case err == nil:
			return damage
		case prefix != streamsPrefix || !errors.Is(err, ErrCorrupt):
			return err
		default:
			if damage == nil {
				damage = err
				listed = j.listedStreams()
			}
			next, _ := slices.BinarySearch(listed, name+afterName)
			if next == len(listed) {
				return damage
			}
			name = listed[next]
		}
		if !visit(name) {
			return damage
		}
		from = append([]byte{prefix}, name+afterName...)
	}
}

// afterName, added to a stream's name, sorts after all of that stream's keys, which go on
// with a NUL, and before those of any later stream.
const afterName = "\x01"

// listedStreams returns the streams in those lists that can be read, sorted.
func (j *Journal) listedStreams() []string {
	streams := map[string]bool{}
	// The error is dropped because the caller has damage to report already.
	_ = j.each([]byte{orderPrefix}, func(key, _ []byte) error {
		_, position, _ := bytes.Cut(key, []byte{0})
		streams[string(position[8:])] = true
		return nil
	})
	return slices.Sorted(maps.Keys(streams))
}
