package tests

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/relay/wire"
	"github.com/troupe/troupe/internal/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	homeOrg    = "aaaaaaaa-0000-4000-8000-000000000000"
	workOrg    = "bbbbbbbb-0000-4000-8000-000000000000"
	foreignOrg = "cccccccc-0000-4000-8000-000000000000"
)

// phone is a viewer, with the "troupe relay" that it is connected to.
type phone struct {
	t          *testing.T
	site       *rig.Site
	url, token string
	socket     *websocket.Conn

	mu     sync.Mutex
	frames []gjson.Result
	serial int
}

// newPhone also gives the site's programs the token.
func newPhone(t *testing.T, site *rig.Site) *phone {
	t.Helper()
	p := &phone{t: t, site: site}
	p.token = strings.TrimSpace(p.relay("issue", "ada").Exits(0).Stdout())
	p.relay("orgs", "ada", homeOrg, workOrg).Exits(0)
	relay, ready := p.relay("--port=0"), regexp.MustCompile(`listening on (\S+)\n`)
	rig.Until(t, "the relay is ready", func() bool { return ready.MatchString(relay.Stdout()) })
	p.url, site.Env["TROUPE_RELAY_TOKEN"] = ready.FindStringSubmatch(relay.Stdout())[1], p.token

	ticket := p.request("POST", wire.PathTicket, nil).Get("ticket").Str
	socket, _, err := websocket.Dial(t.Context(), p.url+wire.PathViewer+"?connectionId=phone&ticket="+ticket, nil) //nolint:bodyclose // Dial does.
	rig.Must(t, err)
	p.socket = socket
	socket.SetReadLimit(wire.MaxFrameBytes)
	t.Cleanup(func() { _ = socket.CloseNow() })
	go func() {
		for {
			_, text, err := socket.Read(t.Context())
			if err != nil {
				return
			}
			p.mu.Lock()
			p.frames = append(p.frames, gjson.ParseBytes(text))
			p.mu.Unlock()
		}
	}()
	return p
}

func (p *phone) relay(args ...string) *rig.Process {
	return p.site.Troupe(append([]string{"relay", "--data", filepath.Join(p.site.Home, "relay")}, args...)...)
}

// request calls a route of the relay, until that does not ask it to slow down.
func (p *phone) request(method, path string, body any) (reply gjson.Result) {
	p.t.Helper()
	rig.Until(p.t, "the relay answers", func() bool {
		request, err := http.NewRequestWithContext(p.t.Context(), method, p.url+path, bytes.NewReader(wire.JSON(body)))
		rig.Must(p.t, err)
		request.Header.Set("Authorization", "Bearer "+p.token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		rig.Must(p.t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		rig.Must(p.t, err)
		reply = gjson.ParseBytes(text)
		return response.StatusCode != http.StatusTooManyRequests
	})
	return reply
}

func (p *phone) send(f wire.Frame) {
	p.t.Helper()
	rig.Must(p.t, p.socket.Write(p.t.Context(), websocket.MessageText, wire.JSON(f)))
}

// await returns the first frame whose field has that value.
func (p *phone) await(field, value string) (found gjson.Result) {
	p.t.Helper()
	rig.Until(p.t, "a frame with "+value, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, found = range p.frames {
			if found.Get(field).Str == value {
				return true
			}
		}
		return false
	})
	return found
}

// command returns the result, or the error's text or code.
func (p *phone) command(name, session string, data rig.Object) string {
	p.t.Helper()
	p.serial++
	id := fmt.Sprint(p.serial)
	p.send(wire.Frame{Type: wire.TypeCommand, ID: id, Command: name, SessionID: session, Data: wire.JSON(data)})
	response := p.await("id", id)
	return response.Get("result").Raw + response.Get("error").Str + response.Get("error.code").Str
}

func (p *phone) do(name, session string, data rig.Object) {
	p.t.Helper()
	rig.Equal(p.t, "the outcome of "+name, p.command(name, session, data), "{}")
}

func (p *phone) say(session, text string) {
	p.t.Helper()
	p.do(wire.SendMessage, session, rig.Object{"sessionID": session, "parts": []rig.Object{{"type": "text", "text": text}}})
}

func (p *phone) exit(session string) {
	p.t.Helper()
	p.do(wire.ExitCLI, session, rig.Object{"protocolVersion": 1})
}

func (p *phone) create(data rig.Object) string {
	p.t.Helper()
	data["protocolVersion"] = 1
	outcome := p.command(wire.CreateSession, "", data)
	rig.Contains(p.t, outcome, "sessionID")
	return gjson.Get(outcome, "sessionID").Str
}

// awaitSessions waits until the relay lists sessions of just these statuses, and returns them.
func (p *phone) awaitSessions(statuses string) (sessions gjson.Result) {
	p.t.Helper()
	rig.Until(p.t, "the relay lists "+statuses, func() bool {
		sessions = p.request("GET", wire.PathSessions, nil).Get("sessions")
		return sessions.Get("#.status").Raw == statuses
	})
	return sessions
}

// serve starts a host, and returns when the relay knows it and no other.
func (p *phone) serve() *rig.Host {
	p.t.Helper()
	hosts := func(n int64) func() bool {
		return func() bool { return p.request("GET", wire.PathInstances, nil).Get("instances.#").Int() == n }
	}
	rig.Until(p.t, "the last host is gone", hosts(0))
	host := p.site.Serve("--relay", p.url, "--log-level=debug")
	rig.Until(p.t, "the host is connected", hosts(1))
	return host
}

func TestAPhoneStartsSteersAndStopsSessionsThroughARelay(t *testing.T) {
	site := newSite(t)
	site.Config["permissions"] = []rig.Object{{"action": "shell", "resource": "env*", "effect": "ask"}}
	p := newPhone(t, site)
	site.Env["COPY"] = "Bearer " + p.token
	site.Write("token", p.token)
	host := p.serve()

	rig.Equal(t, "a newer viewer's creation", p.command(wire.CreateSession, "", rig.Object{"protocolVersion": 1, "directory": "/"}), "invalid create_session command")
	rig.Equal(t, "a foreign creation", p.command(wire.CreateSession, "", rig.Object{"protocolVersion": 1, "orgId": foreignOrg}), wire.SessionAccessDenied)
	id, sibling := p.create(rig.Object{"agent": "build", "orgId": workOrg}), p.create(rig.Object{})
	rig.Equal(t, "the named organization", p.request("GET", wire.PathSession(id), nil).Get("orgId").Str, workOrg)
	rig.Equal(t, "the account's organization", p.request("GET", wire.PathSession(sibling), nil).Get("orgId").Str, homeOrg)

	p.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: id})
	rig.Equal(t, "the snapshot's metadata", p.await("event", wire.EventSnapshot).Get("data.session.metadata.orgId").Str, workOrg)
	site.Model.Expect(rig.Shell("env > seen; cat token"), rig.Shell("echo > begun; sleep 600"), scripted.Say("Again."), scripted.Say("Still here."))
	p.say(id, "Look.")
	p.do(wire.PermissionRespond, id, rig.Object{"requestID": p.await("event", "permission.asked").Get("data.id").Str, "reply": "once"})
	site.AwaitFile("begun")
	rig.Until(t, "the relay has the generated title", func() bool { return p.request("GET", wire.PathSession(id), nil).Get("title").Str == "A title" })
	p.say(id, "Dropped.")
	p.do(wire.Interrupt, id, rig.Object{})
	site.Session(id).Await("idle")
	rig.Equal(t, "the tool's processes", sleepers(site), 0)
	p.say(id, "Next.")
	site.Session(id).Tells("user: Look. | shell completed | shell error | interrupted | user: Next. | Again. | succeeded")
	p.await("data.delta", "Again.")

	p.exit(id)
	p.say(sibling, "Hello?")
	site.Session(sibling).Tells("user: Hello? | Still here. | succeeded")
	host.Kill()
	rig.Contains(t, site.Read("seen"), "PATH=")
	if seen := site.Read("seen") + site.Model.Await(2).Results()[0] + host.Stdout() + host.Stderr(); strings.Contains(seen, p.token) {
		t.Errorf("the token has got out:\n%s", seen)
	}

	host = p.serve()
	rig.Equal(t, "the session that is left", p.awaitSessions(`["idle"]`).Get("0.id").Str, sibling)
	p.exit(sibling)
	p.create(rig.Object{})
	p.relay("revoke", p.token).Exits(0)
	rig.Until(t, "the host gives the relay up", func() bool { return strings.Contains(host.Stderr(), "going on without the relay") })
	site.NewSession()
	host.Stop()
}

