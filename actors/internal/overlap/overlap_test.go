package overlap

import (
	"errors"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func commit(id string, data ...session.Data) (events []session.Event) {
	for _, d := range data {
		events = append(events, session.Event{Session: id, Data: d})
	}
	return events
}

var workspace = session.Target{Dir: "/repo"}

func started(id string, target session.Target) []session.Event {
	return commit(id, session.ToolStarted{Call: "call", Marker: id, Target: target})
}

func settled(id string) []session.Event { return commit(id, session.ToolSettled{Call: "call"}) }

func follow(t *Tracker, history func() ([][]session.Event, error)) error {
	return t.Follow(func(func([]session.Event)) func() { return func() {} }, history)
}

func TestACallThatEndsWhileTheHistoryIsReadIsOver(t *testing.T) {
	var tracker Tracker
	if err := follow(&tracker, func() ([][]session.Event, error) { return nil, errors.New("no quorum") }); err == nil {
		t.Fatal("it follows without a history")
	}
	err := follow(&tracker, func() ([][]session.Event, error) {
		tracker.observe(settled("ended"))
		return [][]session.Event{started("ended", workspace), started("running", workspace), started("elsewhere", session.Target{Dir: "/repo2"})}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	tracker.Watch("me", "step", "/repo", "/repo", workspace)
	if got := tracker.Collect("me"); !slices.Equal(got, []session.Overlap{{Session: "running"}}) {
		t.Errorf("got %v", got)
	}
}

func TestWhatIsNotKnownStandsForAnyone(t *testing.T) {
	var tracker Tracker
	if err := follow(&tracker, func() ([][]session.Event, error) { return nil, nil }); err != nil {
		t.Fatal(err)
	}
	tracker.Watch("crowded", "step", "/repo", "/repo", workspace)
	tracker.Watch("left", "step", "/repo", "/repo", workspace)
	tracker.observe(commit("left", session.StepEnded{Message: "step"}))
	for range maxSeen + 1 {
		tracker.observe(started("other", session.Target{File: "/repo/a"}))
		tracker.observe(settled("other"))
	}
	if len(tracker.watches) != 1 || len(tracker.underWay) != 0 {
		t.Errorf("it keeps %v and %v", tracker.watches, tracker.underWay)
	}
	for _, id := range []string{"crowded", "never watched"} {
		if got := tracker.Collect(id); !slices.Equal(got, []session.Overlap{{}}) {
			t.Errorf("%s: got %v", id, got)
		}
	}
}
