package uplink

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/port/service"
	"github.com/troupe/troupe/internal/relay/wire"
	"github.com/troupe/troupe/scripted"
)

const (
	token = "relay+token/0123456789"
	// hang is when a test gives up on something that should have happened.
	hang = 2 * time.Minute
	bare = `{"protocolVersion":1}`
	// pieces is how many deltas answer the prompt "count".
	pieces = 400
)

// quick has no interval, so that a test fails if only a late heartbeat would do.
var quick = Timing{
	Heartbeat: time.Hour, Silence: time.Hour, InterruptRepeat: time.Hour, Status: time.Hour, Stop: time.Hour, HeartbeatGap: time.Millisecond, BatchGap: time.Millisecond,
	Redial: backoff.Policy{Min: time.Millisecond, Max: 10 * time.Millisecond},
	Retry:  backoff.Policy{Min: time.Millisecond, Max: 50 * time.Millisecond},
}

// rig is a real host, whose model is script, with an uplink to a fake relay.
type rig struct {
	*testing.T
	ctx  context.Context
	host *actors.Host
	// ports is what the uplink gets of the host.
	ports   Host
	relay   *fakeRelay
	opening actors.Options
	options Options
	logs    *observer.ObservedLogs
	// ended gets what Run returns, and stop waits for that.
	ended chan error
	stop  func()
}

func script(r *scripted.Request) scripted.Reply {
	switch {
	case len(r.Tools) == 0:
		return scripted.Say(strings.Repeat("Long ", 40))
	case r.Step() > 0:
		return scripted.Say("done")
	}
	switch prompt := r.Prompt(); prompt {
	case "ask":
		return scripted.Run(scripted.Use("shell", object{"command": "echo asked"}))
	case "ask at length":
		return scripted.Run(scripted.Use("shell", object{"command": "echo " + strings.Repeat("x", 400<<10)}))
	case "sleep":
		return scripted.Run(scripted.Use("shell", object{"command": "sleep 600"}))
	case "stubborn":
		return scripted.Run(scripted.Use("stubborn", object{}))
	case "question":
		options := []object{{"label": "A", "description": "first"}, {"label": "B", "description": "second"}}
		return scripted.Run(scripted.Use("question", object{"questions": []object{{"question": "Which?", "header": "One", "options": options}}}))
	case "delegate":
		return scripted.Run(scripted.Use("subagent", object{"agent": "general", "description": "Echo", "prompt": "ask"}))
	case "hold":
		return scripted.Reply{Text: []string{"so far"}, Hold: make(chan struct{})}
	case "overloaded":
		return scripted.Reply{Status: http.StatusServiceUnavailable}
	case "count":
		reply := scripted.Reply{Pace: 200 * time.Microsecond}
		for i := range pieces {
			reply.Text = append(reply.Text, fmt.Sprint(i, "é "))
		}
		return reply
	default:
		return scripted.Say("echo " + prompt)
	}
}

// newRig has a host and a relay, and no uplink yet.
func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	model, err := scripted.Serve(script)
	must(t, err)
	t.Cleanup(model.Close)
	core, logs := observer.New(zap.DebugLevel)
	r := &rig{T: t, ctx: t.Context(), relay: newFakeRelay(), logs: logs, stop: func() {}}
	t.Cleanup(r.relay.Close)
	r.options = Options{URL: r.relay.URL, Token: token, Directory: t.TempDir(), Logger: zap.New(core), Timing: quick}
	r.opening = actors.Options{DataDir: t.TempDir(), Config: string(wire.JSON(object{
		"model": "test/small", "shell": "/bin/sh", "retry": object{"min_delay": 600_000, "max_delay": 600_000},
		"providers": object{"test": object{"settings": object{"baseURL": model.URL}, "models": object{
			"small": object{}, "large": object{"name": "Large", "variants": []object{{"id": "deep"}}},
		}}},
		"permissions": []object{{"action": "shell", "resource": "echo *", "effect": "ask"}},
		"commands":    object{"greet": object{"template": "hello $1", "description": "Greets"}, "slow": object{"template": "!`touch begun; sleep 600`"}},
	}))}
	r.open()
	t.Cleanup(func() {
		r.close()
		for _, line := range logs.All() {
			if text := fmt.Sprint(line.Message, line.ContextMap()); strings.Contains(text, "0123456789") {
				t.Errorf("the log has the token: %s", text)
			}
		}
	})
	return r
}

// connected is newRig with an uplink, and a session that is claimed.
func connected(t *testing.T) (*rig, string) {
	t.Helper()
	r := newRig(t)
	id := r.create("Mine")
	r.start()
	r.awaitSynced(id)
	return r, id
}

func (r *rig) open() {
	r.Helper()
	r.opening.Services = &service.Set{Start: func(p service.Ports) {
		r.ports = Host{Sessions: p.Sessions, Relayed: p.Relayed, Offer: p.Offer}
	}}
	var err error
	r.host, err = actors.Open(r.opening)
	must(r.T, err)
}

func (r *rig) close() {
	r.stop()
	hurry, cancel := context.WithCancel(context.Background())
	cancel()
	must(r.T, r.host.Close(hurry))
}