func TestRunStaysAttachedUntilItsLastSessionIsExited(t *testing.T) {
	site := newSite(t)
	site.AskFor("shell")
	p := newPhone(t, site)
	site.Model.Expect(rig.Shell("echo ran > effects"), scripted.Say("First."), rig.Stall("Second"))
	run := site.Troupe("run", "--relay", p.url, "Go.")

	// With no terminal, the request waits for a viewer.
	id := p.awaitSessions(`["permission"]`).Get("0.id").Str
	p.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: id})
	p.do(wire.PermissionRespond, id, rig.Object{"requestID": p.await("event", "permission.asked").Get("data.id").Str, "reply": "once"})
	rig.Until(t, "the turn is over", func() bool { return strings.Contains(run.Stderr(), "Staying attached") })
	rig.Equal(t, "the answer and the effects", run.Stdout()+site.Read("effects"), "First.\nran\n")
	rig.Contains(t, site.Troupe("run", "--relay", p.url, "Go.").Exits(1).Stderr(), "troupe serve --relay")

	sibling := p.create(rig.Object{})
	p.exit(id)
	p.say(sibling, "More.")
	site.Model.Await(3)
	p.exit(sibling)
	run.Exits(0)

	// A new turn attaches the session again, and a signal ends the wait.
	site.Model.Expect(scripted.Say("Third."))
	run = site.Troupe("run", "--relay", p.url, "--session", id, "Again.")
	rig.Until(t, "the turn is over", func() bool { return strings.Contains(run.Stderr(), "Staying attached") })
	rig.Equal(t, "the attached session", p.awaitSessions(`["idle"]`).Get("0.id").Str, id)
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
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			site, rng := newSite(t), rand.New(rand.NewPCG(seed, 0))
			p := newPhone(t, site)
			host := p.serve()
			sessions := []string{p.create(rig.Object{}), p.create(rig.Object{})}
			for burst := range 6 {
				for step := range 6 {
					id, title := sessions[rng.IntN(2)], fmt.Sprint("Title ", burst, ".", step)
					if rng.IntN(2) == 0 {
						site.Session(id).Call(http.StatusNoContent, "PATCH", "", rig.Object{"title": title})
					} else {
						p.request("POST", wire.PathRenameNotify(id), wire.Title{Title: title})
					}
					if rng.IntN(8) == 0 {
						host.Kill()
						p.request("POST", wire.PathRenameNotify(sessions[rng.IntN(2)]), wire.Title{Title: title + " meanwhile"})
						host = p.serve()
					}
				}
				for _, id := range sessions {
					rig.Until(t, "both ends agree", func() bool {
						info := site.Session(id).Status().Get("info")
						return !info.Get("remote.unsynced").Exists() && info.Get("title").Str == p.request("GET", wire.PathSession(id), nil).Get("title").Str
					})
				}
			}
		})
	}
}
