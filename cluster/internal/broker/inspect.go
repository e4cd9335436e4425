package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"github.com/nats-io/nats-server/v2/server"
)

// findings are what an inspection has learnt of a replica's Raft groups.
type findings struct {
	// groups names the sound ones.
	groups []string
	// damaged maps each of the others to its stream, or to "" if it has none.
	damaged map[string]string
	faults  []error
}

// An inspection reads a replica. Paths are relative to its directory.
type inspection struct {
	files fs.FS
	// err is the first failure to read, which says nothing about damage.
	err error
}

// inspect checks the log and the snapshots of every Raft group. committed gives,
// by group, an entry that it is known to have held.
//
// This has to happen before the server starts, which would cut a log off at the
// damage and then vote as though it had never held the rest. The streams' messages
// are checked afterwards, through the server: see [repairer].
func inspect(dir string, committed map[string]uint64) (findings, error) {
	in := &inspection{files: os.DirFS(dir)}
	found := findings{damaged: map[string]string{}}
	for _, group := range in.list(groupsDir, slices.Collect(maps.Keys(committed))...) {
		fault := in.checkGroup(group, committed[group])
		if fault == nil {
			found.groups = append(found.groups, group)
			continue
		}
		var meta struct{ Metadata struct{ Stream string } }
		// Without a stream's name, the damage counts against the whole replica.
		_ = readJSON(path.Join(dir, groupsDir, group, server.JetStreamMetaFile), &meta)
		found.damaged[group] = meta.Metadata.Stream
		found.faults = append(found.faults, fault)
	}
	return found, in.err
}

// checkGroup checks that a group's log runs from its latest snapshot to committed.
func (in *inspection) checkGroup(group string, committed uint64) error {
	dir := path.Join(groupsDir, group)
	var index uint64
	for _, name := range in.list(dir + "/snapshots") {
		if !snapshotName.MatchString(name) {
			continue
		}
		covered, ok := parseSnapshot(group, in.read(dir+"/snapshots/"+name))
		if !ok {
			return fmt.Errorf("%s/snapshots/%s fails its checksum", dir, name)
		}
		index = max(index, covered)
	}
	var gap error
	fault := in.checkBlocks(group, func(r record) {
		switch {
		case r.removed || r.seq <= index:
		case r.seq == index+1:
			index++
		case gap == nil:
			gap = fmt.Errorf("%s lacks entries %d to %d", dir, index+1, r.seq-1)
		}
	})
	switch {
	case fault != nil:
		return fault
	case gap != nil:
		return gap
	case index < committed:
		return fmt.Errorf("%s ends at entry %d, but once held %d", dir, index, committed)
	}
	return nil
}

// checkBlocks visits a group's records in order, up to the first flaw that no torn
// write explains. A tear that matters shows as a gap or an early end.
func (in *inspection) checkBlocks(group string, visit func(record)) error {
	dir := path.Join(groupsDir, group, "msgs")
	blocks := map[int]string{}
	for _, name := range in.list(dir) {
		if index, ok := blockIndex(name); ok {
			blocks[index] = path.Join(dir, name)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(blocks)) {
		file := blocks[index]
		if sound, resumes := newBlock(group, index).scan(in.read(file), visit); resumes {
			return fmt.Errorf("%s has a bad record at byte %d", file, sound)
		}
	}
	return nil
}

// list returns the names in dir together with those expected there, sorted.
func (in *inspection) list(dir string, expected ...string) []string {
	entries, err := fs.ReadDir(in.files, dir)
	in.note(err)
	for _, e := range entries {
		expected = append(expected, e.Name())
	}
	slices.Sort(expected)
	// The server's own leftovers begin with a dot.
	return slices.DeleteFunc(slices.Compact(expected), func(name string) bool { return name == "" || name[0] == '.' })
}

// read takes a missing file for an empty one.
func (in *inspection) read(file string) []byte {
	data, err := fs.ReadFile(in.files, file)
	in.note(err)
	return data
}

func (in *inspection) note(err error) {
	if in.err == nil && !errors.Is(err, fs.ErrNotExist) {
		in.err = err
	}
}
