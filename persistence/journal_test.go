package persistence

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func open(t testing.TB, fsys vfs.FS) *Journal {
	t.Helper()
	j, err := Open("data", Options{FS: fsys, OnFailure: func(error) {}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close() })
	return j
}

func commit(stream string, epoch, seq uint64, records ...string) *Commit {
	c := &Commit{Stream: stream, Epoch: epoch, Seq: seq}
	for _, r := range records {
		c.Records = append(c.Records, []byte(r))
	}
	return c
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func walk(t *testing.T, read func(string, uint64, Visit) error, stream string, at uint64) string {
	t.Helper()
	var seen []string
	must(t, read(stream, at, func(seq uint64, record []byte) bool {
		seen = append(seen, fmt.Sprintf("%d%s", seq, record))
		return true
	}))
	return strings.Join(seen, " ")
}

func list(t *testing.T, j *Journal, q ListQuery) string {
	t.Helper()
	var seen []string
	must(t, j.List(q, func(at Position, data []byte) bool {
		seen = append(seen, at.Stream+"="+string(data))
		return true
	}))
	return strings.Join(seen, " ")
}

func recoverable(t *testing.T, j *Journal) string {
	t.Helper()
	var seen []string
	must(t, j.Recoverable(func(stream string, note []byte) { seen = append(seen, stream+"="+string(note)) }))
	return strings.Join(seen, " ")
}

func TestReplayFromAnyPoint(t *testing.T) {
	j := open(t, vfs.NewMem())
	must(t, j.Append(commit("s", 1, 0, "a", "b")))
	must(t, j.Append(commit("s2", 1, 0, "other")))
	must(t, j.Append(commit("s", 1, 2, "c")))
	must(t, j.Append(commit("s", 2, 3, "d", "e")))
	all := []string{"0a", "1b", "2c", "3d", "4e"}
	for at := range 7 {
		cut := min(at, len(all))
		wantText(t, walk(t, j.Replay, "s", uint64(at)), strings.Join(all[cut:], " "))
		older := slices.Clone(all[:cut])
		slices.Reverse(older)
		wantText(t, walk(t, j.Rewind, "s", uint64(at)), strings.Join(older, " "))
	}
}

func TestAppendRefusals(t *testing.T) {
	fsys := vfs.NewMem()
	j := open(t, fsys)
	must(t, j.Append(commit("s", 2, 0, "a")))
	for range 2 { // from the cached head, then from the stored one
		wantErr(t, j.Append(commit("s", 1, 1, "stale")), ErrFenced)
		wantErr(t, j.Append(commit("s", 2, 0, "again")), ErrSequence)
		wantErr(t, j.Append(commit("s", 3, 2, "gap")), ErrSequence)
		wantErr(t, j.Append(commit("s", 2, 1, strings.Repeat("x", MaxCommitBytes))), ErrTooLarge)
		wantErr(t, j.Erase("s", 1), ErrFenced)
		wantText(t, walk(t, j.Replay, "s", 0), "0a")
		must(t, j.Close())
		wantErr(t, j.Append(commit("s", 2, 1, "late")), ErrClosed)
		j = open(t, fsys)
	}
}

func TestReplayChecksWhatAppendChecked(t *testing.T) {
	for name, damage := range map[string]func(*pebble.DB) error{
		"gap":     func(db *pebble.DB) error { return db.Delete(commitKey("s", 1), nil) },
		"garbage": func(db *pebble.DB) error { return db.Set(commitKey("s", 1), []byte{5, 200}, nil) },
		"falling epoch": func(db *pebble.DB) error {
			return db.Set(commitKey("s", 1), encodeCommit(commit("s", 4, 1, "b")), nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := open(t, vfs.NewMem())
			for seq := range uint64(3) {
				must(t, j.Append(commit("s", 5, seq, "x")))
			}
			must(t, damage(j.db.DB))
			wantErr(t, j.Replay("s", 0, func(uint64, []byte) bool { return true }), ErrCorrupt)
		})
	}
}

func TestIndexesFollowCommits(t *testing.T) {
	fsys := vfs.NewMem()
	j := open(t, fsys)
	put := func(stream string, seq uint64, at int64, note string, scopes ...string) {
		c := commit(stream, 1, seq, "r")
		c.Listing = &Listing{Time: at, Scopes: scopes, Data: fmt.Append(nil, seq)}
		c.Recovery = []byte(note)
		c.Names = []Name{{fmt.Sprint("n", seq), seq}}
		must(t, j.Append(c))
	}
	put("a", 0, 10, "busy", "", "x")
	put("b", 0, 20, "busy", "", "xy")
	put("c", 0, 20, "", "", "x")
	must(t, j.Close())
	j = open(t, fsys)
	put("a", 1, 30, "", "", "x")

	wantText(t, list(t, j, ListQuery{}), "b=0 c=0 a=1")
	wantText(t, list(t, j, ListQuery{Scope: "x", Descending: true}), "a=1 c=0")
	wantText(t, list(t, j, ListQuery{After: &Position{20, "b"}}), "c=0 a=1")
	wantText(t, list(t, j, ListQuery{After: &Position{20, "c"}, Descending: true}), "b=0")
	wantText(t, recoverable(t, j), "b=busy")
	if seq, found, err := j.Lookup("a", "n1"); seq != 1 || !found || err != nil {
		t.Errorf("Lookup = %d, %t, %v", seq, found, err)
	}
	if _, found, _ := j.Lookup("b", "n1"); found {
		t.Error("a name leaked into another stream")
	}

	must(t, j.Erase("b", 1))
	must(t, j.Close())
	j = open(t, fsys)
	wantText(t, list(t, j, ListQuery{}), "c=0 a=1")
	wantText(t, recoverable(t, j), "")
	wantErr(t, j.Append(commit("b", 9, 0, "reborn")), ErrErased)
	wantErr(t, j.PutSnapshot("b", 9, nil), ErrErased)
	wantErr(t, j.Replay("b", 0, nil), ErrErased)

	revival := commit("b", 1, 0, "anew")
	revival.Revive = true
	wantErr(t, j.Append(revival), ErrErased)
	revival.Epoch++
	must(t, j.Append(revival))
	wantText(t, walk(t, j.Replay, "b", 0), "0anew")
}

func TestHeadCacheIsBounded(t *testing.T) {
	j := open(t, vfs.NewMem())
	must(t, j.Append(commit("kept", 1, 0, "a")))
	for i := range maxCachedStreams + 100 {
		_, err := j.Head(strconv.Itoa(i))
		must(t, err)
	}
	if len(j.streams) > maxCachedStreams {
		t.Errorf("%d heads are cached", len(j.streams))
	}
	must(t, j.Append(commit("kept", 1, 1, "b")))
}

func TestDamagedSnapshotIsAbsent(t *testing.T) {
	j := open(t, vfs.NewMem())
	must(t, j.PutSnapshot("s", 1, []byte("state")))
	got, err := j.Snapshot("s")
	must(t, err)
	wantText(t, string(got), "state")

	value, _, _ := j.get(streamKey("s", snapshotKind))
	value[len(value)-1]++
	must(t, j.db.Set(streamKey("s", snapshotKind), value, nil))
	if got, err := j.Snapshot("s"); got != nil || err != nil {
		t.Errorf("Snapshot = %q, %v", got, err)
	}
}

func TestEraseGivesSpaceBack(t *testing.T) {
	j := open(t, vfs.NewMem())
	content := make([]byte, 8*reclaimBytes)
	rand.Read(content)
	digest, err := j.PutBlob("s", 1, content)
	must(t, err)
	if got, err := j.Blob("s", digest); err != nil || !bytes.Equal(got, content) {
		t.Fatalf("the blob did not come back: %v", err)
	}
	must(t, j.db.Flush())
	size := func() int64 { return j.db.Metrics().Total().TablesSize }
	if size() < int64(len(content)) {
		t.Fatalf("only %d bytes are stored", size())
	}
	must(t, j.Erase("s", 1))
	_, err = j.Blob("s", digest)
	wantErr(t, err, ErrErased)
	for deadline := time.Now().Add(time.Minute); size() > reclaimBytes; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are still stored", size())
		}
	}
}

