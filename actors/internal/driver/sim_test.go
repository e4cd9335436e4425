package driver_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/lifecycle/lifecycletest"
	"github.com/troupe/troupe/actors/session"
)

// The simulation runs the driver and the lifecycle through random histories of one session. A seed
// decides all of a history. The parts, and where a new feature goes:
//
//   - sim_moves_test.go: what clients and faults do. Add a move.
//   - sim_world_test.go: what runners do. Add a kind of runner, or an outcome.
//   - sim_host_test.go: the disk, and the loop that carries out what the driver asks for.
//   - sim_ledger_test.go: the oracle's account of the journal.
//   - sim_enter_test.go: how events enter that account. Fold a new event.
//   - sim_rules_test.go: what events and effects must obey. Add a rule.
//   - sim_commands_test.go: what each command promises, and the recovery table.
//
// Subagents, compaction, spoilt replies, reverts, settings, budgets, seats, the keeper, managed workspaces
// and schedules have all their parts in a file each.
//
// For a longer run, add -timeout 0 -histories 1000000 after the package.
var (
	histories = flag.Uint64("histories", defaultHistories(), "how many histories to simulate")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first history")
	onlySeed  = flag.Uint64("seed", 0, "replay this history alone, and print its trace")
)

// usualHistories are enough to reach everything that the test asks for.
const usualHistories = 4000

func defaultHistories() uint64 {
	// The race detector slows the simulation tenfold, and has only one goroutine to watch.
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return usualHistories / 20
	}
	return usualHistories
}

func TestSimulation(t *testing.T) {
	if *onlySeed != 0 {
		trace, broken := traced(*onlySeed, realCode)
		t.Log("\n" + trace)
		if broken != nil {
			t.Fatal(broken)
		}
		return
	}
	// The heap is so small that the collector would otherwise never rest.
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	reached, began := map[string]int{}, time.Now()
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		if broken := newSim(seed, realCode, reached).run(); broken != nil {
			trace, _ := traced(seed, realCode)
			t.Fatalf("%s\n%v\nreplay it with -run TestSimulation -seed %d", trace, broken, seed)
		}
	}
	t.Logf("%d histories, %d decisions, %.0f histories a second", *histories, reached["decision"], float64(*histories)/time.Since(began).Seconds())
	if *histories < usualHistories {
		return
	}
	for _, goal := range slices.Concat(journaledTypes(t), recoveryRows, coverageGoals, keeperGoals, checkoutGoals, firingGoals) {
		t.Logf("%8d %s", reached[goal], goal)
		if reached[goal] == 0 {
			t.Errorf("no history reached %q", goal)
		}
	}
}

func TestHistoriesThatOnceBrokeARule(t *testing.T) {
	for seed, what := range map[uint64]string{
		16239:  "the clock goes back while a retry that is due waits for a bill",
		121640: "the clock goes back while a retry that is due is paused",
		635980: "a budget is raised while a bill waits in the backlog",
		867590: "a meter is started during an erasure",
		58513:  "a call that was left to the keeper ends while the hand-over's append is in doubt",
		636:    "the checkpoint of such a call fails",
		66906:  "such a call leaves a job",
		17932:  "a seat comes free while the append that queues the session is in doubt",
	} {
		if trace, broken := traced(seed, realCode); broken != nil {
			t.Errorf("%s:\n%s\n%v", what, trace, broken)
		}
	}
}

func TestSeedDecidesHistory(t *testing.T) {
	for seed := range uint64(20) {
		first, _ := traced(seed, realCode)
		if second, _ := traced(seed, realCode); first != second {
			t.Fatalf("seed %d gave two histories:\n%s\n\n%s", seed, first, second)
		}
	}
}

