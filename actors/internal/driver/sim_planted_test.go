package driver_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// TestPlantedBugs tests the simulation: each bug must be caught, and every history
// that catches it must blame the rule that the bug breaks.
func TestPlantedBugs(t *testing.T) {
	const catches, seeds = 3, usualHistories
	for _, bug := range []struct {
		name string
		subject
		breaks rule
	}{
		{"cancelled before the join", subject{cancelWithoutJoin, realCode.stepDriver}, ruleJoin},
		{"a double settlement", subject{settleTwice, realCode.stepDriver}, ruleSettleOnce},
		{"a conflict that arms the wake", subject{wakeOnConflict, realCode.stepDriver}, ruleConflict},
		{"a stale report accepted", subject{ignoreTicket, realCode.stepDriver}, ruleStale},
		{"news that wakes a cancelled session", subject{forgetMuting, realCode.stepDriver}, ruleNews},
		{"a child's result dropped", subject{dropResult, realCode.stepDriver}, ruleChild},
		{"a step with the agent from before its prompt", subject{keepRoute, realCode.stepDriver}, ruleSetting},
		{"an effect before its sync", subject{realCode.decide, runBeforeSync}, ruleJournalFirst},
		{"an append in doubt taken for refused", subject{realCode.decide, ignoreReadBack}, ruleResolve},
		{"a join that does not wait for a runner", subject{realCode.decide, joinOnSignal}, ruleJoin},
		{"a reattached command that is run again", subject{realCode.decide, runAgain}, ruleCallOrder},
		{"a tree released before the sync of its result", subject{realCode.decide, releaseEarly}, ruleRelease},
		{"a tree never released", subject{realCode.decide, forgetRelease}, ruleRelease},
		{"a hand-over that kills a command", subject{realCode.decide, stopInsteadOfLeave}, ruleReattach},
		{"a stopped call settled without its checkpoint", subject{realCode.decide, forgetUnsaved}, ruleCheckpoint},
		{"a step that is not told of a new checkout", subject{dropNotice, realCode.stepDriver}, ruleNotice},
		{"a firing taken for a person's prompt", subject{ignoreFiring, realCode.stepDriver}, ruleFiring},
	} {
		t.Run(bug.name, func(t *testing.T) {
			caught, seed := 0, uint64(0)
			for caught < catches && seed < seeds {
				seed++
				broken := newSim(seed, bug.subject, map[string]int{}).run()
				if broken == nil {
					continue
				}
				caught++
				if broken.rule != bug.breaks {
					trace, _ := traced(seed, bug.subject)
					t.Fatalf("seed %d:\n%s\n%v\nwant: %s", seed, trace, broken, bug.breaks)
				}
			}
			t.Logf("caught in %d of %d histories", caught, seed)
			if caught < catches {
				t.Errorf("want %d catches", catches)
			}
		})
	}
}

// cancelWithoutJoin takes an interrupt's signal for the end of the work.
func cancelWithoutJoin(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	d, err := lifecycle.Decide(s, env, cmd)
	if _, ok := cmd.(lifecycle.Interrupt); !ok || err != nil || s.Phase() != session.Running || d.After.Cancel == nil || env.Draining {
		return d, err
	}
	joined, err := lifecycle.Decide(d.After, env, lifecycle.Joined{Epoch: env.Epoch})
	return lifecycle.Decision{Events: append(d.Events, joined.Events...), Effects: d.Effects, After: joined.After}, err
}

// settleTwice lets a join settle a call as interrupted that has just finished.
func settleTwice(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	d, err := lifecycle.Decide(s, env, cmd)
	i := slices.IndexFunc(d.Events, is[session.ToolSettled])
	if j, _ := cmd.(lifecycle.Joined); len(j.Finished) == 0 || i < 0 {
		return d, err
	}
	second := d.Events[i].Data.(session.ToolSettled)
	second.Result = session.Result{Failure: &session.Failure{Type: session.FailureAborted}}
	d.Events = slices.Insert(d.Events, i+1, d.Events[i])
	d.Events[i+1].Data = second
	for n := i + 1; n < len(d.Events); n++ {
		d.Events[n].Seq++
	}
	d.After.Next++
	return d, nil
}

// wakeOnConflict looks at a retry's wake before it looks at its content.
func wakeOnConflict(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	if c, ok := cmd.(lifecycle.Admit); ok && c.Prior != "" {
		c.Digest = c.Prior
		if d, err := lifecycle.Decide(s, env, c); slices.ContainsFunc(d.Events, is[session.ExecutionRequested]) {
			return d, err
		}
	}
	return lifecycle.Decide(s, env, cmd)
}

// ignoreTicket takes any stream's reply for that of the stream that is open.
func ignoreTicket(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	d, err := lifecycle.Decide(s, env, cmd)
	if c, ok := cmd.(lifecycle.StreamEnded); ok && errors.Is(err, lifecycle.ErrStale) && s.Step() != nil {
		c.Ticket = lifecycle.Ticket{Epoch: env.Epoch, Execution: s.Exec.ID, Message: s.Step().Message, Attempt: s.Step().Attempt}
		return lifecycle.Decide(s, env, c)
	}
	return d, err
}