// run starts the uplink, and start also waits for its first heartbeat.
func (r *rig) run() {
	r.relay.with(func(s *relayState) {
		s.token += "+"
		r.options.Token = s.token
	})
	ctx, cancel := context.WithCancel(r.ctx)
	ended, over := make(chan error, 1), make(chan struct{})
	go func(h Host, o Options) {
		defer close(over)
		ended <- Run(ctx, h, o)
	}(r.ports, r.options)
	r.ended, r.stop = ended, func() {
		cancel()
		<-over
	}
}

func (r *rig) start() {
	r.Helper()
	r.relay.with((*relayState).drop)
	before := len(r.relay.received(wire.TypeHeartbeat))
	r.run()
	r.until("a heartbeat", func() bool { return len(r.relay.received(wire.TypeHeartbeat)) > before })
}

// restart replaces the host and its uplink.
func (r *rig) restart() {
	r.Helper()
	r.close()
	r.open()
	r.start()
}

func (r *rig) until(what string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(hang); !condition(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up on %s; the log has %v", what, r.logs.All())
		}
	}
}

func (r *rig) create(title string) string {
	r.Helper()
	info, err := r.host.Create(r.ctx, actors.NewSession{Title: title, Directory: r.options.Directory})
	must(r.T, err)
	return info.ID
}

func (r *rig) status(id string) session.Status {
	r.Helper()
	status, err := r.host.Status(r.ctx, id)
	must(r.T, err)
	return status
}

func (r *rig) info(id string) session.Info { return r.status(id).Info }

func (r *rig) prompt(id, text string) {
	r.Helper()
	_, err := r.host.Prompt(r.ctx, id, actors.Prompt{Text: text})
	must(r.T, err)
}

func (r *rig) rename(id, title string) {
	r.Helper()
	must(r.T, r.host.Change(r.ctx, id, session.Changed{Title: &title}))
}

func (r *rig) awaitSynced(id string) {
	r.Helper()
	r.until("the session to be synced", func() bool {
		remote := r.info(id).Remote
		return remote.Registered.Relay == r.options.URL && remote.Unsynced == 0
	})
}

func (r *rig) awaitClaim(id, status string) {
	r.Helper()
	r.until("a claim of the status "+status, func() bool { return r.relay.claimed()[id].Status == status })
}

// said returns a session's history so far, such as "hi | echo hi | succeeded".
func (r *rig) said(id string) string {
	r.Helper()
	messages, err := r.host.Messages(r.ctx, id, actors.MessageQuery{OldestFirst: true})
	must(r.T, err)
	var story []string
	for _, m := range messages {
		story = append(story, m.Input.Text, string(m.Outcome))
		for _, p := range m.Parts {
			story = append(story, p.Text, p.Call.Tool)
		}
	}
	return strings.Join(slices.DeleteFunc(story, func(s string) bool { return s == "" }), " | ")
}

// story is said, once the session is not busy.
func (r *rig) story(id string) string {
	r.Helper()
	must(r.T, r.host.Wait(r.ctx, id))
	return r.said(id)
}

// order sends a command, and returns its id.
func (r *rig) order(name, id, data string) string {
	return look(r.relay, func(s *relayState) string {
		s.serial++
		s.send(wire.Frame{Type: wire.TypeCommand, ID: fmt.Sprint(s.serial), Command: name, SessionID: id, Data: json.RawMessage(data)})
		return fmt.Sprint(s.serial)
	})
}

// outcome waits for a command's response, and returns its result or its error.
func (r *rig) outcome(command string) (text string) {
	r.Helper()
	r.until("a response", func() bool {
		for _, f := range r.relay.received(wire.TypeResponse) {
			if f.ID == command {
				text = string(f.Result) + gjson.ParseBytes(f.Error).Str
			}
		}
		return text != ""
	})
	return text
}

func (r *rig) command(name, id, data string) string {
	r.Helper()
	return r.outcome(r.order(name, id, data))
}

func message(id, text string) string {
	return string(wire.JSON(wire.Message{SessionID: id, Parts: []wire.Part{{Type: "text", Text: text}}}))
}

func (r *rig) say(id, text string) {
	r.Helper()
	equal(r.T, r.command(wire.SendMessage, id, message(id, text)), "{}")
}

// caughtUp returns when the host has read all that the relay has sent.
func (r *rig) caughtUp() {
	r.Helper()
	equal(r.T, r.command("nothing", "", "{}"), "unknown command: nothing")
}

// events returns those of a type, or all if it is empty.
func (r *rig) events(kind string) []wire.Frame {
	return slices.DeleteFunc(r.relay.received(wire.TypeEvent), func(f wire.Frame) bool { return kind != "" && f.Event != kind })
}

// event waits for the nth event of a type, counted from 1.
func (r *rig) event(kind string, n int) wire.Frame {
	r.Helper()
	r.until("the event "+kind, func() bool { return len(r.events(kind)) >= n })
	return r.events(kind)[n-1]
}

// subscribe returns the snapshot that answers it.
func (r *rig) subscribe(id string) gjson.Result {
	r.Helper()
	n := len(r.events(wire.EventSnapshot)) + 1
	r.relay.send(wire.Frame{Type: wire.TypeSubscribe, SessionID: id})
	return gjson.ParseBytes(r.event(wire.EventSnapshot, n).Data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%s", diff)
	}
}