// journaledTypes reads the vocabulary's source, so that a new type of event fails
// the test until a history reaches it.
func journaledTypes(t *testing.T) (types []string) {
	source, err := os.ReadFile("../../session/eventtype.go")
	if err != nil {
		t.Fatal(err)
	}
	undecided := []string{session.Delta{}.EventType(), session.Output{}.EventType(), session.Deleted{}.EventType()}
	for _, match := range regexp.MustCompile(`return "(.+)"`).FindAllStringSubmatch(string(source), -1) {
		if !slices.Contains(undecided, match[1]) {
			types = append(types, match[1])
		}
	}
	if len(types) == 0 {
		t.Fatal("found no types of event")
	}
	return types
}

// subject is what is simulated. The planted bugs replace its parts.
type subject struct {
	decide     driver.Decide
	stepDriver func(*sim, driver.Input) driver.Ready
}

var realCode = subject{lifecycle.Decide, (*sim).stepRealDriver}

func (s *sim) stepRealDriver(in driver.Input) driver.Ready { return s.driver.Step(s.env, in) }

const (
	sessionID                = "ses_1"
	startTime session.Millis = 1_700_000_000_000
)

// sim is one history.
type sim struct {
	subject
	rng *rand.Rand
	env driver.Env
	// faults is the chance, in percent, that an append goes wrong.
	faults int
	// settling is set for the end of the history, when nothing goes wrong any more.
	settling bool
	// moves are those that the history may make.
	moves []move

	disk
	memory
	world
	keeper
	checkpoints
	ledger ledger
	budgets

	reached map[string]int
	print   *lifecycletest.Printer // nil unless tracing
	trace   []string
}

func newSim(seed uint64, sub subject, reached map[string]int) *sim {
	s := &sim{subject: sub, rng: rand.New(rand.NewPCG(seed, 0)), moves: moves, reached: reached}
	s.journal = make([]session.Event, 0, 128)
	s.env.Titles = s.chance(40)
	s.env.Env = lifecycle.Env{Now: startTime, Policy: &lifecycle.Policy{
		MaxInbox: 2 + s.rng.IntN(6), MaxSteps: 1 + s.rng.IntN(6), MaxRepeats: 2 + s.rng.IntN(2),
		MaxAttempts: 1 + s.rng.IntN(4), MinRetryDelay: time.Second, MaxRetryDelay: 5 * time.Second,
		MaxAge: time.Hour, ContinueUnknown: s.chance(30),
		MaxTree:     lifecycle.Totals{Steps: 4 + s.rng.IntN(12)},
		MaxChildren: 1 + s.rng.IntN(3), AutoCompact: s.chance(80),
	}}
	s.chooseBudgets()
	s.chooseHabit()
	s.keeper = keeper{trees: map[string]*tree{}, reattaches: s.chance(70)}
	if hasTasks(seed) {
		s.chooseWorkspace()
		s.chooseBatch()
		s.moves = slices.Concat(moves, taskMoves)
	}
	if hasSeats(seed) {
		s.moves = slices.Concat(s.moves, seatMoves)
	}
	s.env.Reroute = func(info *session.Info) lifecycle.Route {
		return lifecycle.Route{
			Agent: info.Agent, Model: info.Model, CompactAt: compactAt, Fallbacks: s.fallbacks, Stale: s.staleRoute,
			CheckedOut: s.opened, Notice: s.checkoutNotice(),
		}
	}
	return s
}

// hasTasks reports whether a history may have a managed workspace, a batch and a schedule. The
// others draw no number for those, so the seeds that once broke a rule without them keep their meaning.
func hasTasks(seed uint64) bool { return seed%5 == 1 || seed%5 == 2 }

func traced(seed uint64, sub subject) (string, *violation) {
	s := newSim(seed, sub, map[string]int{})
	s.print = lifecycletest.NewPrinter()
	broken := s.run()
	return strings.Join(s.trace, "\n"), broken
}

