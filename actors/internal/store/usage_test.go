package store

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

func TestTheUsageOfDeletedSessionsIsAddedUpOnceTheyAreGone(t *testing.T) {
	j := journalInMemory(t)
	nodes := []*Usage{New(j).Usage(), New(j).Usage()}
	const began = session.Millis(1_700_000_000_000)
	model := strings.Repeat("m", 2<<10)
	keep := func(n int, now session.Millis) string {
		state := &lifecycle.State{Tallies: []lifecycle.Tally{{Since: began + session.Millis(n), Model: model, Used: lifecycle.Used{Steps: 1}}}}
		state.Info.ID = fmt.Sprint("ses_", n)
		succeed(t, nodes[n%2].Keep(state, now))
		return state.Info.ID
	}
	// The erasure of the first is still to come. The others are enough to have the log compacted.
	const sessions = 100
	keep(0, began)
	for n := 1; n < sessions; n++ {
		id := keep(n, began+session.Millis(n)*settleAfter/10)
		succeed(t, j.Append(&persistence.Commit{Stream: id, Records: [][]byte{nil}}))
		succeed(t, j.Erase(id, 0))
	}
	keep(0, began+sessions*settleAfter)

	tallies, err := New(j).Usage().Read(t.Context(), Whose{Everyone: true}, 0)
	succeed(t, err)
	var steps int64
	for _, used := range tallies {
		steps += used.Steps
	}
	if steps != sessions || len(tallies) > 2 {
		t.Errorf("%d tallies have %d steps, want 2 with %d", len(tallies), steps, sessions)
	}
}
