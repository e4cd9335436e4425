package driver_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// fixture takes a driver through one history by hand. It is for the rules that the journal
// does not show, such as which runner is stopped when, and so the simulation cannot check.
type fixture struct {
	*driver.Driver
	t   *testing.T
	env driver.Env

	// head is the journal's end. An append returns appendErr, and lands if that is nil or inDoubt is set.
	head      driver.Head
	appendErr error
	inDoubt   bool
	// headErr fails the reading of the head.
	headErr error

	started []driver.Runner
	stopped []driver.RunnerID
	killed  []driver.ToolRun
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, Driver: driver.New(&lifecycle.State{}, lifecycle.Decide)}
	f.env.Env = newSim(0, realCode, nil).env.Env
	f.env.Epoch = 1
	f.env.Policy = &lifecycle.Policy{MaxInbox: 9, MaxSteps: 9, MaxRepeats: 9, MaxAttempts: 9, MaxChildren: 9}
	f.env.MaxTree.Steps = 9
	f.submit(lifecycle.Create{ID: sessionID, Setup: session.Setup{Directory: "/project"}})
	return f
}

func (f *fixture) send(in driver.Input) (reply *driver.Reply) {
	for in != nil {
		ready := f.Step(f.env, in)
		f.started = append(f.started, ready.Start...)
		f.stopped = append(f.stopped, ready.Stop...)
		f.killed = append(f.killed, ready.Killed...)
		if ready.Reply != nil {
			reply = ready.Reply
		}
		in = f.write(ready.Write)
	}
	return reply
}

func (f *fixture) write(w driver.Write) driver.Input {
	switch w := w.(type) {
	case driver.Append:
		if f.appendErr == nil || f.inDoubt {
			f.head = driver.Head{Epoch: f.env.Epoch, Next: w.After.Next}
		}
		return driver.Appended{Err: f.appendErr}
	case driver.ReadHead:
		return driver.Head{Epoch: f.head.Epoch, Next: f.head.Next, Err: f.headErr}
	}
	return nil
}

func (f *fixture) must(ok bool, otherwise string) {
	f.t.Helper()
	if !ok {
		f.t.Fatal(otherwise)
	}
}

func (f *fixture) submit(cmd lifecycle.Command) {
	f.t.Helper()
	if err := f.send(driver.Submit{Command: cmd}).Err; err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) finish(id driver.RunnerID, report lifecycle.Command) {
	f.send(driver.Finished{Runner: id, Outcome: driver.Reported{Command: report}})
}

func (f *fixture) wasStopped(id driver.RunnerID) bool { return slices.Contains(f.stopped, id) }

// latest returns the last runner of a kind to have been started, or 0.
func latest[W driver.Work](f *fixture) (id driver.RunnerID, work W) {
	for _, r := range f.started {
		if w, ok := r.Work.(W); ok {
			id = r.ID
			work = w
		}
	}
	return id, work
}

func (f *fixture) prompt() {
	f.submit(lifecycle.Admit{Admitted: session.Admitted{Item: "P1", Delivery: session.Steer, Wake: true}})
}

// callTool has the model answer a prompt with one call.
func (f *fixture) callTool(tool string) (driver.RunnerID, driver.RunCall) {
	f.prompt()
	id, ask := latest[driver.AskModel](f)
	call := lifecycle.Call{Call: session.Call{ID: "call_1", Tool: tool, Arguments: "{}"}, Repeatable: tool != "shell"}
	f.finish(id, lifecycle.StreamEnded{Ticket: ask.Ticket, Calls: []lifecycle.Call{call}})
	return latest[driver.RunCall](f)
}

// runShell goes on until a call with effects is running.
func (f *fixture) runShell() (driver.RunnerID, driver.RunCall) {
	id, call := f.callTool("shell")
	f.finish(id, lifecycle.CallCleared{Ticket: call.Ticket})
	return latest[driver.RunCall](f)
}

// leaveJob goes on until a call has left a job, and the model is asked again.
func (f *fixture) leaveJob() {
	id, call := f.runShell()
	f.finish(id, lifecycle.CallFinished{Ticket: call.Ticket, Job: &session.Job{ID: call.Marker, Call: call.Call.ID}})
	f.must(len(f.State().Jobs) == 1, "there is no job")
}

func (f *fixture) crash() {
	f.Driver = driver.New(f.State(), lifecycle.Decide)
	f.env.Epoch++
	f.started = nil
}

func (f *fixture) beginDrain() {
	f.env.Draining = true
	f.env.Leaving = true
	f.send(driver.Look{})
}