func (s *sim) run() (broken *violation) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *violation:
			broken = cause
		default:
			broken = &violation{ruleNoPanic, fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	s.report(lifecycle.Create{ID: sessionID, Setup: s.setup, Seeding: s.chance(10)})
	s.faults = pick(s, 0, 3, 15)
	if s.ledger.seeding {
		s.step(&move{name: "seed", do: (*sim).seed})
	}

	// Each history has its own mix, so that some go deep where a fair mix never would.
	mix := make([]*move, 0, 256)
	for i, m := range s.moves {
		for range m.weight * pick(s, m.least, 1, 1, 3) {
			mix = append(mix, &s.moves[i])
		}
	}
	for n := 20 + s.rng.IntN(120); n > 0 && !s.erased; n-- {
		s.step(pick(s, mix...))
	}
	s.settle()
	return nil
}

func (s *sim) step(m *move) {
	if s.print != nil {
		s.trace = append(s.trace, m.name)
	}
	m.do(s)
	if s.driver != nil {
		s.send(driver.Look{})
	}
	if s.crashed {
		s.crash()
	}
	s.checkRest()
}

// maxSettling bounds the moves that a session may need to come to rest.
const maxSettling = 500

// settle ends the faults, and lets the work run out. Only then does it resume the
// session, so that a resume cannot hide a stranded wake.
func (s *sim) settle() {
	s.settling, s.faults = true, 0
	for n := 0; !s.erased; n++ {
		s.must(n < maxSettling, ruleSettles, "the session is still "+string(s.ledger.phase()))
		switch l := &s.ledger; {
		case len(s.runners) > 0:
			s.step(&move{name: "a runner ends", do: (*sim).endRunner})
		case s.unwritten():
			s.step(&move{name: "retry the write", do: (*sim).retryWrite})
		case s.env.Draining:
			s.step(&move{name: "exit", do: (*sim).drain})
		case s.env.Seat.Lacking:
			s.step(&move{name: "a seat is free", do: (*sim).giveSeat})
		case l.request() != nil:
			s.step(&move{name: "answer", do: (*sim).answer})
		case l.paused:
			s.step(&move{name: "lift the budgets", do: (*sim).liftBudgets})
		case len(s.working) > 0:
			s.step(&move{name: "a child ends", do: (*sim).endChild})
		case l.listed():
			s.env.Now += session.Millis(s.env.MaxRetryDelay.Milliseconds())
			s.env.Now = max(s.env.Now, l.retryAt())
			s.step(&move{name: "sweep", do: (*sim).sweep})
		case l.held != "" || len(l.inbox) > 0:
			s.step(&move{name: "release", do: func(s *sim) { _ = s.command(lifecycle.Resume{Release: true}) }})
		default:
			s.checkEnd()
			return
		}
	}
}

func (s *sim) chance(percent int) bool { return s.rng.IntN(100) < percent }

func pick[T any](s *sim, choices ...T) T { return choices[s.rng.IntN(len(choices))] }

// reach counts something that the simulation is meant to get to.
func (s *sim) reach(goal string) {
	s.reached[goal]++
	if s.print != nil {
		s.trace = append(s.trace, "    ("+goal+")")
	}
}

// coverageGoals are what the usual run must reach, beside events and recovery rows.
var coverageGoals = []string{
	"append refused", "append in doubt", "crash before the sync", "crash after the sync", "crash in recovery",
	"passivation", "state cache and tail", "clean exit", "lost runner", "lost wake", "stale report", "conflict",
	"prompt stopped in preparation", "full inbox", session.FailureStepLimit, session.FailureLoop, "erased", "settled",
	"foreground result", "background result", "child released", "child in doubt", "too many children", "news wakes", "news is muted",
	"automatic compaction", "manual compaction", "compaction after an overflow", "compaction repeated", session.FailureOverflow,
	"user's command", "move", "revert finished by recovery", "revert committed by a wake", "late title",
	"paused by its own budget", "paused by another's budget", "charge sent again", "charge sent by an erasure", "raise during a reading",
	"step of a batch",
	"cut call", "note: cut", "note: empty", "note: refused", "note: shortened", session.FailureOutputLimit, session.FailureEmptyReply,
	session.FailureCompaction,
	"interrupt not journaled", "children not reached", "children dismissed", "stray job", "erasure failed",
}
