package persistence

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func noise(size int) string {
	b := make([]byte, size)
	rand.Read(b)
	return string(b)
}

func listed(c *Commit, data string) *Commit {
	c.Listing, c.Recovery = &Listing{Scopes: []string{""}, Data: []byte(data)}, []byte(data)
	return c
}

func streamsOf(j *Journal) (string, error) {
	var seen []string
	err := j.Streams(func(stream string, erased bool) bool {
		seen = append(seen, fmt.Sprint(stream, "=", !erased))
		return true
	})
	return strings.Join(seen, " "), err
}

func TestAnExportIsOfOneMoment(t *testing.T) {
	j := open(t, vfs.NewMem())
	_, err := j.PutBlob("s", 1, []byte("blob"))
	must(t, err)
	first := listed(commit("s", 1, 0, "a"), "old")
	first.Names = []Name{{"name", 0}}
	must(t, j.Append(first))
	var last string
	must(t, j.Export("s", func(u *Update) error {
		if u.Chunk != nil {
			must(t, j.Append(listed(commit("s", 1, 1, "b"), "new")))
			return j.Erase("s", 1)
		}
		last = fmt.Sprintf("%s %v %s %s", u.Records, u.Names, u.Listing.Data, u.Recovery)
		return nil
	}))
	wantText(t, last, "[a] [{name 0}] old old")
}

func TestAMirrorKnowsStreamsByTheirMarks(t *testing.T) {
	j := open(t, vfs.NewMem())
	for _, u := range []Update{{Commit: *commit("held", 1, 0, "a")}, {Commit: Commit{Stream: "passed"}}, {Commit: Commit{Stream: "gone"}, Erase: true}} {
		must(t, j.Mirror(&u, []byte("mark")))
	}
	streams, err := streamsOf(j)
	must(t, err)
	wantText(t, streams, "held=true passed=true gone=false")
}

func TestADamagedBlockFailsOnlyItsOwnReads(t *testing.T) {
	dir, options := t.TempDir(), Options{OnFailure: func(error) {}}
	j, err := Open(dir, options)
	must(t, err)
	names, records := strings.Fields("a b c d e"), map[string]string{}
	for _, name := range names {
		records[name] = noise(64 << 10)
		must(t, j.Append(listed(commit(name, 1, 0, records[name]), name)))
	}
	must(t, j.db.Flush())
	must(t, j.Close())
	tables, err := filepath.Glob(filepath.Join(dir, journalFolder, "*.sst"))
	must(t, err)
	table, err := os.ReadFile(tables[0])
	must(t, err)
	table[bytes.Index(table, []byte(records["c"][:16]))] ^= 1
	must(t, os.WriteFile(tables[0], table, 0o600))

	j, err = Open(dir, options)
	must(t, err)
	defer j.Close()
	streams, err := streamsOf(j)
	wantErr(t, err, ErrCorrupt)
	wantText(t, streams, "a=true b=true c=true d=true e=true")
	wantErr(t, j.Export("c", func(*Update) error { return nil }), ErrCorrupt)
	wantErr(t, j.Replay("c", 0, func(uint64, []byte) bool { return true }), ErrCorrupt)
	if got := list(t, j, ListQuery{}); !strings.HasPrefix(got, "a=a ") || !strings.HasSuffix(got, " e=e") {
		t.Fatalf("the list is %q", got)
	}
	must(t, j.Append(commit("e", 1, 1, "more")))
}

func TestErasingManySmallStreamsGivesSpaceBack(t *testing.T) {
	const streams, each = 100, minReclaimBytes / 8
	j := open(t, vfs.NewMem())
	for i := range streams {
		must(t, j.Append(commit(fmt.Sprintf("%03d", i), 1, 0, noise(each))))
	}
	must(t, j.db.Flush())
	var small span
	j.stopBackground()
	j.users.Wait() // The test reclaims in its place, so that Pebble's timer has no part in it.
	for i := range streams {
		name := fmt.Sprintf("%03d", i)
		must(t, j.Erase(name, 1))
		must(t, j.reclaimStream(t.Context(), name, &small))
	}
	if size := j.db.Metrics().Total().TablesSize; size > streams*each/4 {
		t.Fatalf("%d bytes are still stored", size)
	}
}