func (f *fixture) passDeadline() {
	f.env.Overdue = true
	f.send(driver.Look{})
}

func TestSettleAdoptsAnAppendInDoubtOnlyIfItIsThisOwners(t *testing.T) {
	for epoch, want := range map[uint64]string{1: "new", 2: ""} {
		f := newFixture(t)
		f.appendErr = errDisk
		f.inDoubt = true
		f.send(driver.Submit{Command: lifecycle.Change{Title: new("new")}})
		f.head.Epoch = epoch // Another owner may have written just as many events.
		f.send(driver.Settle{})
		if got := f.State().Info.Title; got != want {
			t.Errorf("with the journal's end in epoch %d, the title is %q", epoch, got)
		}
	}
}

func TestADrainLetsACallRunUntilTheDeadline(t *testing.T) {
	f := newFixture(t)
	call, _ := f.runShell()
	f.beginDrain()
	f.must(!f.wasStopped(call), "the call is stopped before the deadline")
	f.passDeadline()
	f.must(f.wasStopped(call) && len(f.killed) == 1, "the call is not killed at the deadline")
}

func TestADrainLeavesChildrenToTheirOwnDrain(t *testing.T) {
	f := newFixture(t)
	id, call := f.callTool("subagent")
	f.finish(id, lifecycle.CallDelegates{Ticket: call.Ticket})
	poll, _ := latest[driver.PollChild](f)
	f.send(driver.Finished{Runner: poll})
	f.beginDrain()
	stopper, _ := latest[driver.StopChildren](f)
	f.must(stopper == 0 && f.Idle(false), "the drain cancels a child")
}

func TestAPromptThatComesDuringADrainIsStoppedAtTheDeadline(t *testing.T) {
	f := newFixture(t)
	f.beginDrain()
	late := f.StartPreparing().ID
	f.send(driver.Look{})
	f.must(!f.wasStopped(late), "the prompt gets no time")
	f.passDeadline()
	f.must(f.wasStopped(late), "the prompt outlives the deadline")
	f.send(driver.Finished{Runner: late})
	f.must(f.Idle(false), "the session cannot leave memory")
}

func TestADrainWaitsForRecovery(t *testing.T) {
	f := newFixture(t)
	f.runShell()
	f.crash()
	f.env.Draining = true
	f.env.Leaving = true
	before := f.head
	f.send(driver.Recover{})
	f.must(f.head == before, "something is journaled before the previous owner's processes have ended")
}

func TestAnInterruptSparesTheCommandThatAsksForIt(t *testing.T) {
	f := newFixture(t)
	command := f.StartPreparing().ID
	f.must(!f.send(driver.Interrupt{Spare: command}).FoundWork, "the command counts as work to stop")
	other := f.StartPreparing().ID
	f.send(driver.Interrupt{Spare: command})
	f.must(f.wasStopped(other) && !f.wasStopped(command), "the wrong runners are stopped")
}

func TestAnInterruptStartsNothingThatTheBacklogAsksFor(t *testing.T) {
	f := newFixture(t)
	id, call := f.callTool("shell")
	f.appendErr = errDisk
	f.finish(id, lifecycle.CallCleared{Ticket: call.Ticket})
	f.appendErr = nil
	f.started = nil
	f.send(driver.Interrupt{})
	f.must(len(f.started) == 0, "the call starts after the interrupt has come")
}

func TestAStoppedTitleIsNotUsed(t *testing.T) {
	f := newFixture(t)
	f.env.Titles = true
	f.prompt()
	f.send(driver.Interrupt{})
	id, _ := latest[driver.WriteTitle](f)
	f.finish(id, lifecycle.TitleWritten{Title: "late"})
	f.must(f.State().Info.Title == "", "the title is used")
}

func TestAJobThatEndsWhileAJoinIsInDoubtIsJournaled(t *testing.T) {
	f := newFixture(t)
	f.leaveJob()
	f.send(driver.Interrupt{})
	f.appendErr = errDisk
	f.inDoubt = true
	stream, _ := latest[driver.AskModel](f)
	f.send(driver.Finished{Runner: stream})
	watcher, _ := latest[driver.WatchJob](f)
	f.send(driver.Finished{Runner: watcher})
	f.must(f.InDoubt(), "the join is not in doubt")

	f.appendErr = nil
	f.send(driver.Retry{})
	f.must(len(f.State().Jobs) == 0, "the job's end is lost")
}

