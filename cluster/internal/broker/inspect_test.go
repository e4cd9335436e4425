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

func matches(dir, pattern string) []string {
	files, _ := filepath.Glob(filepath.Join(dir, pattern))
	return files
}

func only(t *testing.T, dir, pattern string) string {
	t.Helper()
	files := matches(dir, pattern)
	if len(files) != 1 {
		t.Fatalf("%s matches %v", pattern, files)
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

func tear(data []byte) []byte {
	return append(le.AppendUint32(data, 100), "the start of a record of 100 bytes"...)
}
func firstRecord(data []byte) []byte { return data[:le.Uint32(data)&^hasHeaderBit] }
func remove([]byte) []byte           { return nil }

func inspectDir(t *testing.T, dir string) findings {
	var r receipt
	must(t, readJSON(filepath.Join(dir, receiptFile), &r))
	found, err := inspect(dir, r)
	must(t, err)
	return found
}

const (
	messages      = streamsDir + "/troupe-log/msgs/1.blk"
	entries       = groupsDir + "/S-*/msgs/*.blk"
	logSnapshots  = groupsDir + "/S-*/snapshots/*"
	metaSnapshots = groupsDir + "/_meta_/snapshots/*"
)

// images returns a voter's files after a crash and after an orderly stop. At the
// crash a snapshot covers the first half of the messages.
func images(t *testing.T) (crashed, stopped string) {
	// A voter that falls behind takes snapshots of its own, and spoils the attempt.
	eventually(t, "the files are as planned", func() bool {
		nodes := startVoters(t)
		n, l := nodes[0], nodes[0].open("log")
		_, half := fill(t, l, "first", 20)
		n.awaitMessages(l, half)
		_ = n.voter.server.JetStreamSnapshotStream(server.DEFAULT_GLOBAL_ACCOUNT, l.stream)
		_, err := l.Barrier(patient(t))
		must(t, err)
		_, last := fill(t, l, "second", 20)
		n.awaitMessages(l, last)
		crashed, stopped = n.image(), n.o.Dir
		for _, n := range nodes {
			n.halt()
		}
		for _, files := range [][]string{matches(crashed, entries), matches(crashed, logSnapshots), matches(stopped, metaSnapshots)} {
			if len(files) != 1 {
				return false
			}
		}
		group := filepath.Base(only(t, crashed, groupsDir+"/S-*"))
		floor, _ := (&inspection{files: os.DirFS(crashed)}).checkGroup(group)
		return floor == half
	})
	return crashed, stopped
}

func TestInspectionTellsDamageFromTornWrites(t *testing.T) {
	t.Parallel()
	crashed, stopped := images(t)
	const nothing, theLog, theReplica = 0, 2, 1 // Parts to set aside.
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
		{"a bit in a snapshot", crashed, logSnapshots, flip(0.5), theLog},
		{"a bit in the last message", stopped, messages, flip(1), theLog},
		{"messages are cut off neatly", stopped, messages, firstRecord, theLog},
		{"the messages are gone", stopped, messages, remove, theLog},

		{"a bit in the metadata", stopped, metaSnapshots, flip(0.5), theReplica},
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
