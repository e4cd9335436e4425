//go:build slow

package broker

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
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
	data = h(data)
	if data == nil {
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

func tear(data []byte) []byte {
	return append(le.AppendUint32(data, 100), "the start of a record of 100 bytes"...)
}

// records cuts a block between two records. The top bit of a record's length is a flag.
func records(count int) harm {
	return func(data []byte) []byte {
		end := 0
		for range count {
			end += int(le.Uint32(data[end:]) &^ (1 << 31))
		}
		return data[:end]
	}
}

func remove([]byte) []byte { return nil }

func inspectDir(t *testing.T, dir string) findings {
	var r receipt
	must(t, readJSON(filepath.Join(dir, receiptFile), &r))
	found, err := inspect(dir, r.Committed)
	must(t, err)
	return found
}

const (
	entries       = groupsDir + "/S-*/msgs/*.blk"
	logSnapshots  = groupsDir + "/S-*/snapshots/*"
	metaSnapshots = groupsDir + "/_meta_/snapshots/*"
)

// images returns a voter's files after a crash and after an orderly stop.
func images(t *testing.T) (crashed, stopped string) {
	// A voter that falls behind takes snapshots of its own, and spoils the attempt.
	eventually(t, "the files are as planned", func() bool {
		nodes := startVoters(t)
		n, l := nodes[0], nodes[0].open("log")
		_, half := fill(t, l, "first", 20)
		n.awaitMessages(l, half)
		_ = n.voter.server().JetStreamSnapshotStream(server.DEFAULT_GLOBAL_ACCOUNT, l.stream)
		_, err := l.Barrier(testContext(t))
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
		return true
	})
	return crashed, stopped
}

func TestInspectionTellsDamageFromTornWrites(t *testing.T) {
	t.Parallel()
	crashed, stopped := images(t)
	const nothing, theLog, theReplica = "[]", `["troupe-log"]`, `[""]` // The streams that are damaged.
	for _, c := range []struct {
		name, image, file string
		harm              harm
		want              string
	}{
		{"untouched after a crash", crashed, entries, slices.Clone[[]byte], nothing},
		{"untouched after a stop", stopped, metaSnapshots, slices.Clone[[]byte], nothing},
		{"a torn entry", crashed, entries, tear, nothing},

		{"a bit in an entry", crashed, entries, flip(0.8), theLog},
		{"a bit in the last entry", crashed, entries, flip(1), theLog},
		{"entries are cut off", crashed, entries, cut(0.8), theLog},
		{"entries are cut off neatly", crashed, entries, records(1), theLog},
		{"the entries are gone", crashed, entries, remove, theLog},
		{"a bit in a snapshot", crashed, logSnapshots, flip(0.5), theLog},

		{"a bit in the metadata", stopped, metaSnapshots, flip(0.5), theReplica},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, os.CopyFS(dir, os.DirFS(c.image)))
			edit(t, only(t, dir, c.file), c.harm)
			found := inspectDir(t, dir)
			if got := fmt.Sprintf("%q", slices.Collect(maps.Values(found.damaged))); got != c.want {
				t.Errorf("would set aside %s for %v, want %s", got, found.faults, c.want)
			}
		})
	}

	t.Run("every bit of a record counts", func(t *testing.T) {
		file := only(t, crashed, entries)
		data, err := os.ReadFile(file)
		must(t, err)
		index, _ := blockIndex(file)
		b := newBlock(filepath.Base(filepath.Dir(filepath.Dir(file))), index)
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
	})
}
