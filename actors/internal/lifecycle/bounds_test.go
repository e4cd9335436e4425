package lifecycle_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// These limits are too large for a scenario that anyone would read.

func TestParallelCallsAreBounded(t *testing.T) {
	tools := strings.Repeat("read,", lifecycle.MaxParallelCalls+1) + "read"
	s := given(args{t: t}, "prompt A\nreply calls=("+tools+")")
	started := func() int { return len(s.tickets) - 1 } // less the stream
	if started() != lifecycle.MaxParallelCalls {
		t.Fatalf("%d calls run side by side, want %d", started(), lifecycle.MaxParallelCalls)
	}
	s.decide(s.finish("call_2", "ok", args{t: t}))
	if started() != lifecycle.MaxParallelCalls+1 {
		t.Fatalf("%d calls have started after one finished, want %d", started(), lifecycle.MaxParallelCalls+1)
	}
}

func TestDeliveriesAreBounded(t *testing.T) {
	const atOnce = 1024
	s := given(args{t: t}, "")
	s.env.MaxInbox = lifecycle.LargestInbox
	for i := range atOnce + 1 {
		s.decide(lifecycle.Admit{Admitted: session.Admitted{Item: fmt.Sprint(i), Delivery: session.Steer, Digest: "hello"}})
	}
	s.decide(lifecycle.Resume{})
	if len(s.state.Inbox) != 1 || s.state.Item(fmt.Sprint(atOnce)) == nil {
		t.Fatalf("the first boundary left %d items, want the last one alone", len(s.state.Inbox))
	}
	s.run("reply", args{t: t})
	if len(s.state.Inbox) != 0 || s.state.Step() == nil {
		t.Fatalf("the second boundary left %v, in the state %s", s.state.Inbox, s.state.Phase())
	}
}

func TestInstructionsAreBounded(t *testing.T) {
	s := given(args{t: t}, "")
	for i := range lifecycle.MaxInstructions + 1 {
		s.decide(lifecycle.Instruct{Key: fmt.Sprint(i), Value: []byte("1")})
	}
	if !errors.Is(s.err, session.ErrInvalid) || len(s.state.Instructions) != lifecycle.MaxInstructions {
		t.Fatalf("there are %d entries, and the last gave %v", len(s.state.Instructions), s.err)
	}
	s.decide(lifecycle.Instruct{Key: "0", Value: []byte("2")})
	if s.err != nil {
		t.Fatalf("changing an entry at the limit: %v", s.err)
	}
}

func TestResultWaitsForRoomInTheInbox(t *testing.T) {
	s := given(args{t: t}, "prompt A\nreply calls=subagent\ndelegate call_1 background\nreply")
	for i := range lifecycle.LargestInbox {
		s.state.Apply(session.Event{Seq: s.state.Next, Data: session.Admitted{Item: fmt.Sprint(i), Delivery: session.Queue}})
	}
	result := lifecycle.ChildEnded{Prompt: s.state.Children[0].Prompt, Outcome: session.Succeeded}
	s.decide(result)
	if !errors.Is(s.err, session.ErrLimit) {
		t.Fatalf("a full inbox gave %v, and left %d children", s.err, len(s.state.Children))
	}
	s.decide(lifecycle.DropItem{Item: "0"})
	s.decide(result)
	if s.err != nil || s.state.Step() == nil {
		t.Fatalf("with room, the result gave %v, and the session is %s", s.err, s.state.Phase())
	}
}

func TestApplyRefusesWhatDecideCannotMake(t *testing.T) {
	for want, e := range map[string]session.Event{
		"comes where 1 is due": {Seq: 2, Data: session.DeleteRequested{}},
		"does not belong":      {Seq: 1, Data: session.Delta{}},
	} {
		t.Run(want, func(t *testing.T) {
			s := given(args{t: t}, "")
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("the panic is %q", got)
				}
			}()
			s.state.Apply(e)
		})
	}
}
