package lifecycle_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// disk is what survives a crash.
type disk struct {
	journal  []session.Event
	snapshot []byte
	note     lifecycle.Note
	listed   bool
	erased   bool
	// replayed is the whole journal, folded by Apply alone.
	replayed lifecycle.State
}

// coordinator is what does not. It keeps to the ways of the real one.
type coordinator struct {
	state   *lifecycle.State // nil while the session is out of memory
	backlog []lifecycle.Command
	doubt   *doubt
	join    *join
	draft   *lifecycle.Streaming
	drained bool
	erasing bool
	// rebill means that a bill was due while one was under way.
	rebill bool
	// polled holds the delegations that were polled since the last join began.
	polled []string
	// dying means that the host has crashed in the middle of this move.
	dying bool
}

type doubt struct {
	lifecycle.Decision
	cmd            lifecycle.Command
	queued, landed bool
}

type join struct {
	lifecycle.Joined
	all             bool
	wanted, reached reach
}

func (c *coordinator) unwritten() bool { return len(c.backlog) > 0 || c.doubt != nil || c.join != nil }

// activate loads the session if it is out of memory, and recovers it.
func (s *sim) activate() {
	if s.state != nil {
		return
	}
	s.state = &lifecycle.State{}
	if s.snapshot != nil {
		s.must(json.Unmarshal(s.snapshot, s.state) == nil, ruleReplay, "the snapshot cannot be read")
		s.reach("snapshot and tail")
	}
	s.must(same(replay(s.state, s.journal), &s.replayed), ruleReplay, "snapshot plus tail is not the full replay")
	s.env.Epoch++
	if s.ledger.cancelling {
		s.stopChildren(s.ledger.all)
	}
	s.report(lifecycle.Recover{Ended: s.calm || len(s.state.Markers()) == 0 || s.chance(80)})
}

// command commits a client's command, which may not overtake the backlog.
func (s *sim) command(cmd lifecycle.Command) error {
	if err := s.flush(); err != nil {
		return err
	}
	return s.commit(cmd, false)
}

// report commits a command that has no client to try it again.
func (s *sim) report(cmd lifecycle.Command) {
	s.activate()
	s.backlog = append(s.backlog, cmd)
	s.nudge()
}

func (s *sim) nudge() { _ = s.flush() }

func (s *sim) flush() error {
	s.activate()
	if s.dying || s.doubt != nil && s.faults > 0 && s.chance(40) {
		return session.ErrUnavailable
	}
	if d := s.doubt; d != nil {
		s.doubt = nil
		if d.landed && d.queued {
			s.backlog = s.backlog[1:]
		}
		if d.landed {
			s.adopt(d.Decision, d.cmd)
		}
	}
	for ; len(s.backlog) > 0; s.backlog = s.backlog[1:] {
		if err := s.commit(s.backlog[0], true); errors.Is(err, session.ErrUnavailable) {
			return err
		}
	}
	return nil
}

func (s *sim) commit(cmd lifecycle.Command, queued bool) error {
	d, err := s.consult(cmd)
	s.checkDecision(cmd, d, err)
	if err != nil {
		return err
	}
	s.beforeSync(s, d)
	if len(d.Events) > 0 && s.chance(s.faults) {
		s.doubt = &doubt{d, cmd, queued, s.appendBadly(cmd, d)}
		return session.ErrUnavailable
	}
	s.append(cmd, d.Events)
	s.adopt(d, cmd)
	return nil
}

func (s *sim) consult(cmd lifecycle.Command) (lifecycle.Decision, error) {
	s.env.Route = s.env.Reroute(&s.state.Info)
	d, err := s.decide(s.state, s.env, cmd)
	s.reached["decision"]++
	if s.print != nil {
		s.trace = append(s.trace, fmt.Sprintf("  %T at %v, owner %d", cmd, between(dawn, s.env.Now), s.env.Epoch))
		for _, line := range s.print.decision(d, err, s.env.Now) {
			s.trace = append(s.trace, "    "+line)
		}
	}
	// Comparing costs more than deciding, and most differences last.
	s.must(s.chance(80) || same(s.state, &s.replayed), ruleReplay, "Decide has changed its input, or had returned a state that its events do not give")
	return d, err
}

