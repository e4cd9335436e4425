//go:build slow

package cluster

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

var (
	rounds   = flag.Int("rounds", 0, "how many faults to cause in all; 0 is one of each kind that -faults matches")
	seed     = flag.Uint64("seed", 1, "the seed of the faults' order and victims, and of the clients' choices")
	clusters = flag.Int("clusters", 5, "how many clusters share the rounds, side by side")
	only     = flag.String("faults", "", "a regular expression that the faults' names must match; with no -rounds, the default is the kinds that no other test has")
	pace     = flag.Duration("pace", 800*time.Millisecond, "how long a client rests between turns")
)

const (
	clients = 3
	// promptsPerRound must be acknowledged after each fault, before the next.
	promptsPerRound = 4
	// drift is the most that any node's clock is off, which is within the skew bound.
	drift = 400 * time.Millisecond
)

// TestFaults harms clusters under load, one fault to a round, and checks all that
// their clients saw. The seed fixes the faults, their victims and the clients'
// choices, but not how those interleave.
func TestFaults(t *testing.T) {
	rig.NeedLinux(t)
	t.Parallel()
	deck := deal(t)
	t.Logf("-seed %d -rounds %d -clusters %d", *seed, len(deck), *clusters)
	times := &timings{seen: map[string][]time.Duration{}}
	t.Cleanup(func() { t.Log(times) })
	for i := range min(*clusters, len(deck)) {
		t.Run(fmt.Sprint("cluster", i), func(t *testing.T) {
			a := newArena(t, *seed<<8+uint64(i), times)
			defer a.load.Abort()
			defer a.history.stop()
			for round := i; round < len(deck); round += *clusters {
				a.play(round, deck[round])
			}
			a.judge()
		})
	}
}

// deal returns the faults of all the rounds. No kind comes again before each has come.
func deal(t *testing.T) (deck []fault) {
	pattern := *only
	if pattern == "" && *rounds == 0 {
		pattern = "^(kill all|isolate|one way|cut in part|damage)$"
	}
	wanted, err := regexp.Compile(pattern)
	rig.Must(t, err)
	kinds := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		if err := rig.NoPartitions(); f.partition && err != nil {
			t.Logf("the fault %q is left out, since it needs network namespaces and nftables: %v", f.name, err)
			return true
		}
		return !wanted.MatchString(f.name)
	})
	if len(kinds) == 0 {
		t.Fatalf("no fault matches %q", *only)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	for len(deck) < max(*rounds, 1) {
		random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		deck = append(deck, kinds...)
	}
	if *rounds > 0 {
		deck = deck[:*rounds]
	}
	return deck
}

// An arena is one cluster under load.
type arena struct {
	*stage
	random  *rand.Rand
	load    *load.Load
	history *history
	times   *timings
}

func newArena(t *testing.T, seed uint64, times *timings) *arena {
	a := &arena{stage: newStage(t), random: rand.New(rand.NewPCG(seed, 0)), times: times}
	a.Config["lifecycle"] = rig.Object{"grace": 100, "passivate_after": "1s"}
	a.Write(".gitignore", "effects\n")
	a.Write(boardFolder+"/keep", "")
	for _, n := range a.Nodes() {
		n.Env[clockOffset] = (a.upTo(2*drift) - drift).String()
	}
	a.up()
	a.load = load.New(t, a.Site, a.Cluster, seed)
	a.load.Start(clients, *pace)
	a.history = newHistory(a)
	return a
}

func (a *arena) upTo(most time.Duration) time.Duration {
	return time.Duration(a.random.Int64N(int64(most)))
}

// A round has a victim that owns a stalled model step and a running tool.
type round struct {
	*arena
	fault
	victim *rig.Node
	// thought is the prompt of the stalled step, and workerID the tool's session.
	thought, workerID string
	// endTool lets the tool finish, if it still runs.
	endTool func()
	// toolOver is closed once the tool's session has run its next tool.
	toolOver chan struct{}
	began    time.Time
}

