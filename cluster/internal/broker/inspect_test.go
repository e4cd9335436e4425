package broker

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func only(t *testing.T, dir, pattern string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(files) != 1 {
		t.Fatalf("%s matches %v: %v", pattern, files, err)
	}
	return files[0]
}

// A harm changes a file's contents. Nil deletes the file.
type harm func([]byte) []byte

func edit(t *testing.T, file string, h harm) {
	t.Helper()
	data, err := os.ReadFile(file)
	must(t, err)
	if data = h(data); data == nil {
		must(t, os.Remove(file))
	} else {
		must(t, os.WriteFile(file, data, 0o600))
	}
}

func at(data []byte, fraction float64) int { return int(float64(len(data)-1) * fraction) }

func flip(fraction float64) harm {
	return func(data []byte) []byte {
		data[at(data, fraction)] ^= 1
		return data
	}
}

func cut(fraction float64) harm { return func(data []byte) []byte { return data[:at(data, fraction)] } }

func blank(fraction float64) harm {
	return func(data []byte) []byte {
		clear(data[at(data, fraction)/sectorSize*sectorSize:][:sectorSize])
		return data
	}
}

func tear(data []byte) []byte        { return append(data, data[:recordHead+5]...) }
func firstRecord(data []byte) []byte { return data[:le.Uint32(data)&^hasHeaderBit] }
func remove([]byte) []byte           { return nil }

func inspectDir(t *testing.T, dir string) findings {
	var r receipt
	must(t, readJSON(filepath.Join(dir, receiptFile), &r))
	found, err := inspect(dir, r)
	must(t, err)
	return found
}

// images returns a voter's files after a crash and after an orderly stop. At the
// crash a snapshot covers the first half of the messages.
func images(t *testing.T) (crashed, stopped string) {
	nodes := startVoters(t)
	n, l := nodes[0], nodes[0].open("log")
	_, last := fill(t, l, "first", 20)
	n.awaitMessages(l, last)
	eventually(t, "a snapshot is made", func() bool {
		return n.voter.server.JetStreamSnapshotStream(server.DEFAULT_GLOBAL_ACCOUNT, l.stream) == nil
	})
	_, err := l.Barrier(patient(t))
	must(t, err)
	_, last = fill(t, l, "second", 20)
	n.awaitMessages(l, last)
	eventually(t, "the receipt covers the log", func() bool {
		var r receipt
		must(t, readJSON(filepath.Join(n.o.Dir, receiptFile), &r))
		for name, g := range n.voter.groups() {
			if r.Committed[name] != g.PIndex {
				return false
			}
		}
		crashed = t.TempDir()
		return os.CopyFS(crashed, os.DirFS(n.o.Dir)) == nil
	})
	n.halt()
	return crashed, n.o.Dir
}

func TestInspectionTellsDamageFromTornWrites(t *testing.T) {
	t.Parallel()
	crashed, stopped := images(t)
	const (
		messages = streamsDir + "/troupe-log/msgs/1.blk"
		entries  = groupsDir + "/S-*/msgs/*.blk"

		nothing, theLog, everything = 0, 2, 1 // Parts to set aside.
	)
	for _, c := range []struct {
		name, image, file string
		harm              harm
		want              int
	}{
		{"untouched after a crash", crashed, messages, slices.Clone[[]byte], nothing},
		{"untouched after a stop", stopped, messages, slices.Clone[[]byte], nothing},
		{"a torn message", crashed, messages, tear, nothing},
		{"a torn entry", crashed, entries, tear, nothing},
		{"unsynced messages are cut off", crashed, messages, cut(0.8), nothing},
		{"an unsynced sector is blank", crashed, messages, blank(0.8), nothing},

		{"synced messages are cut off", crashed, messages, cut(0.2), theLog},
		{"a synced sector is blank", crashed, messages, blank(0.2), theLog},
		{"a bit in a synced message", crashed, messages, flip(0.2), theLog},
		{"a bit in an unsynced message", crashed, messages, flip(0.8), theLog},
		{"a bit in an entry", crashed, entries, flip(0.8), theLog},
		{"a bit in the last entry", crashed, entries, flip(1), theLog},
		{"entries are cut off", crashed, entries, cut(0.8), theLog},
		{"entries are cut off neatly", crashed, entries, firstRecord, theLog},
		{"the entries are gone", crashed, entries, remove, theLog},
		{"a bit in a snapshot", crashed, groupsDir + "/S-*/snapshots/*", flip(0.5), theLog},
		{"a bit in the last message", stopped, messages, flip(1), theLog},
		{"messages are cut off neatly", stopped, messages, firstRecord, theLog},
		{"the messages are gone", stopped, messages, remove, theLog},

		{"a bit in the metadata", stopped, groupsDir + "/_meta_/snapshots/*", flip(0.5), everything},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(c.image)))
			edit(t, only(t, dir, c.file), c.harm)
			if found := inspectDir(t, dir); len(found.parts) != c.want || (len(found.faults) > 0) != (c.want > 0) {
				t.Errorf("would set aside %q for %v, want %d parts", found.parts, found.faults, c.want)
			}
		})
	}

	t.Run("every bit of a record counts", func(t *testing.T) {
		for _, pattern := range []string{messages, entries} {
			file := only(t, crashed, pattern)
			data, err := os.ReadFile(file)
			must(t, err)
			index, _ := blockIndex(file)
			b := newBlock(filepath.Base(filepath.Dir(filepath.Dir(file))), index, strings.HasPrefix(pattern, groupsDir))
			for len(data) > 0 {
				r, ok := b.parse(data)
				if !ok {
					t.Fatalf("%s has an unreadable record", file)
				}
				for bit := range r.size * 8 {
					flipped := bytes.Clone(data[:r.size])
					flipped[bit/8] ^= 1 << (bit % 8)
					if _, ok := b.parse(flipped); ok {
						t.Fatalf("bit %d of record %d in %s goes unnoticed", bit, r.seq, file)
					}
				}
				data = data[r.size:]
			}
		}
	})
}