func TestRecoveryForgetsOnlyTheJobsThatItSawEnd(t *testing.T) {
	for name, c := range map[string]struct {
		foreign bool
		outcome driver.Outcome
		jobs    int
	}{
		"ended":           {outcome: driver.Leftovers{Ended: true}},
		"on another node": {foreign: true, outcome: driver.Leftovers{Ended: true}, jobs: 1},
		"still alive":     {outcome: driver.Leftovers{}, jobs: 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.leaveJob()
			f.crash()
			f.send(driver.Recover{Foreign: c.foreign})
			id, _ := latest[driver.EndLeftovers](f)
			f.send(driver.Finished{Runner: id, Outcome: c.outcome})
			f.must(len(f.State().Jobs) == c.jobs, "recovery leaves the wrong jobs")
			if c.jobs == 0 {
				return
			}
			f.send(driver.Wake{})
			id, _ = latest[driver.EndStrayJob](f)
			f.send(driver.Finished{Runner: id, Outcome: driver.Failed{Err: errDisk}})
			f.must(len(f.State().Jobs) == 1, "a job that could not be ended is forgotten")
		})
	}
}

// newManagedFixture is for a session whose managed workspace is open.
func newManagedFixture(t *testing.T) *fixture {
	f := newFixture(t)
	f.env.Reroute = func(*session.Info) lifecycle.Route { return lifecycle.Route{CheckedOut: true} }
	return f
}

func TestACallThatPanicsAsItIsStoppedHasNoCheckpoint(t *testing.T) {
	for f, want := range map[*fixture]session.State{newFixture(t): session.Idle, newManagedFixture(t): session.Unknown} {
		call, _ := f.runShell()
		f.send(driver.Interrupt{})
		f.send(driver.Finished{Runner: call, Outcome: driver.Failed{Err: errors.New("panic")}})
		f.must(f.State().Phase() == want, "the session is not "+string(want))
	}
}

// takeBack interrupts a command that a hand-over has left to the keeper, while that one's append is in doubt.
func (f *fixture) takeBack() (driver.RunnerID, driver.RunCall) {
	id, call := f.callTool("shell")
	f.finish(id, lifecycle.CallCleared{Ticket: call.Ticket, Reserved: "tree"})
	f.env.HandOver = true
	f.beginDrain()
	f.appendErr, f.inDoubt, f.headErr = errDisk, true, errDisk
	id, _ = latest[driver.RunCall](f)
	f.send(driver.Finished{Runner: id, Outcome: driver.Left{}})
	f.send(driver.Interrupt{})
	id, call = latest[driver.RunCall](f)
	f.must(f.InDoubt() && f.wasStopped(id) && call.Reattach, "the interrupt does not take the command back")
	return id, call
}

func (f *fixture) mendDisk() {
	f.appendErr, f.headErr = nil, nil
	f.send(driver.Retry{})
}

func TestACheckpointThatFailsWhileAHandOverIsInDoubtIsNotForgotten(t *testing.T) {
	f := newManagedFixture(t)
	id, call := f.takeBack()
	unsaved := driver.Failed{Err: errCheckpoint, Cut: []lifecycle.CallFinished{soFar(call.Ticket)}, Unsaved: true}
	f.send(driver.Finished{Runner: id, Outcome: unsaved})
	f.mendDisk()
	hold := f.State().Hold
	f.must(hold != nil && strings.Contains(hold.Reason, errCheckpoint.Error()), "the session is not unknown, with the cause")
}

func TestAJobThatBeginsWhileAHandOverIsInDoubtIsJournaled(t *testing.T) {
	f := newFixture(t)
	id, call := f.takeBack()
	f.finish(id, lifecycle.CallFinished{Ticket: call.Ticket, Job: &session.Job{ID: call.Marker, Call: call.Call.ID}})
	watcher, _ := latest[driver.WatchJob](f)
	f.send(driver.Finished{Runner: watcher, Outcome: driver.Left{}})
	f.mendDisk()
	f.must(len(f.State().Jobs) == 1, "the job is off the record")
}

func TestATurnThatIsCutShortDuringASaveGetsAnother(t *testing.T) {
	f := newManagedFixture(t)
	for _, item := range []string{"P1", "P2"} {
		f.submit(lifecycle.Admit{Admitted: session.Admitted{Item: item, Delivery: session.Steer, Wake: true}})
		id, ask := latest[driver.AskModel](f)
		f.finish(id, lifecycle.StreamFailed{Ticket: ask.Ticket})
	}
	first, _ := latest[driver.SaveFiles](f)
	f.send(driver.Finished{Runner: first})
	second, _ := latest[driver.SaveFiles](f)
	f.must(second != first, "the second turn's files are left to a save that began before it")
	f.send(driver.Finished{Runner: second})
	f.must(f.Idle(false), "the saves do not end")
}
