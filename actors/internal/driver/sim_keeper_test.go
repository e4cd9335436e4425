package driver_test

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// keeper holds the trees of commands. It survives the host.
type keeper struct {
	trees    map[string]*tree
	reserved int
	// reattaches says that the history's commands run under a keeper. Without one, each
	// stands for any other tool with effects.
	reattaches bool
}

type treeState int

const (
	treeReserved treeState = iota
	treeRunning
	treeExited
	treeKilled
)

type tree struct {
	state treeState
	// orphan says that the host has died without owing the keeper a release: no journal
	// names the tree. The next host's sweep finds those.
	orphan bool
}

// held reports whether a host could go on with the tree.
func (k *keeper) held(marker string) bool {
	return k.trees[marker] != nil && k.trees[marker].state != treeKilled
}

var keeperGoals = []string{
	rowReattached, "reattached before the fork", "reattached after the exit", "job reattached", "a third crash in one command",
	"keeper lost", "command lost while its host lives", "window expired", "foreign owner of a tree",
	"command handed over", "job handed over", "stop of a tree that was left", "output of a killed command",
}

func (s *sim) reserve() string {
	if !s.reattaches || s.chance(20) {
		return ""
	}
	s.reserved++
	marker := "tree_" + strconv.Itoa(s.reserved)
	s.trees[marker] = &tree{}
	return marker
}

func isReserved(marker string) bool { return strings.HasPrefix(marker, "tree_") }

// perform begins the effect of a call.
func (s *sim) perform(call string) {
	s.must(!slices.Contains(s.performed, call), ruleCallOrder, "the effect is repeated")
	s.performed = append(s.performed, call)
}

// fork starts the command of a runner that has not done so yet.
func (s *sim) fork(r *runner) {
	if !r.durable || r.forked {
		return
	}
	r.forked = true
	t := s.trees[r.call.Marker]
	if t == nil || r.call.Reattach && t.state != treeReserved {
		return
	}
	s.perform(r.call.Call.ID)
	t.state = treeRunning
}

// advanceCommand takes the command in doubt one stage on, whether or not a host is there.
func (s *sim) advanceCommand() {
	if r := first(s.runners, func(r *runner) bool { return r.durable && !r.forked }); r != nil {
		s.fork(r)
	} else if c := s.ledger.inDoubt(); c != nil && s.held(c.marker) && s.trees[c.marker].state == treeRunning {
		s.trees[c.marker].state = treeExited
	}
}

// leaveCommand crashes or drains a host that has a tree, which a fair mix seldom does.
func (s *sim) leaveCommand() {
	if !slices.ContainsFunc(s.replayed.Markers(), s.held) {
		return
	}
	if s.chance(60) {
		s.advanceCommand()
	}
	if s.env.Draining || s.chance(40) {
		s.drain()
		return
	}
	for n := pick(s, 1, 1, 1, lifecycle.MaxCrashes); n > 0 && !s.erased; n-- {
		s.crash()
		s.activate()
	}
}

// handOverCommand begins an upgrade while r's command runs, and lets the runners leave their
// trees before another move can spoil that. Then the host exits, or an interrupt comes first.
func (s *sim) handOverCommand(r *runner) {
	s.fork(r)
	s.env.Draining, s.env.Leaving, s.env.HandOver = true, true, true
	s.retryWrite()
	for range len(s.runners) {
		s.endRunner()
	}
	pick(s, s.drain, s.drain, s.interrupt)()
}

// loseTrees is a keeper that dies, or one that ends every tree at its lease's deadline.
func (s *sim) loseTrees() {
	if s.chance(50) {
		s.reach("keeper lost")
		clear(s.trees)
		return
	}
	for _, t := range s.trees {
		t.state = treeKilled
	}
}

// outliveHost is what becomes of the trees between two hosts.
func (s *sim) outliveHost() {
	for marker, t := range s.trees {
		t.orphan = !s.ledger.names(marker)
	}
	if s.chance(30) {
		s.advanceCommand()
	}
	if len(s.trees) > 0 && s.chance(10) {
		s.reach("window expired")
		clear(s.trees)
	}
}

func (l *ledger) names(marker string) bool {
	c := l.inDoubt()
	return c != nil && c.marker == marker || slices.Contains(l.jobs, marker)
}

// mayReattach is the oracle's account of the trees that a recovery must spare.
func (s *sim) mayReattach(marker string) bool {
	l := &s.ledger
	c := l.inDoubt()
	poisonous := c != nil && c.marker == marker && c.unreported >= lifecycle.MaxUnreported
	return !s.foreign && !l.deleting && (!l.cancelling || l.cancelled) && !poisonous
}

func (s *sim) endLeftovers(work driver.EndLeftovers) driver.Outcome {
	found := driver.Leftovers{Ended: s.settling || s.chance(80)}
	for _, marker := range work.Markers {
		t := s.trees[marker]
		spare := slices.Contains(work.Spare, marker)
		s.must(!s.held(marker) || spare || !s.mayReattach(marker), ruleReattach, "a tree that could go on is ended")
		s.must(!spare || s.mayReattach(marker), ruleNoProcess, "a tree that must end is spared")
		switch {
		case t == nil:
		case spare && s.held(marker):
			found.Held = append(found.Held, marker)
			if t.state == treeRunning {
				found.Running = append(found.Running, marker)
			}
		default:
			if s.foreign {
				s.reach("foreign owner of a tree")
			}
			if c := s.ledger.inDoubt(); c != nil && c.marker == marker && t.state != treeReserved {
				found.Cut = []lifecycle.CallFinished{soFar(lifecycle.Ticket{Call: c.Call.ID})}
			}
			t.state = treeKilled
		}
	}
	return found
}

