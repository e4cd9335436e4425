//go:build slow

package cluster

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

var (
	rounds   = flag.Int("rounds", 0, "how many faults to cause in all; 0 is one of each kind")
	seed     = flag.Uint64("seed", 1, "the seed of the faults' order and victims, and of the clients' choices")
	clusters = flag.Int("clusters", 7, "how many clusters share the rounds, side by side")
	only     = flag.String("faults", "", "the kinds of fault to cause, separated by commas; the default is all")
	pace     = flag.Duration("pace", 800*time.Millisecond, "how long a client rests between turns")
)

const (
	clients = 3
	// promptsPerRound must be acknowledged after each fault, before the next.
	promptsPerRound = 4
	// drift is the most that any node's clock is off, which is within the skew bound.
	drift = 400 * time.Millisecond
)

// TestFaults injects one fault a round into clusters under load, and checks all that
// their clients saw. The seed fixes the faults, their victims and the clients'
// choices, but not how those interleave.
func TestFaults(t *testing.T) {
	rig.NeedLinux(t)
	t.Parallel()
	plan := planRounds(t)
	t.Logf("-seed %d -rounds %d -clusters %d", *seed, len(plan), *clusters)
	times := &timings{seen: map[string][]time.Duration{}}
	t.Cleanup(func() { t.Log(times) })
	for i := range min(*clusters, len(plan)) {
		t.Run(fmt.Sprint("cluster", i), func(t *testing.T) {
			c := newLoadedCluster(t, *seed<<8+uint64(i), times)
			defer c.load.Abort()
			defer c.history.stop()
			for round := i; round < len(plan); round += *clusters {
				c.runRound(round, plan[round])
			}
			c.check()
		})
	}
}

// chosenFaults returns the kinds of fault that -faults names.
func chosenFaults(t *testing.T) []fault {
	if *only == "" {
		return slices.Clone(faults)
	}
	var chosen []fault
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		if i < 0 {
			t.Fatalf("-faults: no fault is called %q", name)
		}
		chosen = append(chosen, faults[i])
	}
	return chosen
}

// planRounds returns the fault of each round. Every kind comes once before any comes again.
func planRounds(t *testing.T) (plan []fault) {
	kinds := chosenFaults(t)
	if slices.ContainsFunc(kinds, func(f fault) bool { return f.partition }) {
		rig.NeedNamespaces(t)
	}
	random := rand.New(rand.NewPCG(*seed, 0))
	for len(plan) < max(*rounds, 1) {
		random.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
		plan = append(plan, kinds...)
	}
	if *rounds > 0 {
		plan = plan[:*rounds]
	}
	return plan
}

// A loadedCluster is a cluster with clients at work on it.
type loadedCluster struct {
	*fixture
	random  *rand.Rand
	load    *load.Load
	history *history
	times   *timings
}

func newLoadedCluster(t *testing.T, seed uint64, times *timings) *loadedCluster {
	c := &loadedCluster{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0)), times: times}
	c.Config["lifecycle"] = rig.Object{"grace": 100, "passivate_after": "1s"}
	c.Write(".gitignore", "effects\n")
	c.Write(recordedFolder+"/keep", "")
	for _, n := range c.Nodes() {
		n.SetClockOffset(c.upTo(2*drift) - drift)
	}
	c.startAll()
	c.load = load.New(t, c.Site, c.Cluster, seed)
	c.load.Start(clients, *pace)
	c.history = newHistory(c)
	return c
}

func (c *loadedCluster) upTo(most time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(most)))
}

// A round has a victim that owns a stalled model step, a running tool and a [scribe].
type round struct {
	*loadedCluster
	fault
	victim *rig.Node
	// stalledPrompt is the prompt of the stalled step, and workerID the tool's session.
	stalledPrompt, workerID string
	// endTool lets the tool finish, if it still runs.
	endTool func()
	// nextToolDone is closed once the tool's session has run its next tool.
	nextToolDone chan struct{}
	began        time.Time
}

func (c *loadedCluster) runRound(number int, f fault) {
	r := &round{loadedCluster: c, fault: f, victim: c.Nodes()[c.random.IntN(len(c.Nodes()))], nextToolDone: make(chan struct{})}
	name := fmt.Sprint("ses_r", number)
	c.history.switchTo(c.openOn(name+"_board", r.victim, c.history.open))

	scribe := r.startScribe(name + "_scribe")
	create := func(id string) { c.load.Call("POST", "/api/session", rig.Object{"id": id}, http.StatusOK) }
	workerID, thinkerID := c.openOn(name+"_tool", r.victim, create), c.openOn(name+"_think", r.victim, create)
	worker, thinker := c.load.Open(workerID), c.load.Open(thinkerID)
	r.workerID = workerID
	tool := worker.Prompt("long")
	r.endTool = func() { c.Write(tool, "") }
	rig.Until(c.t, tool+" runs", func() bool { return strings.Contains(c.Read("effects"), tool+"\n") })
	r.stalledPrompt = "think " + thinker.Prompt("think")
	release := c.awaitStall(r.stalledPrompt)

	// The next tool is due at once, so it would run beside the first if it could.
	worker.Prompt("effect")
	c.load.Go(func() {
		defer close(r.nextToolDone)
		worker.AwaitIdle()
	})
	r.began = time.Now()
	c.t.Logf("round %d at %s: %s, on %s", number, r.began.Format(time.TimeOnly), f.name, r.victim.Addr)
	f.cause(r)
	c.startAll()

	r.endTool()
	release()
	<-r.nextToolDone
	thinker.AwaitIdle()
	worker.Close()
	thinker.Close()
	r.finishScribe(scribe)
	if r.graceful {
		noFailedTurn(c.t, c.Session(workerID))
		noFailedTurn(c.t, c.Session(thinkerID))
		noFailedTurn(c.t, c.Session(scribe.id))
	}
	c.load.Await(promptsPerRound, func() bool { return false })
}

// openOn opens sessions until the victim owns one, and returns its id.
func (c *loadedCluster) openOn(name string, victim *rig.Node, open func(id string)) (id string) {
	tries := 0
	rig.Until(c.t, "a session is placed on "+victim.Addr, func() bool {
		tries++
		id = fmt.Sprint(name, tries)
		open(id)
		return c.t.Failed() || c.load.Status(id).Get("node").Str == victim.Addr
	})
	if c.t.Failed() {
		c.t.FailNow()
	}
	return id
}

// awaitTakeover waits until the stalled step goes on, and notes how long that took.
// If the fault has ended the running tool, it also waits for the session's next tool.
func (r *round) awaitTakeover() {
	r.t.Helper()
	r.times.add(r.name, r.awaitRetry(r.stalledPrompt).Sub(r.began))
	if !r.graceful && !r.restarts {
		<-r.nextToolDone
	}
}

// awaitEviction is awaitTakeover for a victim whose lease runs out. By then its tools
// must be gone. The new owner runs on the same machine and would kill any that are left,
// which hides them from the load's checks, so this reads the new owner's log instead.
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

func (c *loadedCluster) check() {
	c.history.stop()
	evidence := c.load.Finish()
	for _, problem := range slices.Concat(evidence.Problems(), c.history.problems()) {
		c.t.Error(problem)
	}
	c.t.Log(evidence.Summary(), c.history)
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
