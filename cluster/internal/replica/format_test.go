package replica

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

var writeFixture = flag.Bool("write-fixture", false, "write the fixture of the current format")

// A fixture is a pack of a node's record and of an entry of each kind.
func TestEveryFormatOfTheLogIsRead(t *testing.T) {
	node := member.Record{LeaseID: 7, Folder: "f", URL: "http://a", Voter: true, State: port.Up, Roles: []string{"relay"}, Time: 9, Lease: 15 * time.Second}
	first := commit(id, persistence.Head{Epoch: 2}, "one", "two")
	updates := []persistence.Update{
		{Commit: *first, Indexed: true},
		{Commit: persistence.Commit{Stream: id, Epoch: 2, Seq: 2}, Chunk: &persistence.Chunk{Digest: "d", N: 1, Data: []byte("piece")}},
		{Commit: persistence.Commit{Stream: id, Epoch: 3, Seq: 2}, Erase: true},
		// Format 1 has only those above.
		{Commit: persistence.Commit{Stream: id, Epoch: 4, Seq: 1, Records: [][]byte{[]byte("all")}, Replace: true}},
	}
	if *writeFixture {
		var entries [][]byte
		prev := ""
		for _, u := range updates {
			e := entryOf(&u)
			e.Prev, e.Node, e.Owner, e.Seq = prev, "a:1", 7, u.Seq
			entries, prev = append(entries, e.encode()), hashOf(e.encode())
		}
		if err := os.WriteFile(fmt.Sprintf("testdata/format-%d.pack", replog.Format), replog.Pack(node, entries...), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	checkFixture(t, "testdata/format-1.pack", node, updates[:3])
	for version := 2; version <= replog.Format; version++ {
		checkFixture(t, fmt.Sprintf("testdata/format-%d.pack", version), node, updates)
	}
}

func checkFixture(t *testing.T, path string, node member.Record, updates []persistence.Update) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var read member.Record
	entries, err := replog.Unpack(data, &read, len(updates))
	if diff := cmp.Diff(node, read); err != nil || diff != "" {
		t.Fatal(err, diff)
	}
	prev := ""
	for i, data := range entries {
		e, err := decodeEntry(data)
		diff := cmp.Diff(updates[i], e.update(id), cmp.Comparer(bytes.Equal), cmp.FilterValues(
			func(a, b [][]byte) bool { return len(a)+len(b) == 0 }, cmp.Ignore()))
		if err != nil || diff != "" || e.Prev != prev || e.Owner != 7 || e.Node != "a:1" {
			t.Errorf("entry %d is %+v: %v %s", i, e, err, diff)
		}
		prev = hashOf(data)
	}

	data[0] = replog.Format + 1
	if _, err := replog.Unpack(data, &read, 0); err == nil || !strings.Contains(err.Error(), "use a newer troupe") {
		t.Errorf("a newer format got %v", err)
	}
}

func TestAStreamStaysInItsPartition(t *testing.T) {
	if got := PartitionName(partitionIndex(id)) + " " + PartitionName(partitionIndex("approvals")); got != "sessions-1 sessions-3" {
		t.Errorf("the partitions are %s, where a stored log does not have these streams", got)
	}
}

func FuzzAnyMessageIsReadOrRefused(f *testing.F) {
	f.Add((&entry{Node: "a:1", records: [][]byte{[]byte("one")}}).encode())
	f.Add([]byte{replog.Format, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := decodeEntry(data)
		if err != nil {
			return
		}
		if again, err := decodeEntry(e.encode()); err != nil || !bytes.Equal(again.encode(), e.encode()) {
			t.Errorf("%q does not survive: %v", data, err)
		}
	})
}
