package replica

import (
	"bytes"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/troupe/troupe/persistence"
)

func TestADamagedCopyIsMadeAnew(t *testing.T) {
	dir, failures := t.TempDir(), make(chan error, 64)
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func() *persistence.Journal {
		j, err := OpenCopy(dir, nil, zap.NewNop(), func(err error) { failures <- err })
		check(err)
		return j
	}
	j, record := open(), rand.Text()
	check(j.Mirror(&persistence.Update{Commit: *commit(id, persistence.Head{}, record)}, nil))
	check(j.Close())
	tables, err := filepath.Glob(filepath.Join(dir, copyFolder, "journal", "*.sst"))
	check(err)
	table, err := os.ReadFile(tables[0])
	check(err)
	table[bytes.Index(table, []byte(record))] ^= 1
	check(os.WriteFile(tables[0], table, 0o600))

	j = open()
	if _, err := j.Head(id); !errors.Is(err, persistence.ErrCorrupt) || len(failures) == 0 {
		t.Errorf("the read got %v, and the node %d failures", err, len(failures))
	}
	check(j.Close())
	j = open()
	defer j.Close()
	if head, err := j.Head(id); err != nil || head.Next != 0 {
		t.Errorf("the new copy has %+v: %v", head, err)
	}
}

const id = "ses_x"

func commit(stream string, head persistence.Head, records ...string) *persistence.Commit {
	c := &persistence.Commit{
		Stream:   stream,
		Epoch:    head.Epoch,
		Seq:      head.Next,
		Recovery: []byte(records[0]),
		Names:    []persistence.Name{{Name: records[0], Seq: head.Next}},
		Listing:  &persistence.Listing{Time: int64(head.Next), Scopes: []string{"all"}, Data: []byte(records[0])},
	}
	for _, r := range records {
		c.Records = append(c.Records, []byte(r))
	}
	return c
}
