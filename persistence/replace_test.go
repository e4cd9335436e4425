package persistence

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func replacing(c *Commit) *Commit {
	c.Replace = true
	return c
}

func TestAReplacementIsConditionalAndLeavesNothingOld(t *testing.T) {
	disk := vfs.NewMem()
	j := open(t, disk)
	must(t, j.Append(listed(commit("a", 1, 0, "one", "two"), "old")))
	must(t, j.Append(commit("a", 1, 2, "three")))
	wantErr(t, j.Append(replacing(commit("a", 2, 2, "stale"))), ErrSequence)
	wantErr(t, j.Append(replacing(commit("a", 1, 3, "same epoch"))), ErrFenced)
	must(t, j.Append(listed(replacing(commit("a", 2, 3, "new")), "new")))
	wantErr(t, j.Append(commit("a", 1, 1, "stale")), ErrFenced)

	must(t, j.Close())
	j = open(t, disk)
	must(t, j.Append(commit("a", 2, 1, "next")))
	var records, listings string
	must(t, j.Export("a", func(u *Update) error {
		records += string(u.Records[0]) + " "
		return nil
	}))
	must(t, j.List(ListQuery{Scope: j.Scopes("a")[0]}, func(_ Position, data []byte) bool {
		listings += string(data)
		return true
	}))
	wantText(t, records+listings, "new next new")
}
