package store

import (
	"errors"
	"fmt"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestAUserCannotUseUpTheApprovals(t *testing.T) {
	a := NewApprovals(journalInMemory(t))
	add := func(user string, from, to int) error {
		var approvals []session.Approval
		for i := from; i < to; i++ {
			approvals = append(approvals, session.Approval{ID: fmt.Sprint("psv_", user, i), User: user, Resource: fmt.Sprint(i)})
		}
		return a.Add(approvals)
	}
	succeed(t, add("alice", 0, MaxUserApprovals))
	if err := add("alice", MaxUserApprovals, MaxUserApprovals+1); !errors.Is(err, session.ErrLimit) {
		t.Fatalf("one too many gave %v", err)
	}
	succeed(t, add("bob", 0, 1))
	succeed(t, add("", 0, 1))
	succeed(t, a.EraseUser(t.Context(), "alice"))
	succeed(t, add("alice", MaxUserApprovals, MaxUserApprovals+1))
}
