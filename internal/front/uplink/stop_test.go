package uplink

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

func TestAnInterruptLeavesAnyStateIdleAndReady(t *testing.T) {
	r, _ := connected(t)
	streaming := func(id string) {
		r.say(id, "hold")
		r.until("the stream", func() bool { return r.said(id) == "hold | so far" })
	}
	waiting := func(prompt, status string) func(string) {
		return func(id string) {
			r.say(id, prompt)
			r.awaitClaim(id, status)
		}
	}
	for _, c := range []struct {
		state string
		reach func(id string)
		story string
	}{
		{"idle", func(string) {}, ""},
		{"mid-stream", streaming, "hold | so far | interrupted"},
		{"mid-tool", func(id string) {
			r.say(id, "sleep")
			r.until("the tool", func() bool { return strings.HasPrefix(r.status(id).Reason, "The shell call") })
		}, "sleep | shell | interrupted"},
		{"with follow-ups", func(id string) {
			streaming(id)
			_, err := r.host.Prompt(r.ctx, id, actors.Prompt{Text: "queued", Delivery: session.Queue})
			must(t, err)
			r.say(id, "answered")
			r.order(wire.SendMessage, id, message(id, "still on its way"))
		}, "hold | so far | interrupted"},
		{"asking", waiting("question", "question"), "question | question | interrupted"},
		{"delegating", waiting("delegate", "permission"), "delegate | subagent | interrupted"},
		{"retrying", waiting("overloaded", "retry"), "overloaded | interrupted"},
	} {
		t.Log(c.state)
		id := r.create(c.state)
		c.reach(id)
		equal(t, r.command(wire.Interrupt, id, "{}"), "{}")
		equal(t, r.story(id), c.story)
		equal(t, r.status(id).Pending, 0)
		r.awaitClaim(id, "idle")
		r.say(id, "next")
		if story := r.story(id); !strings.HasPrefix(story, c.story) || !strings.HasSuffix(story, "next | succeeded") {
			t.Errorf("%s: the story is %q", c.state, story)
		}
	}
}

func TestAnInterruptOvertakesASlowCommand(t *testing.T) {
	r := newRig(t)
	id := r.create("Slow")
	r.options.Timing.InterruptRepeat = time.Millisecond
	r.start()
	slow := r.order(wire.SendCommand, id, v1(`"command":"slow","arguments":""`))
	r.until("its template", func() bool {
		_, err := os.Stat(filepath.Join(r.options.Directory, "begun"))
		return err == nil
	})
	equal(t, r.command(wire.Interrupt, id, "{}"), "{}")
	equal(t, r.outcome(slow), "failed to send command")
	r.awaitClaim(id, "idle")
	equal(t, r.story(id), "")
}

func TestAnInterruptDoesNotReportWorkAsStoppedThatRunsOn(t *testing.T) {
	r := newRig(t)
	begun, release := make(chan struct{}), make(chan struct{})
	r.close()
	r.opening.Tools = []actors.Tool{{Name: "stubborn", Run: func(context.Context, actors.ToolCall) (string, error) {
		close(begun)
		<-release
		return "", nil
	}}}
	r.open()
	defer close(release)
	r.options.Timing.Stop = time.Millisecond
	r.start()
	id := r.create("Stubborn")
	r.say(id, "stubborn")
	<-begun
	equal(t, r.command(wire.Interrupt, id, "{}"), "failed to interrupt: "+errStillStopping.Error())
	equal(t, r.command(wire.ExitCLI, id, bare), "failed to exit session: "+errStillStopping.Error())
	equal(t, r.info(id).Remote.Detached, false)
}

func TestExitDetachesOneSessionUntilItsNextLocalTurn(t *testing.T) {
	r, id := connected(t)
	sibling := r.createRemotely(id, bare)
	r.say(id, "sleep")
	r.awaitClaim(id, "busy")
	r.relay.with(func(s *relayState) { s.mute = true })
	exit := r.order(wire.ExitCLI, id, bare)
	r.awaitClaim(id, "")
	r.say(sibling, "one")
	if slices.ContainsFunc(r.relay.received(wire.TypeResponse), func(f wire.Frame) bool { return f.ID == exit }) {
		t.Fatal("the answer came before the heartbeat was acknowledged")
	}
	// The heartbeat of the next connection will do.
	r.relay.with(func(s *relayState) {
		s.mute = false
		s.drop()
	})
	equal(t, r.outcome(exit), "{}")
	must(t, r.host.Wait(r.ctx, id))
	equal(t, r.info(id).Outcome, session.Interrupted)
	equal(t, r.story(sibling), "one | echo one | succeeded")

	r.restart()
	equal(t, len(r.relay.claimed()), 1)
	equal(t, r.command(wire.SendMessage, id, message(id, "hi")), "session not owned by this CLI")
	equal(t, r.command(wire.ExitCLI, id, bare), "session not owned by this CLI")

	// A headless host stays, with no session too.
	equal(t, r.command(wire.ExitCLI, sibling, bare), "{}")
	equal(t, len(r.relay.claimed()), 0)
	r.prompt(id, "hold")
	r.awaitClaim(id, "busy")
}

func TestAnInteractiveHostEndsAfterItsLastExit(t *testing.T) {
	r := newRig(t)
	private, id := r.create("Private"), r.create("Shown")
	r.rename(private, "Still private")
	r.options.Session = id
	r.start()
	r.awaitSynced(id)
	sibling := r.createRemotely(id, bare)
	equal(t, len(r.relay.claimed()), 2)
	equal(t, r.command(wire.SendMessage, private, message(private, "hi")), "session not owned by this CLI")
	equal(t, len(r.relay.posted("register", private)), 0)

	equal(t, r.command(wire.ExitCLI, id, bare), "{}")
	r.say(sibling, "one")
	equal(t, r.command(wire.ExitCLI, sibling, bare), "{}")
	equal(t, len(r.relay.claimed()), 0)
	must(t, r.end())

	child, err := r.host.Create(r.ctx, actors.NewSession{Parent: id})
	must(t, err)
	r.options.Session = child.ID
	r.run()
	equal(t, r.end().Error(), "a relay takes only root sessions, and "+child.ID+" is a child of "+id)
}

// end waits for what Run returns.
func (r *rig) end() error {
	r.Helper()
	select {
	case err := <-r.ended:
		return err
	case <-time.After(hang):
		r.Fatal("the uplink does not end")
		return nil
	}
}
