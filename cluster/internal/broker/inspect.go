package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// findings are the damage in a replica.
type findings struct {
	faults []error
	// parts are the directories to set aside.
	parts []string
	// reached is the last message of each stream among them.
	reached map[string]uint64
}

// An inspection reads a replica. Paths are relative to its directory.
type inspection struct {
	files   fs.FS
	receipt receipt
	// err is the first failure to read, which says nothing about damage.
	err error
}

// inspect checks every block and snapshot of a replica. A stream and its Raft
// group stand or fall together. Damage that belongs to no one stream condemns all.
func inspect(dir string, r receipt) (findings, error) {
	in := &inspection{files: os.DirFS(dir), receipt: r}
	found := findings{reached: map[string]uint64{}}
	whole := false
	groupOf, floors, condemned := map[string]string{}, map[string]uint64{}, map[string]bool{}
	for _, group := range in.list(groupsDir, slices.Collect(maps.Keys(r.Committed))...) {
		var meta struct{ Metadata struct{ Stream string } }
		_ = readJSON(path.Join(dir, groupsDir, group, server.JetStreamMetaFile), &meta)
		stream := meta.Metadata.Stream
		floor, fault := in.checkGroup(group)
		groupOf[stream], floors[stream] = group, floor
		if fault != nil {
			found.faults = append(found.faults, fault)
			condemned[stream], whole = true, whole || stream == ""
		}
	}
	for _, stream := range in.list(streamsDir, slices.Collect(maps.Keys(groupOf))...) {
		reached, fault := in.checkStream(stream, floors[stream])
		if fault != nil {
			found.faults = append(found.faults, fault)
			condemned[stream], whole = true, whole || groupOf[stream] == ""
		}
		found.reached[stream] = reached
		if condemned[stream] {
			found.parts = append(found.parts, path.Join(groupsDir, groupOf[stream]), path.Join(streamsDir, stream))
		}
	}
	if whole {
		found.parts = []string{serverDir}
	} else {
		maps.DeleteFunc(found.reached, func(stream string, _ uint64) bool { return !condemned[stream] })
	}
	return found, in.err
}

// checkGroup checks a Raft group's snapshot and log. It returns the last message
// that the snapshot covers; the log can replay those that follow.
func (in *inspection) checkGroup(group string) (floor uint64, fault error) {
	dir := path.Join(groupsDir, group)
	var index uint64
	for _, name := range in.list(dir + "/snapshots") {
		if !snapshotName.MatchString(name) {
			continue
		}
		s, ok := parseSnapshot(group, in.read(dir+"/snapshots/"+name))
		if !ok {
			return 0, fmt.Errorf("%s/snapshots/%s fails its checksum", dir, name)
		}
		if s.index > index {
			index, floor = s.index, s.lastMessage
		}
	}
	var gap error
	// A tear that matters shows as a gap or an early end.
	fault = in.checkBlocks(dir, func(string) {}, func(r record) {
		switch {
		case r.removed || r.seq <= index:
		case r.seq == index+1:
			index++
		case gap == nil:
			gap = fmt.Errorf("%s lacks entries %d to %d", dir, index+1, r.seq-1)
		}
	})
	if committed := in.receipt.Committed[group]; fault == nil && gap == nil && index < committed {
		fault = fmt.Errorf("%s ends at entry %d, but once held %d", dir, index, committed)
	}
	return floor, cmp.Or(fault, gap)
}

// checkStream checks a stream's messages, and returns the last. The server syncs
// them only up to floor, so beyond it any block may be torn. A stream that ends
// neatly short of floor was catching up, which the server resumes by itself.
func (in *inspection) checkStream(stream string, floor uint64) (reached uint64, fault error) {
	var early error
	fault = in.checkBlocks(path.Join(streamsDir, stream), func(file string) {
		if reached < floor && early == nil {
			early = fmt.Errorf("%s breaks off after message %d, but %d were synced", file, reached, floor)
		}
	}, func(r record) { reached = max(reached, r.seq) })
	return reached, cmp.Or(fault, early)
}

// checkBlocks visits all sound records of a store in order, and calls torn where a
// block ends in what could be a torn write. It returns the first other flaw.
func (in *inspection) checkBlocks(dir string, torn func(file string), visit func(record)) (fault error) {
	blocks := map[int]string{}
	var sealed []string
	for file := range in.receipt.Sizes {
		if path.Dir(file) == dir+"/msgs" {
			sealed = append(sealed, path.Base(file))
		}
	}
	for _, name := range in.list(dir+"/msgs", sealed...) {
		if index, ok := blockIndex(name); ok {
			blocks[index] = dir + "/msgs/" + name
		}
	}
	for i, index := range slices.Sorted(maps.Keys(blocks)) {
		file := blocks[index]
		data := in.read(file)
		sound, resumes := newBlock(path.Base(dir), index, strings.HasPrefix(dir, groupsDir)).scan(data, visit)
		switch {
		case fault != nil:
		case sound < in.receipt.Sizes[file]:
			fault = fmt.Errorf("%s is sound for %d bytes, but had %d when the node stopped", file, sound, in.receipt.Sizes[file])
		case resumes:
			fault = fmt.Errorf("%s has a bad record at byte %d", file, sound)
		case sound < len(data) || sound == 0 && i < len(blocks)-1:
			torn(file)
		}
	}
	return fault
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
