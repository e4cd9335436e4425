package rig

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/relay/wire"
)

// Phone is a viewer, with the "troupe relay" that it is connected to.
type Phone struct {
	// URL is the relay's, and Token its user's.
	URL, Token string

	t      testing.TB
	site   *Site
	socket *websocket.Conn

	mu     sync.Mutex
	frames []gjson.Result
	serial int
}

// NewPhone starts a relay whose user is in orgs, and gives the site's programs the token.
func (s *Site) NewPhone(orgs ...string) *Phone {
	t := s.t
	t.Helper()
	p := &Phone{t: t, site: s}
	p.Token = strings.TrimSpace(p.Relay("issue", "ada").Exits(0).Stdout())
	p.Relay(append([]string{"orgs", "ada"}, orgs...)...).Exits(0)
	relay := p.Relay("--port=0")
	ready := regexp.MustCompile(`listening on (\S+)\n`)
	Until(t, "the relay is ready", func() bool { return ready.MatchString(relay.Stdout()) })
	p.URL = ready.FindStringSubmatch(relay.Stdout())[1]
	s.Env["TROUPE_RELAY_TOKEN"] = p.Token

	ticket := p.Request("POST", wire.PathTicket, nil).Get("ticket").Str
	socket, _, err := websocket.Dial(t.Context(), p.URL+wire.PathViewer+"?connectionId=phone&ticket="+ticket, nil) //nolint:bodyclose // Dial does.
	Must(t, err)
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

// Relay starts "troupe relay" on the relay's data folder.
func (p *Phone) Relay(args ...string) *Process {
	return p.site.Troupe(append([]string{"relay", "--data", filepath.Join(p.site.Home, "relay")}, args...)...)
}

// Request calls a route of the relay, and tries again after a 429.
func (p *Phone) Request(method, path string, body any) (reply gjson.Result) {
	p.t.Helper()
	Until(p.t, "the relay answers", func() bool {
		request, err := http.NewRequestWithContext(p.t.Context(), method, p.URL+path, bytes.NewReader(wire.JSON(body)))
		Must(p.t, err)
		request.Header.Set("Authorization", "Bearer "+p.Token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		Must(p.t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		Must(p.t, err)
		reply = gjson.ParseBytes(text)
		return response.StatusCode != http.StatusTooManyRequests
	})
	return reply
}

// Send writes a frame.
func (p *Phone) Send(f wire.Frame) {
	p.t.Helper()
	Must(p.t, p.socket.Write(p.t.Context(), websocket.MessageText, wire.JSON(f)))
}

// Await returns the first frame whose field has that value.
func (p *Phone) Await(field, value string) (found gjson.Result) {
	p.t.Helper()
	Until(p.t, "a frame with "+value, func() bool {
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

// Command returns the result, or the error's text or code.
func (p *Phone) Command(name, session string, data Object) string {
	p.t.Helper()
	p.serial++
	id := fmt.Sprint(p.serial)
	p.Send(wire.Frame{Type: wire.TypeCommand, ID: id, Command: name, SessionID: session, Data: wire.JSON(data)})
	response := p.Await("id", id)
	return response.Get("result").Raw + response.Get("error").Str + response.Get("error.code").Str
}

// Do runs a command that must succeed.
func (p *Phone) Do(name, session string, data Object) {
	p.t.Helper()
	Equal(p.t, "the outcome of "+name, p.Command(name, session, data), "{}")
}

// Say sends a message.
func (p *Phone) Say(session, text string) {
	p.t.Helper()
	p.Do(wire.SendMessage, session, Object{"sessionID": session, "parts": []Object{{"type": "text", "text": text}}})
}

// Exit exits a session.
func (p *Phone) Exit(session string) {
	p.t.Helper()
	p.Do(wire.ExitCLI, session, Object{"protocolVersion": 1})
}

// Create returns the id of a new session.
func (p *Phone) Create(data Object) string {
	p.t.Helper()
	data["protocolVersion"] = 1
	outcome := p.Command(wire.CreateSession, "", data)
	Contains(p.t, outcome, "sessionID")
	return gjson.Get(outcome, "sessionID").Str
}

// AwaitSessions waits until the relay lists sessions of just these statuses, and returns them.
func (p *Phone) AwaitSessions(statuses string) (sessions gjson.Result) {
	p.t.Helper()
	Until(p.t, "the relay lists "+statuses, func() bool {
		sessions = p.Request("GET", wire.PathSessions, nil).Get("sessions")
		return sessions.Get("#.status").Raw == statuses
	})
	return sessions
}

// Serve starts a host, and returns when the relay knows it and no other.
func (p *Phone) Serve() *Host {
	p.t.Helper()
	hosts := func(n int64) func() bool {
		return func() bool { return p.Request("GET", wire.PathInstances, nil).Get("instances.#").Int() == n }
	}
	Until(p.t, "the last host is gone", hosts(0))
	host := p.site.Serve("--relay", p.URL, "--log-level=debug")
	Until(p.t, "the host is connected", hosts(1))
	return host
}