func soFar(t lifecycle.Ticket) lifecycle.CallFinished {
	return lifecycle.CallFinished{Ticket: t, Result: session.Result{Output: []string{"so far"}}}
}

// leaveOrLose returns the outcome of a runner that does not see the end of its tree, or nil.
func (s *sim) leaveOrLose(r *runner) driver.Outcome {
	if r.leaving && (r.asked || s.chance(80)) {
		return driver.Left{}
	}
	s.fork(r)
	if r.durable && !s.held(r.call.Marker) {
		s.reach("command lost while its host lives")
		return driver.Failed{Err: errors.New("the keeper was lost"), Cut: []lifecycle.CallFinished{soFar(r.ticket)}}
	}
	return nil
}

// finalize is a runner's finalizer. It stops the tree, unless that is left or goes on as a job.
func (s *sim) finalize(r *runner, outcome driver.Outcome) {
	t := s.trees[r.call.Marker+r.job]
	reported, _ := outcome.(driver.Reported)
	finished, done := reported.Command.(lifecycle.CallFinished)
	_, left := outcome.(driver.Left)
	switch {
	case t == nil, left, t.state == treeKilled:
	case done && finished.Job != nil:
		t.state = treeRunning
	case done, r.job != "" && !r.asked && !r.stray:
		t.state = treeExited
	default:
		s.checkMayKill(r, outcome)
		t.state = treeKilled
	}
}

// checkMayKill is for a runner that ends its tree.
func (s *sim) checkMayKill(r *runner, outcome driver.Outcome) {
	_, lost := outcome.(driver.Failed)
	s.must(!r.stoppedByHandOver || lost || r.stray, ruleReattach, "a hand-over ends a tree")
}

// checkTakenUp is for a runner that gets its tree from the keeper.
func (s *sim) checkTakenUp(marker string) {
	s.must(!s.running(func(r *runner) bool { return r.call.Marker+r.job == marker }), ruleReattach, "a tree has two runners")
	switch t := s.trees[marker]; {
	case s.env.HandOver:
		s.reach("stop of a tree that was left")
	case s.ledger.inDoubt() == nil || s.ledger.inDoubt().marker != marker:
		s.reach("job reattached")
	case t != nil && t.state == treeReserved:
		s.reach("reattached before the fork")
	case t != nil && t.state == treeExited:
		s.reach("reattached after the exit")
	}
}

func (s *sim) release(marker string) {
	s.must(s.erased || !s.ledger.names(marker), ruleRelease, "the journal still needs the tree")
	t := s.trees[marker]
	s.must(t == nil || t.state != treeRunning || s.erased, ruleNoProcess, "the journal is done with a tree that nobody has ended")
	delete(s.trees, marker)
}

// checkUnknown is for a call that is settled as unknown.
func (s *sim) checkUnknown(cmd lifecycle.Command, c *call, result session.Result) {
	s.must(!s.held(c.marker) || s.neverRan(cmd), ruleReattach, "the keeper holds the command of an unknown call")
	var cut []lifecycle.CallFinished
	switch cmd := cmd.(type) {
	case lifecycle.Recover:
		cut = cmd.Cut
	case lifecycle.Joined:
		cut = cmd.Cut
	}
	if i := slices.IndexFunc(cut, func(f lifecycle.CallFinished) bool { return f.Call == c.Call.ID }); i >= 0 && c.marker != "" {
		s.must(slices.Equal(result.Output, cut[i].Result.Output), ruleHistory, "a killed command has lost its output")
		s.reach("output of a killed command")
	}
}

// neverRan excuses a call that never got a runner, because a stop had begun when its start was synced.
func (s *sim) neverRan(cmd lifecycle.Command) bool {
	joined, ok := cmd.(lifecycle.Joined)
	return ok && (joined.Lost != "" || !s.env.HandOver) && s.trees[s.ledger.inDoubt().marker].state == treeReserved
}

// checkTrees holds while the session is in memory, and the journal has taken everything.
func (s *sim) checkTrees() {
	for _, marker := range slices.Sorted(maps.Keys(s.trees)) {
		t := s.trees[marker]
		attended := s.running(func(r *runner) bool { return r.call.Marker+r.job == marker })
		s.must(t.orphan || attended || s.ledger.names(marker), ruleRelease, "a tree is never released")
		s.must(t.state != treeRunning || t.orphan || attended || s.env.HandOver, ruleNoProcess, "nothing looks after a running tree")
	}
}

// checkExitOfTrees is for a host that exits cleanly.
func (s *sim) checkExitOfTrees() {
	for _, marker := range slices.Sorted(maps.Keys(s.trees)) {
		t := s.trees[marker]
		if s.state == nil || t.state != treeRunning || t.orphan {
			continue
		}
		s.must(s.env.HandOver, ruleNoProcess, "a tree outlives a drain")
		if slices.Contains(s.ledger.jobs, marker) {
			s.reach("job handed over")
		} else {
			s.reach("command handed over")
		}
	}
}

func (s *sim) countReattach(d session.Recovered) {
	c := s.ledger.inDoubt()
	c.reattaches++
	if c.reattaches == lifecycle.MaxCrashes {
		s.reach("a third crash in one command")
	}
	if !d.Running {
		c.unreported++
	}
}
