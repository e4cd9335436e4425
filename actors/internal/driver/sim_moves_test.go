package driver_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// move is one thing that can happen next. A history multiplies its weight by
// least, or by more.
type move struct {
	name          string
	weight, least int
	do            func(*sim)
}

var moves = []move{
	{"prompt", 8, 1, func(s *sim) { s.admit(s.newPrompt(), nil) }},
	{"prepare a prompt", 1, 0, func(s *sim) {
		s.activate()
		s.start(s.driver.StartPreparing())
	}},
	{"send a prompt again", 3, 0, (*sim).retry},
	{"drop", 1, 0, func(s *sim) { _ = s.command(lifecycle.DropItem{Item: s.someItem()}) }},
	{"change a delivery", 1, 0, func(s *sim) {
		_ = s.command(lifecycle.ChangeDelivery{Item: s.someItem(), Delivery: pick(s, session.Steer, session.Queue)})
	}},
	{"change the session", 1, 0, func(s *sim) {
		_ = s.command(lifecycle.Change{Title: new("title"), Metadata: json.RawMessage(`{"a":1}`), Rules: &[]session.Rule{}, Archived: new(s.chance(50))})
	}},
	{"change a setting", 2, 0, (*sim).changeSetting},
	{"change a budget", 3, 0, (*sim).changeBudget},
	{"revert", 3, 0, (*sim).revert},
	{"answer", 4, 1, (*sim).answer},
	{"interrupt", 3, 0, (*sim).interrupt},
	{"resume", 3, 1, func(s *sim) { _ = s.command(lifecycle.Resume{Release: s.chance(70)}) }},
	{"delete", 1, 0, func(s *sim) {
		if s.chance(20) {
			_ = s.command(lifecycle.Delete{})
		}
	}},

	{"a runner ends", 40, 1, (*sim).endRunner},
	{"a child ends", 4, 1, (*sim).endChild},
	{"a child takes a step", 1, 0, func(s *sim) { _ = s.command(lifecycle.UseTree{Total: session.TreeSteps}) }},
	{"the model writes", 5, 0, (*sim).streamText},
	{"a command starts or exits", 8, 1, (*sim).advanceCommand},
	{"the keeper loses its trees", 1, 0, (*sim).loseTrees},
	{"a runner is lost", 1, 0, (*sim).loseRunner},
	{"an old report comes", 4, 0, (*sim).sendOldReport},

	{"a timer fires", 3, 1, (*sim).fire},
	{"sweep", 2, 1, (*sim).sweep},
	{"retry the write", 2, 1, (*sim).retryWrite},
	{"read the session", 1, 0, func(s *sim) { s.send(driver.Settle{}) }},
	{"the config files change", 2, 0, func(s *sim) { s.staleRoute = true }},
	{"the clock jumps", 2, 0, func(s *sim) { s.env.Now += pick[session.Millis](s, 1, 700, 5000, -3000, 4_000_000) }},
	{"save the state cache", 1, 0, (*sim).saveStateCache},
	{"passivate", 2, 0, (*sim).passivate},
	{"drain", 2, 0, (*sim).drain},
	{"crash", 2, 0, (*sim).crash},
	{"the host leaves a command", 20, 0, (*sim).leaveCommand},
}

// taskMoves are for the histories of [hasTasks].
var taskMoves = []move{
	{"a schedule fires", 4, 0, (*sim).fireSchedule},
	{"the checkout is made anew", 2, 0, (*sim).rebuild},
	{"a call with effects is stopped", 20, 0, (*sim).stopCall},
}

func (s *sim) newPrompt() session.Admitted {
	p := session.Admitted{
		Item: "P" + strconv.Itoa(len(s.sent)), Delivery: pick(s, session.Steer, session.Queue), Digest: "first", Wake: s.chance(75),
	}
	if s.chance(25) {
		p.Kind = pick(s, session.SyntheticItem, session.CompactionItem, session.MoveItem, session.ShellItem)
	}
	if p.Kind == session.MoveItem {
		p.Input.Move = &session.Location{Directory: "/" + p.Item}
	}
	s.sent = append(s.sent, p)
	return p
}

func (s *sim) someItem() string {
	if len(s.ledger.inbox) > 0 && s.chance(70) {
		return pick(s, s.ledger.inbox...).Item
	}
	return "P" + strconv.Itoa(s.rng.IntN(len(s.sent)+1))
}