// forgetMuting lets a child's result wake an idle session, whatever came before.
func forgetMuting(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	if _, ok := cmd.(lifecycle.ChildEnded); ok && s.Phase() == session.Idle {
		forgetful := *s
		forgetful.Muted = false
		wakes := func(e session.Event) bool {
			admitted, _ := e.Data.(session.Admitted)
			return admitted.Wake
		}
		if d, err := lifecycle.Decide(&forgetful, env, cmd); slices.ContainsFunc(d.Events, wakes) {
			return d, err
		}
	}
	return lifecycle.Decide(s, env, cmd)
}

// dropResult ends a background delegation, and tells a stopped session nothing.
func dropResult(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	d, err := lifecycle.Decide(s, env, cmd)
	if _, ok := cmd.(lifecycle.ChildEnded); ok && len(d.Events) == 2 && is[session.Admitted](d.Events[1]) && s.Muted {
		d.Events, d.After.Inbox, d.After.Next = d.Events[:1], s.Inbox, s.Next+1
	}
	return d, err
}

// keepRoute starts a step by the route from before the decision.
func keepRoute(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	env.Reroute = nil
	return lifecycle.Decide(s, env, cmd)
}

// dropNotice tells the model nothing of its checkout.
func dropNotice(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	env.Route.Notice = nil
	return lifecycle.Decide(s, env, cmd)
}

// ignoreFiring admits whatever a schedule sends to a session that is unknown.
func ignoreFiring(s *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	if c, ok := cmd.(lifecycle.Admit); ok && s.Phase() == session.Unknown {
		c.Firing = nil
		cmd = c
	}
	return lifecycle.Decide(s, env, cmd)
}

// runBeforeSync starts a tool with effects while its start event is being written.
func runBeforeSync(s *sim, in driver.Input) driver.Ready {
	ready := s.stepRealDriver(in)
	if _, appending := ready.Write.(driver.Append); !appending {
		return ready
	}
	for _, effect := range s.decided[len(s.decided)-1].Effects {
		if e, ok := effect.(lifecycle.RunCall); ok && e.Marker != "" {
			ready.Start = append(ready.Start, driver.Runner{Work: driver.RunCall(e)})
		}
	}
	return ready
}

// ignoreReadBack has the driver believe that no append in doubt ever lands.
func ignoreReadBack(s *sim, in driver.Input) driver.Ready {
	if head, ok := in.(driver.Head); ok && head.Err == nil {
		in = driver.Head{}
	}
	return s.stepRealDriver(in)
}

// joinOnSignal has the driver count a stream as finished as soon as it is told to stop.
func joinOnSignal(s *sim, in driver.Input) driver.Ready {
	ready := s.stepRealDriver(in)
	stream := first(s.runners, ofKind(streaming))
	if stream == nil || ready.Write != nil || s.driver.InDoubt() || !slices.Equal(ready.Stop, []driver.RunnerID{stream.id}) {
		return ready
	}
	joined := s.stepRealDriver(driver.Finished{Runner: stream.id, Outcome: driver.Failed{Err: context.Canceled}, Parts: s.draft.Parts})
	ready.Write = joined.Write
	ready.Start = append(ready.Start, joined.Start...)
	return ready
}

// runAgain starts the command that recovery has found ended, in the place of attaching to it.
func runAgain(s *sim, in driver.Input) driver.Ready {
	ready := s.stepRealDriver(in)
	for i, r := range ready.Start {
		call, _ := r.Work.(driver.RunCall)
		if call.Reattach && !s.env.Draining && !s.driver.Joining() {
			call.Reattach = false
			ready.Start[i].Work = call
		}
	}
	return ready
}

// releaseEarly releases a command's tree while its result is being written.
func releaseEarly(s *sim, in driver.Input) driver.Ready {
	ready := s.stepRealDriver(in)
	write, _ := ready.Write.(driver.Append)
	if c := s.ledger.inDoubt(); c != nil && slices.ContainsFunc(write.Events, is[session.ToolSettled]) {
		ready.Release = append(ready.Release, c.marker)
	}
	return ready
}

// forgetRelease releases nothing.
func forgetRelease(s *sim, in driver.Input) driver.Ready {
	ready := s.stepRealDriver(in)
	ready.Release = nil
	return ready
}

// forgetUnsaved takes a failed checkpoint for any other error, which a stop excuses.
func forgetUnsaved(s *sim, in driver.Input) driver.Ready {
	finished, _ := in.(driver.Finished)
	if failed, _ := finished.Outcome.(driver.Failed); failed.Unsaved {
		failed.Unsaved = false
		finished.Outcome = failed
		in = finished
	}
	return s.stepRealDriver(in)
}

// stopInsteadOfLeave has a hand-over treat commands as a drain does.
func stopInsteadOfLeave(s *sim, in driver.Input) driver.Ready {
	env := s.env
	env.HandOver = false
	return s.driver.Step(env, in)
}
