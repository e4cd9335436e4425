package lifecycle_test

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// TestScenarios runs the files in testdata. A scenario begins with "given", whose
// arguments set the policy, and whose lines are commands that run in silence on a
// new session. The other commands are those of [verbs]. After -rewrite, read
// every changed line against the comment above it.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		var s *scenario
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			line := args{t, d.Pos, d.CmdArgs, map[string]bool{}}
			if d.Cmd == "given" {
				s = given(line, d.Input)
			} else {
				s.run(d.Cmd, line)
			}
			output := strings.Join(append(s.lines, s.print.State(s.state)), "\n")
			s.lines = nil
			return output
		})
	})
}

const (
	sessionID                = "ses_1"
	startTime session.Millis = 1_700_000_000_000
)

var create = lifecycle.Create{ID: sessionID, Setup: session.Setup{Directory: "/project"}}

// scenario is the least of a shell: every append lands, and the file says what
// the world does.
type scenario struct {
	env     lifecycle.Env
	state   *lifecycle.State
	journal []session.Event
	// tickets holds all that were given out, by call. The stream's are under "".
	tickets map[string][]lifecycle.Ticket
	calls   int
	last    lifecycle.Command
	err     error
	// basis is the state at the last "plan".
	basis *lifecycle.State
	// bill is the latest that was started.
	bill     lifecycle.Bill
	standing lifecycle.Standing
	// stale says that the files behind the route are due to be read again.
	stale bool
	// checkout is what there is to tell of a managed workspace, if one is open.
	checkout *lifecycle.Notice

	print *lifecycletest.Printer
	lines []string
}

func given(a args, setup string) *scenario {
	s := &scenario{state: &lifecycle.State{}, tickets: map[string][]lifecycle.Ticket{}, print: lifecycletest.NewPrinter()}
	s.env = lifecycle.Env{Now: startTime, Epoch: 1, Policy: &lifecycle.Policy{
		MaxInbox: a.number("inbox", 8), MaxSteps: a.number("steps", 8), MaxRepeats: a.number("repeats", 8),
		MaxAttempts: a.number("attempts", 8), MinRetryDelay: time.Second, MaxRetryDelay: 10 * time.Second,
		MaxAge: 24 * time.Hour, ContinueUnknown: a.has("continue-unknown"),
		MaxTree:     lifecycle.Totals{Subagents: a.number("tree", 64), Steps: a.number("tree", 64), Jobs: a.number("tree", 64)},
		MaxChildren: a.number("children", 8), AutoCompact: !a.has("no-auto-compact"),
	}}
	s.env.Budget = session.Budget{Steps: int64(a.number("budget-steps", 0))}
	s.env.Standing = func(*lifecycle.State) lifecycle.Standing { return s.standing }
	made := session.Setup{Directory: create.Setup.Directory, Parent: a.text("parent")}
	var fallbacks []session.ModelRef
	for _, id := range a.values("fallbacks") {
		fallbacks = append(fallbacks, session.ModelRef{ID: id})
	}
	steps, compactAt := a.number("agent-steps", 0), a.number("compact-at", 0)
	s.env.Reroute = func(info *session.Info) lifecycle.Route {
		return lifecycle.Route{
			Stale: s.stale, Agent: info.Agent, Model: info.Model, Steps: steps, CompactAt: int64(compactAt), Fallbacks: fallbacks,
			CheckedOut: s.checkout != nil, Notice: s.checkout,
		}
	}
	s.decide(lifecycle.Create{ID: create.ID, Setup: made, Seeding: a.has("seeding")})
	a.done()
	for line := range strings.Lines(setup) {
		verb, list, err := datadriven.ParseLine(strings.TrimSpace(line))
		if err == nil {
			s.run(verb, args{a.t, a.pos, list, map[string]bool{}})
		}
		if err := errors.Join(err, s.err); err != nil {
			a.t.Fatalf("%s: %q: %v", a.pos, line, err)
		}
	}
	s.lines = nil
	return s
}

func (s *scenario) run(verb string, a args) {
	if verbs[verb] == nil {
		a.t.Fatalf("%s: there is no command %q", a.pos, verb)
	}
	if cmd := verbs[verb](s, a); cmd != nil {
		s.decide(cmd)
	}
	a.done()
}

func (s *scenario) decide(cmd lifecycle.Command) {
	s.env.Route = s.env.Reroute(&s.state.Info)
	d, err := lifecycle.Decide(s.state, s.env, cmd)
	s.last, s.err = cmd, err
	s.lines = append(s.lines, s.print.Decision(d, err, s.env.Now)...)
	if err != nil {
		return
	}
	s.state, s.journal = d.After, append(s.journal, d.Events...)
	for _, effect := range d.Effects {
		switch e := effect.(type) {
		case lifecycle.AskModel:
			s.tickets[""] = append(s.tickets[""], e.Ticket)
		case lifecycle.Summarise:
			s.tickets[""] = append(s.tickets[""], e.Ticket)
		case lifecycle.Bill:
			s.bill = e
		case lifecycle.RunCall:
			s.tickets[e.Call.ID] = append(s.tickets[e.Call.ID], e.Ticket)
		}
	}
}

// ticket returns a call's latest ticket, or with "late" the one before it.
func (s *scenario) ticket(call string, a args) lifecycle.Ticket {
	call = s.print.ID(call)
	i := len(s.tickets[call]) - 1
	if a.has("late") {
		i--
	}
	if i < 0 {
		a.t.Fatalf("%s: no such work was started: %q", a.pos, call)
	}
	return s.tickets[call][i]
}

func (s *scenario) say(format string, values ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, values...))
}

func replay(s *lifecycle.State, journal []session.Event) *lifecycle.State {
	for _, e := range journal[s.Next:] {
		s.Apply(e)
	}
	return s
}

// args are a command's arguments. One that nothing reads fails the test, so that
// a typo cannot weaken a scenario.
type args struct {
	t    *testing.T
	pos  string
	list []datadriven.CmdArg
	read map[string]bool
}

// word returns the ith argument, which has no value.
func (a args) word(i int) string {
	if i >= len(a.list) {
		a.t.Fatalf("%s: argument %d is missing", a.pos, i+1)
	}
	a.read[a.list[i].Key] = true
	return a.list[i].Key
}

func (a args) values(key string) []string {
	for _, arg := range a.list {
		if arg.Key == key {
			a.read[key] = true
			return arg.Vals
		}
	}
	return nil
}

func (a args) has(key string) bool {
	a.values(key)
	return a.read[key]
}

func (a args) text(key string) string { return strings.Join(a.values(key), ", ") }

func (a args) number(key string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(a.text(key), strconv.Itoa(otherwise)))
	if err != nil {
		a.t.Fatalf("%s: %v", a.pos, err)
	}
	return n
}

func (a args) millis(key string) session.Millis {
	d, err := time.ParseDuration(cmp.Or(a.text(key), "0s"))
	if err != nil {
		a.t.Fatalf("%s: %v", a.pos, err)
	}
	return session.Millis(d.Milliseconds())
}

func (a args) done() {
	for _, arg := range a.list {
		if !a.read[arg.Key] {
			a.t.Fatalf("%s: nothing reads the argument %q", a.pos, arg.Key)
		}
	}
}
