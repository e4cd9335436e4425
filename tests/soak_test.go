//go:build slow

package tests

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

var (
	kills    = flag.Int("kills", 8, "how many times the soak kills the host")
	soakSeed = flag.Uint64("seed", 1, "the seed of the soak's choices")
)

const (
	soakClients = 8
	// promptsPerLife is the most that a host acknowledges before it is killed.
	promptsPerLife = 40
	// lastPrompts is the load on the last host, which is searched for leaks.
	lastPrompts    = 80
	passivateAfter = 50 * time.Millisecond
	// leakSlack allows for what a host sets up on first use. A leak grows with
	// the load, and so goes past it.
	leakSlack = 2
)

// TestSoak kills a host under load. The seed fixes what each client does and
// after how many prompts each kill comes, but not how they interleave.
func TestSoak(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.UseSingleNode("tests/cluster puts the same load on one")
	t.Logf("-seed %d -kills %d", *soakSeed, *kills)
	site.Config["lifecycle"] = rig.Object{"grace": 100, "passivate_after": passivateAfter.Milliseconds()}
	site.Model.Script(load.Script)
	fresh := freshResources(site)
	site.AwaitNoProcesses()

	l := load.New(t, site, nil, *soakSeed)
	defer l.Abort()
	l.Start(soakClients, 0)

	random := rand.New(rand.NewPCG(*soakSeed, 0))
	for range *kills {
		if random.IntN(4) == 0 {
			// This one dies while it opens the journal or recovers.
			host := site.Troupe("serve", "--port=0")
			time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond))))
			host.Kill()
		} else {
			host := site.Serve()
			l.Await(1+random.Int64N(promptsPerLife), host.Ended)
			host.Kill()
		}
		site.AwaitNoProcesses()
	}
	host := site.Serve()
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
}

// resources counts a host's processes, descriptors and goroutines by kind.
type resources map[string]int

// freshResources measures a host after one turn, which starts its watchdog.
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
