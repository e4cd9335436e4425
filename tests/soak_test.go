//go:build slow

package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

var (
	kills        = flag.Int("kills", 6, "how many times the soak kills the host")
	soakUpgrades = flag.Int("upgrades", 1, "how many times it upgrades the host")
	keeperKills  = flag.Int("keeper-kills", 1, "how many times it kills the keeper")
	soakSeed     = flag.Uint64("seed", 1, "the seed of the soak's choices")
)

const (
	soakClients = 8
	// promptsPerFault is the most that a host acknowledges before the next fault.
	promptsPerFault = 40
	// lastPrompts is the load on the last host, which is searched for leaks.
	lastPrompts    = 80
	passivateAfter = 50 * time.Millisecond
	// leakSlack allows for what a host sets up on first use. A leak grows with
	// the load, and so goes past it.
	leakSlack = 2
)

// TestSoak kills and upgrades a host under load, and kills its keeper. The seed fixes what each
// client does and after how many prompts each fault comes, but not how they interleave.
func TestSoak(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.UseSingleNode("tests/cluster puts the same load on one")
	t.Logf("-seed %d -kills %d -upgrades %d -keeper-kills %d", *soakSeed, *kills, *soakUpgrades, *keeperKills)
	site.Config["lifecycle"] = rig.Object{"grace": 100, "passivate_after": passivateAfter.Milliseconds()}
	site.Model.Script(load.Script)
	fresh := freshResources(site)
	site.AwaitNoProcesses()

	l := load.New(t, site, nil, *soakSeed)
	l.Durable = true
	defer l.Abort()
	l.Start(soakClients, 0)

	random := rand.New(rand.NewPCG(*soakSeed, 0))
	host := site.Serve()
	faults := slices.Concat(
		slices.Repeat([]func(){func() { host = crash(site, host, random) }}, *kills),
		slices.Repeat([]func(){func() { host.Upgrade() }}, *soakUpgrades),
		slices.Repeat([]func(){func() { l.KillKeeper(func() { killLiveKeeper(t, site) }) }}, *keeperKills),
	)
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	for _, fault := range faults {
		l.Await(1+random.Int64N(promptsPerFault), host.Ended)
		fault()
	}
	l.Await(lastPrompts, host.Ended)

	e := l.Finish()
	for _, problem := range e.Problems() {
		t.Error(problem)
	}
	t.Log(e.Summary())
	site.Model.Close() // The host's idle connections to it are no leak.
	for _, problem := range idleResources(site, host, fresh).beyond(fresh) {
		t.Error(problem)
	}
	// The last host has crashed too, and a keeper may wait for the next with a stray result.
	site.EndKeepers()
	site.AwaitNoProcesses()
}

// crash kills a host, and returns the next. One time in four, another dies in between while
// it opens the journal or recovers.
func crash(site *rig.Site, host *rig.Host, random *rand.Rand) *rig.Host {
	host.Kill()
	if random.IntN(4) == 0 {
		starting := site.Troupe("serve", "--port=0")
		time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond))))
		starting.Kill()
	}
	return site.Serve()
}

// resources counts a host's processes, descriptors and goroutines by kind.
type resources map[string]int

// freshResources measures a host after one turn, which starts its keeper.
func freshResources(site *rig.Site) resources {
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("effect first")
	s.Await("idle")
	return idleResources(site, host, nil)
}

// idleResources measures a host that has no work, and thereby ends it. It first waits
// for the host to be down to the baseline, if there is one.
func idleResources(site *rig.Site, host *rig.Host, baseline resources) resources {
	site.CloseIdleConnections()
	var h resources
	rig.Eventually(func() bool {
		// A passivation cannot be seen from outside.
		time.Sleep(5 * passivateAfter)
		h = resources{"processes": len(site.Processes())}
		for name, n := range host.Descriptors() {
			switch {
			case strings.HasSuffix(name, ".sst"): // The journal keeps its tables open.
			case strings.HasPrefix(name, site.Data+"/journal/"):
				h["descriptors of the journal"] += n
			case strings.HasPrefix(name, "/"):
				h["descriptors of files"] += n
			default:
				h["descriptors of "+name] += n
			}
		}
		return baseline == nil || len(h.beyond(baseline)) == 0
	})
	for creator, n := range host.Goroutines() {
		h["goroutines from "+creator] = n
	}
	return h
}

func (h resources) beyond(baseline resources) (problems []string) {
	for kind, n := range h {
		if more := n - baseline[kind]; more > leakSlack || more > 0 && kind == "processes" {
			problems = append(problems, fmt.Sprintf("left over: %d %s, where a fresh host has %d", n, kind, baseline[kind]))
		}
	}
	return problems
}

// killLiveKeeper kills the keeper, once there is one, and returns when it has gone.
func killLiveKeeper(t *testing.T, site *rig.Site) {
	var keepers []int
	rig.Until(t, "there is a keeper", func() bool {
		keepers = site.Keepers()
		return len(keepers) > 0
	})
	for _, pid := range keepers {
		_ = syscall.Kill(pid, syscall.SIGKILL) // An idle one may just have ended.
		// Its socket takes requests until the last thread has ended.
		rig.Until(t, "the keeper has gone", func() bool {
			status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			return err != nil || strings.Contains(string(status), "(zombie)") && strings.Contains(string(status), "Threads:\t1\n")
		})
	}
}
