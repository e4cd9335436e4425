package undo

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/workspace/snapshot"
)

func TestStepsOfFormatOneAreAttributed(t *testing.T) {
	c := Checkout{snapshot.NewStore(t.TempDir()), t.TempDir()}
	defer c.Snapshots.Close()
	var ids []string
	for _, file := range []string{"old", "theirs", "mine"} {
		if err := os.WriteFile(filepath.Join(c.Root, file), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		id, err := c.Snapshots.Take(t.Context(), c.Root)
		if err != nil {
			t.Fatal(err)
		}
		ids = append(ids, id)
	}
	between := func(start, end string) *session.Snapshot {
		return &session.Snapshot{Root: c.Root, Spans: []session.Span{{Start: start, End: end}}}
	}
	shell := session.Call{Tool: "shell"}
	write := func(file string) session.Call {
		return session.Call{Tool: "write", Arguments: `{"path":"` + file + `"}`}
	}
	step := func(call session.Call, began, ended session.Millis) []session.Event {
		return []session.Event{
			{Data: session.StepStarted{}},
			{Time: began, Data: session.ToolCalled{Call: call}},
			{Time: ended, Data: session.StepEnded{Snapshot: between(ids[0], ids[1])}},
		}
	}
	job := []session.Event{{Data: session.StepStarted{}}, {Time: 1, Data: session.JobStarted{}}, {Time: 15, Data: session.JobEnded{}}}

	for name, test := range map[string]struct {
		call         session.Call
		neighbour    []session.Event
		own, unclear []string
	}{
		"a write":                  {write("mine"), nil, []string{"mine"}, nil},
		"beside a write":           {shell, step(write("theirs"), 12, 13), []string{"mine"}, nil},
		"beside a command":         {shell, step(shell, 12, 13), []string{"mine"}, []string{"theirs"}},
		"beside a job":             {shell, job, nil, []string{"mine", "theirs"}},
		"after a neighbour's step": {shell, step(shell, 2, 3), []string{"mine", "theirs"}, nil},
	} {
		mine := NewStep(session.Info{ID: "ses_mine", Setup: session.Setup{Directory: c.Root}}, session.Message{
			Streamed: 10, Completed: 20, Snapshot: between(ids[0], ids[2]),
			Parts: []session.Part{{Call: test.call, Result: &session.Result{}}},
		})
		work, err := c.Work(t.Context(), []Step{mine}, func(visit func(session.Info, session.Event)) error {
			for _, e := range test.neighbour {
				visit(session.Info{ID: "ses_other", Setup: session.Setup{Directory: c.Root}}, e)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		var own []string
		for _, change := range work.Changes() {
			own = append(own, change.File)
		}
		if !slices.Equal(own, test.own) || !slices.Equal(work.Unclear, test.unclear) {
			t.Errorf("%s: own %q, unclear %q", name, own, work.Unclear)
		}
	}
}