func TestOneHostToAFolder(t *testing.T) {
	dir := t.TempDir()
	j, err := Open(dir, Options{})
	must(t, err)
	_, err = Open(dir, Options{})
	wantErr(t, err, ErrLocked)
	if !strings.Contains(err.Error(), fmt.Sprint("pid ", os.Getpid())) {
		t.Errorf("%q does not name the holder", err)
	}
	must(t, j.Close())
	j, err = Open(dir, Options{})
	must(t, err)
	must(t, j.Close())
}

func TestForeignFormatIsRefusedUntouched(t *testing.T) {
	for format, want := range map[string]string{
		fmt.Sprintln(FormatVersion + 1): "use a newer troupe",
		"junk":                          "not a format version",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(format), 0o600))
		if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("format %q: got %v, want %q", format, err, want)
		}
		if _, err := os.Stat(filepath.Join(dir, journalFolder)); err == nil {
			t.Errorf("format %q: a journal was created", format)
		}
	}
}

func TestOlderFormatIsRaised(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("../actors/testdata/format-1/data")))
	j, err := Open(dir, Options{})
	must(t, err)
	defer j.Close()
	wantText(t, recoverable(t, j)[:len("ses_deleting")], "ses_deleting")
	format, err := os.ReadFile(filepath.Join(dir, formatFile))
	must(t, err)
	wantText(t, string(format), fmt.Sprintln(FormatVersion))
}

func TestAListOfPositionsHasNoData(t *testing.T) {
	j := open(t, vfs.NewMem())
	for _, stream := range []string{"a", "b"} {
		must(t, j.Append(listed(&Commit{Stream: stream, Epoch: 1, Records: [][]byte{[]byte("r")}}, "data")))
	}
	if got := list(t, j, ListQuery{PositionsOnly: true}); got != "a= b=" {
		t.Errorf("the list is %q", got)
	}
}
