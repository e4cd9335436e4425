package tests

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/relay/wire"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	homeOrg    = "aaaaaaaa-0000-4000-8000-000000000000"
	workOrg    = "bbbbbbbb-0000-4000-8000-000000000000"
	foreignOrg = "cccccccc-0000-4000-8000-000000000000"
)

func TestAPhoneStartsSteersAndStopsSessionsThroughARelay(t *testing.T) {
	site := newSite(t)
	site.Config["permissions"] = []rig.Object{{"action": "shell", "resource": "env*", "effect": "ask"}}
	p := site.NewPhone(homeOrg, workOrg)
	site.Env["COPY"] = "Bearer " + p.Token
	site.Write("token", p.Token)
	host := p.Serve()

	rig.Equal(t, "a newer viewer's creation", p.Command(wire.CreateSession, "", rig.Object{"protocolVersion": 1, "directory": "/"}), "invalid create_session command")
	rig.Equal(t, "a foreign creation", p.Command(wire.CreateSession, "", rig.Object{"protocolVersion": 1, "orgId": foreignOrg}), wire.SessionAccessDenied)
	id, sibling := p.Create(rig.Object{"agent": "build", "orgId": workOrg}), p.Create(rig.Object{})
	rig.Equal(t, "the named organization", p.Request("GET", wire.PathSession(id), nil).Get("orgId").Str, workOrg)
	rig.Equal(t, "the account's organization", p.Request("GET", wire.PathSession(sibling), nil).Get("orgId").Str, homeOrg)

	p.Send(wire.Frame{Type: wire.TypeSubscribe, SessionID: id})
	rig.Equal(t, "the snapshot's metadata", p.Await("event", wire.EventSnapshot).Get("data.session.metadata.orgId").Str, workOrg)
	site.Model.Expect(rig.Shell("env > seen; cat token"), rig.Shell("echo > begun; sleep 600"), scripted.Say("Again."), scripted.Say("Still here."))
	p.Say(id, "Look.")
	p.Do(wire.PermissionRespond, id, rig.Object{"requestID": p.Await("event", "permission.asked").Get("data.id").Str, "reply": "once"})
	site.AwaitFile("begun")
	rig.Until(t, "the relay has the generated title", func() bool { return p.Request("GET", wire.PathSession(id), nil).Get("title").Str == "A title" })
	p.Say(id, "Dropped.")
	p.Do(wire.Interrupt, id, rig.Object{})
	site.Session(id).Await("idle")
	rig.Equal(t, "the tool's processes", sleepers(site), 0)
	p.Say(id, "Next.")
	site.Session(id).AwaitHistory("user: Look. | shell completed | shell error | interrupted | user: Next. | Again. | succeeded")
	p.Await("data.delta", "Again.")

	p.Exit(id)
	p.Say(sibling, "Hello?")
	site.Session(sibling).AwaitHistory("user: Hello? | Still here. | succeeded")
	host.Kill()
	rig.Contains(t, site.Read("seen"), "PATH=")
	if seen := site.Read("seen") + site.Model.Await(2).Results()[0] + host.Stdout() + host.Stderr(); strings.Contains(seen, p.Token) {
		t.Errorf("the token has got out:\n%s", seen)
	}

	host = p.Serve()
	rig.Equal(t, "the session that is left", p.AwaitSessions(`["idle"]`).Get("0.id").Str, sibling)
	p.Exit(sibling)
	p.Create(rig.Object{})
	p.Relay("revoke", p.Token).Exits(0)
	rig.Until(t, "the host gives the relay up", func() bool { return strings.Contains(host.Stderr(), "going on without the relay") })
	site.NewSession()
	host.Stop()
}

func TestRunStaysAttachedUntilItsLastSessionIsExited(t *testing.T) {
	site := newSite(t)
	site.AskFor("shell")
	p := site.NewPhone(homeOrg, workOrg)
	site.Model.Expect(rig.Shell("echo ran > effects"), scripted.Say("First."), rig.Stall("Second"))
	run := site.Troupe("run", "--relay", p.URL, "Go.")

	// With no terminal, the request waits for a viewer.
	id := p.AwaitSessions(`["permission"]`).Get("0.id").Str
	p.Send(wire.Frame{Type: wire.TypeSubscribe, SessionID: id})
	p.Do(wire.PermissionRespond, id, rig.Object{"requestID": p.Await("event", "permission.asked").Get("data.id").Str, "reply": "once"})
	rig.Until(t, "the turn is over", func() bool { return strings.Contains(run.Stderr(), "Staying attached") })
	rig.Equal(t, "the answer and the effects", run.Stdout()+site.Read("effects"), "First.\nran\n")
	rig.Contains(t, site.Troupe("run", "--relay", p.URL, "Go.").Exits(1).Stderr(), "troupe serve --relay")

	sibling := p.Create(rig.Object{})
	p.Exit(id)
	p.Say(sibling, "More.")
	site.Model.Await(3)
	p.Exit(sibling)
	run.Exits(0)

	// A new turn attaches the session again, and a signal ends the wait.
	site.Model.Expect(scripted.Say("Third."))
	run = site.Troupe("run", "--relay", p.URL, "--session", id, "Again.")
	rig.Until(t, "the turn is over", func() bool { return strings.Contains(run.Stderr(), "Staying attached") })
	rig.Equal(t, "the attached session", p.AwaitSessions(`["idle"]`).Get("0.id").Str, id)
	run.Signal(syscall.SIGINT)
	run.Exits(0)
}

func TestARelayNeedsATokenAndAPlainURL(t *testing.T) {
	site := newSite(t)
	rig.Contains(t, site.Troupe("serve", "--port=0", "--relay", site.Model.URL).Exits(2).Stderr(), "TROUPE_RELAY_TOKEN")
	site.Env["TROUPE_RELAY_TOKEN"] = "token"
	rig.Contains(t, site.Troupe("run", "--relay", "", "Go.").Exits(2).Stderr(), "http:// or https://")
}

func TestTitlesConvergeUnderRandomRenamesAndKills(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			site, rng := newSite(t), rand.New(rand.NewPCG(seed, 0))
			p := site.NewPhone(homeOrg, workOrg)
			host := p.Serve()
			sessions := []string{p.Create(rig.Object{}), p.Create(rig.Object{})}
			for burst := range 6 {
				for step := range 6 {
					id, title := sessions[rng.IntN(2)], fmt.Sprint("Title ", burst, ".", step)
					if rng.IntN(2) == 0 {
						site.Session(id).Call(http.StatusNoContent, "PATCH", "", rig.Object{"title": title})
					} else {
						p.Request("POST", wire.PathRenameNotify(id), wire.Title{Title: title})
					}
					if rng.IntN(8) == 0 {
						host.Kill()
						p.Request("POST", wire.PathRenameNotify(sessions[rng.IntN(2)]), wire.Title{Title: title + " meanwhile"})
						host = p.Serve()
					}
				}
				for _, id := range sessions {
					rig.Until(t, "both ends agree", func() bool {
						info := site.Session(id).Status().Get("info")
						return !info.Get("remote.unsynced").Exists() && info.Get("title").Str == p.Request("GET", wire.PathSession(id), nil).Get("title").Str
					})
				}
			}
		})
	}
}