func (s *sim) retry() {
	id := s.someItem()
	if i := slices.IndexFunc(s.sent, func(p session.Admitted) bool { return p.Item == id }); i >= 0 {
		p := s.sent[i]
		p.Wake, p.Digest = s.chance(75), pick(s, p.Digest, p.Digest, "other")
		s.admit(p, nil)
	}
}

func (s *sim) admit(p session.Admitted, firing *lifecycle.Firing) {
	if s.flush() != nil {
		return
	}
	cmd := lifecycle.Admit{Admitted: p, Firing: firing}
	if s.chance(10) {
		cmd.Switch = s.someSwitch()
	}
	if prior := s.ledger.item(p.Item); prior != nil {
		cmd.Prior = prior.Digest
	}
	if s.command(cmd) == nil {
		s.acknowledge(p)
	}
}

func (s *sim) answer() {
	cmd := lifecycle.Answer{Request: "per_none", Answer: session.Answer{Decision: session.Once}}
	if r := s.ledger.request(); r != nil {
		cmd.Request, cmd.Known, cmd.Answer.Choices = r.ID, true, make([][]string, len(r.Questions))
	}
	if !s.settling {
		cmd.Answer.Decision = pick(s, session.Once, session.Once, session.Always, session.Reject, session.Reject)
		cmd.Answer.Feedback = pick(s, "", "no")
	}
	_ = s.command(cmd)
}

func (s *sim) interrupt() {
	s.activate()
	before := slices.Clone(s.runners)
	reply := s.send(driver.Interrupt{Resume: s.chance(25), Drop: s.chance(20), All: s.chance(25)})
	if errors.Is(reply.Err, session.ErrNotFound) {
		return
	}
	if reply.Err != nil {
		s.reach("interrupt not journaled")
	}
	goesOn := func(r *runner) bool { return (r.works() || r.kind == preparing) && !r.asked }
	s.must(!slices.ContainsFunc(before, goesOn), ruleInterrupt, "work goes on after the answer")
}

// fire loses a timer's wake, or sends it, at times twice or too early.
func (s *sim) fire() {
	if len(s.timers) == 0 {
		return
	}
	at := s.timers[0]
	if s.chance(80) {
		s.timers = s.timers[1:]
	}
	if s.chance(20) {
		s.reach("lost wake")
		return
	}
	s.env.Now = max(s.env.Now, at-pick[session.Millis](s, 0, 0, 1))
	s.wake()
}

// sweep knows the session only by the recovery index.
func (s *sim) sweep() {
	seated := s.note.Queued != nil && !s.env.Seat.Lacking
	if s.listed && (!s.note.Rests(s.note.Due, nil) || seated || s.note.Paused != nil) {
		s.wake()
	}
}

func (s *sim) saveStateCache() {
	if s.state != nil {
		var err error
		s.stateCache, err = json.Marshal(s.state)
		s.must(err == nil, ruleReplay, "the state has no JSON")
	}
}

func (s *sim) passivate() {
	if s.driver == nil || !s.driver.Idle(false) || s.env.Draining || s.seatUndecided() {
		return
	}
	s.must(len(s.runners) == 0, ruleJoin, "the session leaves memory while a runner works")
	s.must(s.ledger.phase() != session.Running, ruleSettles, "a running session has nothing that keeps it in memory")
	if s.chance(30) {
		s.saveStateCache()
	}
	s.memory = memory{}
	s.reach("passivation")
}

// drain takes a shutdown one stage on: the signal, the deadline, the exit. Clients'
// commands are taken all along, as a passive host takes them.
func (s *sim) drain() {
	switch {
	case !s.env.Draining:
		s.env.Draining, s.env.Leaving = true, true
		s.env.HandOver = s.chance(50)
		s.retryWrite()
	case len(s.runners) > 0 || s.unwritten():
		s.env.Overdue = true
		s.retryWrite()
	default:
		s.checkExit()
		s.checkExitOfTrees()
		s.reach("clean exit")
		s.crash()
	}
}

func (s *sim) crash() {
	for _, r := range s.runners {
		s.keepOldReport(s.outcome(r))
	}
	s.memory = memory{}
	s.runners, s.timers, s.armed, s.results = nil, nil, 0, nil
	s.env.Draining, s.env.Leaving, s.env.Overdue, s.env.HandOver = false, false, false, false
	s.outliveHost()
}
