//go:build slow

package cluster

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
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

// longLease is for tests in which no lease should end, however slow the machine.
var longLease = []string{"--lease=1m", "--max-skew=30s"}

// A fixture is a site with a cluster, whose model does what each prompt says.
type fixture struct {
	*rig.Site
	*rig.Cluster
	t     *testing.T
	model *promptModel
}

// newFixture returns a fixture whose cluster has not started.
func newFixture(t *testing.T, flags ...string) *fixture {
	t.Helper()
	t.Parallel()
	site := rig.New(t)
	return fixtureOf(t, site, site.NewSeparableCluster(flags...))
}

func fixtureOf(t *testing.T, site *rig.Site, c *rig.Cluster) *fixture {
	s := &fixture{Site: site, Cluster: c, t: t, model: &promptModel{stalls: map[string]*stall{}}}
	site.Config["agents"] = rig.Object{"title": rig.Object{"disabled": true}}
	site.Model.Script(s.model.reply)
	return s
}

// startAll starts the nodes that are not running, and waits until the cluster is whole.
func (s *fixture) startAll() []*rig.Node {
	s.t.Helper()
	s.Cluster.Start()
	return s.Nodes()
}

// sessionOn returns a new session that n owns. Its requests go to any node.
func (s *fixture) sessionOn(n *rig.Node) rig.Session {
	s.t.Helper()
	var session rig.Session
	rig.Until(s.t, "a session is placed on "+n.Addr, func() bool {
		session = s.NewSession()
		return s.Owner(session) == n
	})
	return session
}

// troupe runs a command that talks to a node, and returns its stdout.
func (s *fixture) troupe(n *rig.Node, args ...string) string {
	s.t.Helper()
	return s.Troupe(append(args, "--server", n.URL)...).Exits(0).Stdout()
}

// gated is the prompt for a tool that has its effect, and ends once the file
// gate-NAME exists.
func gated(name string) string {
	return fmt.Sprintf("run echo ran >> %[1]s; until [ -e gate-%[1]s ]; do sleep 0.1; done", name)
}

// toolHistory returns the history of a turn whose one tool has completed.
func toolHistory(prompt string) string {
	return "user: " + prompt + " | shell completed | Done. | succeeded"
}

func noFailedTurn(t *testing.T, s rig.Session) {
	t.Helper()
	for _, event := range s.Journal() {
		if kind := event.Get("type").Str; kind == "held" || kind == "execution.ended" && event.Get("data.outcome").Str != "succeeded" {
			t.Errorf("a turn of %s failed or was held: %s", s.ID, event.Raw)
		}
	}
}

func answer(s rig.Session, decision string) {
	request := s.Await("waiting").Get("requests.0.id").Str
	s.Call(http.StatusNoContent, "POST", "/permission/"+request+"/reply", rig.Object{"decision": decision})
}

// A promptModel takes its reply from the prompt, so it does not matter which node asks
// or how often:
//   - "run COMMAND" runs the command.
//   - "delegate PROMPT" gives a subagent the prompt.
//   - "say TEXT" is answered at once.
//   - "think TEXT" stalls the first model call until it is released.
//   - "scribe" is for the latest [scribe], whatever notes of the host follow it.
//   - Any other prompt goes to [load.Script].
type promptModel struct {
	mu     sync.Mutex
	stalls map[string]*stall // by prompt
	scribe atomic.Pointer[scribe]
}

type stall struct {
	hold chan struct{}
	// retriedAt is when the model was last asked, if that was not the first time.
	retriedAt time.Time
}

const partialReply = "Half a thought"

func (m *promptModel) reply(r *scripted.Request) scripted.Reply {
	isScribes := func(m scripted.Message) bool { return m.Role == "user" && strings.HasPrefix(m.Text, "scribe ") }
	if slices.ContainsFunc(r.Messages, isScribes) {
		return m.scribe.Load().reply(r)
	}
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
	if t := m.stalls[r.Prompt()]; t != nil {
		t.retriedAt = time.Now()
		return scripted.Say("Done.")
	}
	hold := make(chan struct{})
	m.stalls[r.Prompt()] = &stall{hold: hold}
	return scripted.Reply{Text: []string{partialReply}, Hold: hold}
}

// stall returns the state of a "think" prompt. Its hold is nil until the model is asked.
func (m *promptModel) stall(prompt string) stall {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t := m.stalls[prompt]; t != nil {
		return *t
	}
	return stall{}
}

// awaitStall waits until the model has stalled on a prompt, and returns what ends that.
func (s *fixture) awaitStall(prompt string) (release func()) {
	s.t.Helper()
	rig.Until(s.t, "the model stalls on "+prompt, func() bool { return s.model.stall(prompt).hold != nil })
	return func() { close(s.model.stall(prompt).hold) }
}

// awaitRetry waits until the model is asked again, and returns when that was.
func (s *fixture) awaitRetry(prompt string) time.Time {
	s.t.Helper()
	rig.Until(s.t, "another node goes on with "+prompt, func() bool { return !s.model.stall(prompt).retriedAt.IsZero() })
	return s.model.stall(prompt).retriedAt
}
