//go:build slow

package cluster

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/load"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestMain(m *testing.M) {
	// These tests mostly wait for leases, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	rig.MainInNamespace(m)
}

// steady is for tests in which no lease should end, however slow the machine.
var steady = []string{"--lease=1m", "--max-skew=30s"}

// A stage is a site with a cluster, whose model does what each prompt says.
type stage struct {
	*rig.Site
	*rig.Cluster
	t    *testing.T
	mind *mind
}

// newStage returns a stage whose cluster has not started.
func newStage(t *testing.T, flags ...string) *stage {
	t.Helper()
	t.Parallel()
	site := rig.New(t)
	return stageOf(t, site, site.NewSeparableCluster(flags...))
}

func stageOf(t *testing.T, site *rig.Site, c *rig.Cluster) *stage {
	s := &stage{Site: site, Cluster: c, t: t, mind: &mind{thoughts: map[string]*thought{}}}
	site.Config["agents"] = rig.Object{"title": rig.Object{"disabled": true}}
	site.Model.Script(s.mind.reply)
	return s
}

// up starts the nodes that are not running, and waits until the cluster is whole.
func (s *stage) up() []*rig.Node {
	s.t.Helper()
	s.Cluster.Start()
	return s.Nodes()
}

// sessionOn returns a new session that n owns. Its requests go to any node.
func (s *stage) sessionOn(n *rig.Node) rig.Session {
	s.t.Helper()
	var session rig.Session
	rig.Until(s.t, "a session is placed on "+n.Addr, func() bool {
		session = s.NewSession()
		return s.Owner(session) == n
	})
	return session
}

// troupe runs a command that talks to a node, and returns its stdout.
func (s *stage) troupe(n *rig.Node, args ...string) string {
	s.t.Helper()
	return s.Troupe(append(args, "--server", n.URL)...).Exits(0).Stdout()
}

// gated is the prompt for a tool that has its effect, and ends once the file
// gate-NAME exists.
func gated(name string) string {
	return fmt.Sprintf("run echo ran >> %[1]s; until [ -e gate-%[1]s ]; do sleep 0.1; done", name)
}

// told returns the story of a turn whose one tool has completed.
func told(prompt string) string { return "user: " + prompt + " | shell completed | Done. | succeeded" }

func noFailedTurn(t *testing.T, s rig.Session) {
	t.Helper()
	for _, event := range s.Journal() {
		if kind := event.Get("type").Str; kind == "held" || kind == "execution.ended" && event.Get("data.outcome").Str != "succeeded" {
			t.Errorf("a turn of %s came to harm: %s", s.ID, event.Raw)
		}
	}
}

func answer(s rig.Session, decision string) {
	request := s.Await("waiting").Get("requests.0.id").Str
	s.Call(http.StatusNoContent, "POST", "/permission/"+request+"/reply", rig.Object{"decision": decision})
}

// A mind is a model that keeps no script, so it does not matter which node asks or
// how often. It runs the command of "run COMMAND", gives a subagent the prompt of
// "delegate PROMPT", and answers "say TEXT" at once. The first request for
// "think TEXT" stalls until it is released. Other prompts are the load's.
type mind struct {
	mu       sync.Mutex
	thoughts map[string]*thought // by prompt
}

type thought struct {
	hold chan struct{}
	// again is when the model was last asked, if that was not the first time.
	again time.Time
}

const halfAThought = "Half a thought"

func (m *mind) reply(r *scripted.Request) scripted.Reply {
	switch kind, rest, _ := strings.Cut(r.Prompt(), " "); {
	case kind == "run" && r.Step() == 0:
		return rig.Shell(rest)
	case kind == "delegate" && r.Step() == 0:
		return scripted.Run(scripted.Use("subagent", rig.Object{"agent": "general", "description": "Help", "prompt": rest}))
	case kind == "run", kind == "delegate", kind == "say":
		return scripted.Say("Done.")
	case kind != "think":
		return load.Script(r)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.thoughts[r.Prompt()]; t != nil {
		t.again = time.Now()
		return scripted.Say("Done.")
	}
	hold := make(chan struct{})
	m.thoughts[r.Prompt()] = &thought{hold: hold}
	return scripted.Reply{Text: []string{halfAThought}, Hold: hold}
}

// thought returns what has become of a prompt. Its hold is nil until it is asked.
func (m *mind) thought(prompt string) thought {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.thoughts[prompt]; t != nil {
		return *t
	}
	return thought{}
}

// awaitThought waits until the model has stalled on a prompt, and returns what ends that.
func (s *stage) awaitThought(prompt string) (release func()) {
	s.t.Helper()
	rig.Until(s.t, "the model stalls on "+prompt, func() bool { return s.mind.thought(prompt).hold != nil })
	return func() { close(s.mind.thought(prompt).hold) }
}

// awaitRethought waits until the model is asked again, and returns when that was.
func (s *stage) awaitRethought(prompt string) time.Time {
	s.t.Helper()
	rig.Until(s.t, "another node goes on with "+prompt, func() bool { return !s.mind.thought(prompt).again.IsZero() })
	return s.mind.thought(prompt).again
}
