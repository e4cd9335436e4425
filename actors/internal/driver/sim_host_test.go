package driver_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// disk is what survives a crash.
type disk struct {
	journal []session.Event
	// epoch is that of the journal's last append.
	epoch      uint64
	stateCache []byte
	note       lifecycle.Note
	listed     bool
	erased     bool
	// replayed is the whole journal, folded by Apply alone.
	replayed lifecycle.State
}

// memory is what does not. Like the real coordinator, the simulation only carries out
// what the driver asks for.
type memory struct {
	driver *driver.Driver // nil while the session is out of memory
	state  *lifecycle.State
	// decided holds the decisions of the latest step. The last may be on its way to the disk.
	decided []decision
	// draft is the text of the stream under way.
	draft    lifecycle.Streaming
	retryDue bool
	erasing  bool
	// polled holds the delegations that were polled since the last join began.
	polled []string
	// crashed means that the host has crashed in the middle of this move.
	crashed bool
	// foreign says that the previous owner was another node.
	foreign bool
	checkout
}

var errDisk = errors.New("the disk has failed")

func (m *memory) unwritten() bool { return m.driver != nil && m.driver.Unwritten() }

// activate loads the session if it is out of memory, and recovers it.
func (s *sim) activate() {
	if s.driver != nil {
		return
	}
	s.state = &lifecycle.State{}
	if s.stateCache != nil {
		s.must(json.Unmarshal(s.stateCache, s.state) == nil, ruleReplay, "the state cache cannot be read")
		s.reach("state cache and tail")
	}
	for _, e := range s.journal[s.state.Next:] {
		s.state.Apply(e)
	}
	s.must(same(s.state, &s.replayed), ruleReplay, "the state cache plus the tail is not the full replay")
	s.env.Epoch++
	s.staleRoute = s.staleRoute || s.managed // Only an open checkout tells whether it was made anew.
	s.driver = driver.New(s.state, s.consult)
	s.foreign = !s.settling && s.chance(10)
	s.send(driver.Recover{Foreign: s.foreign})
	// Requests wait for the recovery, so nothing can come between.
	if i := slices.IndexFunc(s.runners, ofKind(endingLeftovers)); i >= 0 {
		s.must(!s.driver.Recovered(), ruleRecovery, "it is decided before the previous owner's work has ended")
		s.end(s.runners[i])
	}
	s.must(s.driver.Recovered(), ruleSettles, "the recovery does not end")
}

func (s *sim) command(cmd lifecycle.Command) error { return s.send(driver.Submit{Command: cmd}).Err }
func (s *sim) flush() error                        { return s.send(driver.Flush{}).Err }
func (s *sim) report(cmd lifecycle.Command)        { s.send(driver.Report{Command: cmd}) }
func (s *sim) wake()                               { s.send(driver.Wake{}) }

func (s *sim) retryWrite() {
	if s.driver != nil {
		s.retryDue = false
		s.send(driver.Retry{})
	}
}

// send gives the driver an input, and carries out what it asks for until it is done.
func (s *sim) send(in driver.Input) (reply *driver.Reply) {
	s.activate()
	for in != nil {
		s.decided = s.decided[:0]
		ready := s.stepDriver(s, in)
		s.state = s.driver.State()
		s.must(s.erased || s.driver.InDoubt() || s.state.Next == s.replayed.Next, ruleResolve, "the state is not that of the journal")
		s.carryOut(ready)
		for _, v := range s.decided {
			s.checkDecision(v)
		}
		if ready.Reply != nil {
			s.must(reply == nil, ruleSettles, "a request is answered twice")
			reply = ready.Reply
		}
		in = s.write(ready.Write)
	}
	return reply
}

// consult is the driver's Decide.
func (s *sim) consult(state *lifecycle.State, env lifecycle.Env, cmd lifecycle.Command) (lifecycle.Decision, error) {
	d, err := s.decide(state, env, cmd)
	s.decided = append(s.decided, decision{d, cmd, err})
	s.reached["decision"]++
	if s.print != nil {
		s.trace = append(s.trace, fmt.Sprintf("  %T at %v, owner %d", cmd, lifecycletest.Between(startTime, env.Now), env.Epoch))
		for _, line := range s.print.Decision(d, err, env.Now) {
			s.trace = append(s.trace, "    "+line)
		}
	}
	s.must(state.Next == s.replayed.Next, ruleResolve, "a command is decided on a state that is behind the journal")
	// Comparing costs more than deciding, and most differences last.
	s.must(s.chance(80) || same(state, &s.replayed), ruleReplay, "Decide has changed its input, or had returned a state that its events do not give")
	return d, err
}

func (s *sim) carryOut(ready driver.Ready) {
	if s.driver.Joining() {
		s.polled = nil
	}
	for _, r := range ready.Start {
		s.start(r)
	}
	for _, r := range s.runners {
		r.leaving = r.leaving || slices.Contains(ready.Leave, r.id)
		if slices.Contains(ready.Stop, r.id) {
			r.asked = true
			r.stoppedByHandOver = s.env.HandOver && s.driver.OnlyDraining()
		}
	}
	for _, marker := range ready.Release {
		s.release(marker)
	}
	for _, at := range ready.WakeAt {
		s.timers = append(s.timers, at)
		s.armed = at
	}
	s.retryDue = s.retryDue || ready.Retry != nil
}

func (s *sim) write(w driver.Write) driver.Input {
	switch w := w.(type) {
	case driver.Append:
		return driver.Appended{Err: s.tryAppend(s.decided[len(s.decided)-1].cmd, w.Events)}
	case driver.ReadHead:
		if s.crashed || s.faults > 0 && s.chance(40) {
			return driver.Head{Err: errDisk}
		}
		return driver.Head{Epoch: s.epoch, Next: s.replayed.Next}
	case driver.EraseJournal:
		if s.crashed || s.chance(s.faults) {
			s.reach("erasure failed")
			return driver.JournalErased{Err: errDisk}
		}
		s.erased = true
		s.reach("erased")
		return driver.JournalErased{}
	}
	return nil
}

// tryAppend may fail, with the events on disk or not, and may take the host with it.
func (s *sim) tryAppend(cmd lifecycle.Command, events []session.Event) error {
	if s.crashed {
		return errDisk
	}
	if joined, ok := cmd.(lifecycle.Joined); ok {
		s.keepOldReport(lifecycle.Joined{Epoch: joined.Epoch})
	}
	if !s.chance(s.faults) {
		s.append(cmd, events)
		return nil
	}
	landed := s.chance(50)
	s.crashed = s.chance(30)
	switch {
	case s.crashed && landed:
		s.reach("crash after the sync")
		// The core clears a cancelled execution in the same append. Recovery must
		// not depend on that.
		if i := slices.IndexFunc(events, is[session.Cancelled]); i >= 0 {
			events = events[:i+1]
		}
	case s.crashed:
		s.reach("crash before the sync")
	case landed:
		s.reach("append in doubt")
	default:
		s.reach("append refused")
	}
	if _, recovering := cmd.(lifecycle.Recover); recovering && s.crashed {
		s.reach("crash in recovery")
	}
	if landed {
		s.append(cmd, events)
	}
	return errDisk
}

func (s *sim) append(cmd lifecycle.Command, events []session.Event) {
	for _, e := range events {
		s.enter(cmd, e)
		s.replayed.Apply(e)
		s.journal = append(s.journal, e)
		s.reached[e.Data.EventType()]++
	}
	s.epoch = s.env.Epoch
	s.note, s.listed = s.replayed.Note()
}