// appendBadly is an append that returns an error. It reports whether it landed.
func (s *sim) appendBadly(cmd lifecycle.Command, d lifecycle.Decision) bool {
	landed := s.chance(50)
	switch s.dying = s.chance(30); {
	case s.dying && landed:
		s.reach("crash after the sync")
		// The core clears a cancelled execution in the same append. Recovery must
		// not depend on that.
		if i := slices.IndexFunc(d.Events, is[session.Cancelled]); i >= 0 {
			d.Events = d.Events[:i+1]
		}
	case s.dying:
		s.reach("crash before the sync")
	case landed:
		s.reach("append in doubt")
	default:
		s.reach("append refused")
	}
	if _, recovering := cmd.(lifecycle.Recover); recovering && s.dying {
		s.reach("crash in recovery")
	}
	if landed {
		s.append(cmd, d.Events)
	}
	return landed
}

func (s *sim) append(cmd lifecycle.Command, events []session.Event) {
	for _, e := range events {
		s.enter(cmd, e)
		s.replayed.Apply(e)
		s.journal = append(s.journal, e)
		s.reached[e.Data.EventType()]++
	}
	s.note, s.listed = s.replayed.Note()
}

func (s *sim) adopt(d lifecycle.Decision, cmd lifecycle.Command) {
	report, joined := cmd.(lifecycle.Joined)
	s.drained = joined && s.join.all && s.env.Draining
	if joined {
		// More jobs may have gone while the append was in doubt.
		for _, job := range s.join.Gone[len(report.Gone):] {
			s.backlog = append(s.backlog, job)
		}
		s.join = nil
	}
	s.state = d.After
	if s.draft != nil && !s.state.Streaming(s.draft.Ticket) {
		s.draft = nil
	}
	for _, effect := range d.Effects {
		s.start(effect)
	}
}

func (s *sim) start(effect lifecycle.Effect) {
	switch e := effect.(type) {
	case lifecycle.AskModel:
		if s.join == nil {
			s.checkAsk(e.Ticket, false)
			s.draft = &lifecycle.Streaming{Ticket: e.Ticket}
			s.runners = append(s.runners, &runner{kind: streaming, ticket: e.Ticket})
			if s.ledger.title == "" && s.chance(30) {
				s.runners = append(s.runners, &runner{kind: titling})
			}
		}
	case lifecycle.Summarise:
		if s.join == nil {
			s.checkAsk(e.Ticket, true)
			s.runners = append(s.runners, &runner{kind: summarising, ticket: e.Ticket})
		}
	case lifecycle.PollChild:
		if s.join == nil {
			s.poll(e.Delegated)
		}
	case lifecycle.RestoreFiles:
		s.must(s.ledger.reverting && !s.running(ofKind(restoring)), ruleRevert, "files change with no record, or twice at once")
		s.runners = append(s.runners, &runner{kind: restoring})
	case lifecycle.RunCall:
		if s.join == nil {
			s.checkRun(e)
			s.runners = append(s.runners, &runner{kind: calling, ticket: e.Ticket, call: e})
		}
	case lifecycle.Bill:
		s.bill(e)
	case lifecycle.Stop:
		s.stop(e.All)
	case lifecycle.WakeAt:
		s.timers = append(s.timers, e.At)
		s.armed = e.At
	case lifecycle.Erase:
		s.checkErase()
		if !s.erasing {
			s.erasing = true
			s.runners = append(s.runners, &runner{kind: erasing})
		}
	default:
		panic(fmt.Sprintf("the simulated shell cannot start %T", effect))
	}
}

func (s *sim) stop(all bool) {
	s.signal(all)
	s.join.wanted = max(s.join.wanted, foregroundChildren)
	if all {
		s.join.wanted = allChildren
	}
}

// signal is stop for the session's own runners. Its children go on.
func (s *sim) signal(all bool) {
	s.polled = nil
	if s.join == nil {
		s.join = &join{Joined: lifecycle.Joined{Epoch: s.env.Epoch}}
	}
	s.join.all = s.join.all || all
	for _, r := range s.runners {
		r.asked = r.asked || r.kind != erasing && r.kind != billing && r.kind != restoring && (r.kind != watching || all)
	}
}

// afterMessage is what the coordinator does after every message.
func (s *sim) afterMessage() {
	if s.state != nil && s.env.Draining && !s.drained && (s.overdue || !s.running((*runner).hasEffects)) {
		s.signal(true)
	}
	// The flush may end one join and begin the next, so it comes before the last look.
	over := func() bool {
		return s.join != nil && !s.running(func(r *runner) bool { return r.asked }) && s.joinChildren()
	}
	if over() && s.flush() == nil && over() {
		joined := s.join.Joined
		joined.Stream = s.draft
		if err := s.commit(joined, false); err != nil && !errors.Is(err, session.ErrUnavailable) {
			s.join = nil
		}
		s.haunt(lifecycle.Joined{Epoch: joined.Epoch})
	}
	if s.dying {
		s.crash()
	}
}