func (a *arena) play(number int, f fault) {
	r := &round{arena: a, fault: f, victim: a.Nodes()[a.random.IntN(len(a.Nodes()))], toolOver: make(chan struct{})}
	name := fmt.Sprint("ses_r", number)
	a.history.moveOn(a.placed(name+"_board", r.victim, a.history.open))

	create := func(id string) { a.load.Call("POST", "/api/session", rig.Object{"id": id}, http.StatusOK) }
	workerID, thinkerID := a.placed(name+"_tool", r.victim, create), a.placed(name+"_think", r.victim, create)
	worker, thinker := a.load.Open(workerID), a.load.Open(thinkerID)
	r.workerID = workerID
	tool := worker.Prompt("long")
	r.endTool = func() { a.Write(tool, "") }
	rig.Until(a.t, tool+" runs", func() bool { return strings.Contains(a.Read("effects"), tool+"\n") })
	r.thought = "think " + thinker.Prompt("think")
	release := a.awaitThought(r.thought)

	// The next tool is due at once, so it would run beside the first if it could.
	worker.Prompt("effect")
	a.load.Go(func() {
		defer close(r.toolOver)
		worker.Rest()
	})
	r.began = time.Now()
	a.t.Logf("round %d at %s: %s, on %s", number, r.began.Format(time.TimeOnly), f.name, r.victim.Addr)
	f.cause(r)
	a.up()

	r.endTool()
	release()
	<-r.toolOver
	thinker.Rest()
	worker.Close()
	thinker.Close()
	if f.harmless {
		noFailedTurn(a.t, a.Session(workerID))
		noFailedTurn(a.t, a.Session(thinkerID))
	}
	a.load.Await(promptsPerRound, func() bool { return false })
}

// placed opens sessions until the victim owns one, and returns its id.
func (a *arena) placed(name string, victim *rig.Node, open func(id string)) (id string) {
	tries := 0
	rig.Until(a.t, "a session is placed on "+victim.Addr, func() bool {
		tries++
		id = fmt.Sprint(name, tries)
		open(id)
		return a.t.Failed() || a.load.Status(id).Get("node").Str == victim.Addr
	})
	if a.t.Failed() {
		a.t.FailNow()
	}
	return id
}

// awaitTakeover waits until the stalled step goes on elsewhere, and notes how long
// that took. Unless the fault is harmless it also waits for the tool's successor.
func (r *round) awaitTakeover() {
	r.t.Helper()
	r.times.add(r.name, r.awaitRethought(r.thought).Sub(r.began))
	if !r.harmless {
		<-r.toolOver
	}
}

// awaitEviction is awaitTakeover for a victim whose lease runs out, by when its tools
// must be gone. A successor on the same machine ends any that are not, which keeps
// them out of the evidence, so this looks at what it says.
func (r *round) awaitEviction() {
	r.t.Helper()
	r.awaitTakeover()
	for _, n := range r.Others(r.victim) {
		for line := range strings.Lines(n.Process().Stderr()) {
			if strings.Contains(line, "outlived the previous owner") && strings.Contains(line, `"`+r.workerID+`"`) {
				r.t.Errorf("a tool outlived its node's lease: %s", line)
			}
		}
	}
}

func (a *arena) judge() {
	a.history.stop()
	evidence := a.load.Finish()
	for _, problem := range slices.Concat(evidence.Problems(), a.history.problems()) {
		a.t.Error(problem)
	}
	a.t.Log(evidence.Summary(), a.history)
}

// timings holds how long a turn stood still, by the fault that stopped it.
type timings struct {
	mu   sync.Mutex
	seen map[string][]time.Duration
}

func (t *timings) add(fault string, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen[fault] = append(t.seen[fault], took.Round(10*time.Millisecond))
}

func (t *timings) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	text.WriteString("from the fault until the model was asked again:")
	for _, fault := range slices.Sorted(maps.Keys(t.seen)) {
		all := slices.Sorted(slices.Values(t.seen[fault]))
		fmt.Fprintf(&text, "\n%-16s %3d times: least %v, median %v, most %v", fault, len(all), all[0], all[len(all)/2], all[len(all)-1])
	}
	return text.String()
}
