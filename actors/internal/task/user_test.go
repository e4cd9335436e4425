package task

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/persistence"
)

func TestAMembersShareCountsTheirOwnBatchesUnderWay(t *testing.T) {
	journal, err := persistence.Open("data", persistence.Options{FS: vfs.NewMem()})
	if err != nil {
		t.Fatal(err)
	}
	defer journal.Close()
	table := record.NewTable(record.NewStore(port.SingleJournal(journal)), record.Kind[batch]{Name: "batch", Index: (*batch).index})
	for _, b := range []batch{{User: "alice", ID: "a", Active: true}, {User: "bob", ID: "a"}} {
		if _, _, err := table.Create(t.Context(), qualified(b.User, b.ID), b); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		caller identity.Caller
		id     string
		want   error
	}{
		{identity.Caller{User: "alice"}, "new", session.ErrLimit},
		{identity.Caller{User: "alice"}, "a", nil},
		{identity.Caller{User: "alice", Admin: true}, "new", nil},
		{identity.Caller{User: "bob"}, "new", nil},
	} {
		err := checkShare(identity.With(t.Context(), c.caller), table, qualified(c.caller.User, c.id), "batches", 1)
		if !errors.Is(err, c.want) {
			t.Errorf("%+v sends %s: got %v, want %v", c.caller, c.id, err, c.want)
		}
	}
}
