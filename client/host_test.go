package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// startHost serves a real host with a scripted model until the test ends. The host asks
// before any "echo", and has a tool "crash" that panics. Its password is "secret".
func startHost(t *testing.T, script scripted.Script) (url, dir string) {
	model := scripted.Start(t, script)
	dir = t.TempDir()
	configFile := filepath.Join(t.TempDir(), "troupe.json")
	check(t, os.WriteFile(configFile, []byte(`{
		"agents": {"helper": {"mode": "subagent", "description": "Helps."}},
		"providers": {"scripted": {"models": {"unpriced": {}}}},
		"shell": "/bin/sh", "permissions": [{"action": "shell", "resource": "echo *", "effect": "ask"}]}`), 0o600))
	crash := actors.Tool{Name: "crash", Run: func(context.Context, actors.ToolCall) (string, error) { panic("crash") }}
	host := must(actors.Open(actors.Options{
		DataDir:    t.TempDir(),
		ConfigFile: configFile,
		Config:     model.Config(),
		Tools:      []actors.Tool{crash},
	}))
	handler := must(host.Handler(actors.HandlerOptions{Password: "secret"}))
	server := httptest.NewServer(handler)
	t.Cleanup(func() {
		check(t, host.Close(context.Background()))
		server.Close()
	})
	return server.URL, dir
}

// flaky cuts each stream of live events after some frames, and a followed log after
// every other. It can also hide that the server is a Troupe, as a proxy may.
type flaky struct {
	http.Transport
	frames  int
	hide    bool
	prompts atomic.Int64
}

func (f *flaky) RoundTrip(r *http.Request) (*http.Response, error) {
	if isPrompt(r) {
		f.prompts.Add(1)
	}
	response, err := f.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if f.hide {
		response.Header.Del("Server")
	}
	if r.URL.Path == "/api/event" {
		response.Body = &cutBody{response.Body, bufio.NewReader(response.Body), 1 + f.frames, nil}
	} else if r.URL.Query().Get("follow") == "true" {
		response.Body = &cutBody{response.Body, bufio.NewReader(response.Body), 2, nil}
	}
	return response, nil
}

type cutBody struct {
	io.Closer
	lines  *bufio.Reader
	frames int
	unread []byte
}

func (b *cutBody) Read(p []byte) (n int, err error) {
	if len(b.unread) == 0 {
		if b.frames == 0 {
			return 0, io.ErrUnexpectedEOF
		}
		if b.unread, err = b.lines.ReadBytes('\n'); strings.HasPrefix(string(b.unread), "data:") {
			b.frames, b.unread = b.frames-1, append(b.unread, '\n')
		}
	}
	n = copy(p, b.unread)
	b.unread = b.unread[n:]
	return n, err
}

// eager returns a client that recovers at once and without end.
func eager(t *testing.T, url string, transport http.RoundTripper) *Client {
	c := must(New(Options{URLs: []string{url}, Password: "secret", Transport: transport}))
	c.delay.Max = time.Millisecond
	c.attempts = 1 << 30
	return closeAtEnd(t, c)
}

func delegating(r *scripted.Request) scripted.Reply {
	switch {
	case r.Prompt() == "go" && r.Step() == 0:
		call := scripted.Use("subagent", object{"agent": "helper", "description": "Help", "prompt": "help"})
		return scripted.Reply{Reasoning: []string{"H", "m."}, Text: []string{"Ask", "ing."}, Calls: []scripted.Call{call}}
	case r.Step() == 0:
		return scripted.Run(scripted.Use("shell", object{"command": "echo hi"}))
	}
	return scripted.Reply{Text: []string{"Do", "ne."}}
}

func TestARealHostBehindAFlakyConnection(t *testing.T) {
	url, dir := startHost(t, delegating)
	for _, hide := range []bool{false, true} {
		for _, frames := range []int{3, 7, 12, 1000} {
			t.Run(fmt.Sprintf("history=%v,frames=%d", hide, frames), func(t *testing.T) {
				transport := &flaky{frames: frames, hide: hide}
				c := eager(t, url, transport)
				id := must(c.Create(t.Context(), CreateSession{Location: Location{Directory: dir}})).ID
				turn := must(c.Prompt(t.Context(), id, Prompt{Text: "go"}))
				// Across a gap, these three keep only their own order.
				own, subagent, reasoning := story{root: id}, story{root: id}, story{root: id}
				for e, err := range turn.Events(t.Context()) {
					check(t, err)
					if e.Kind == EventResult {
						e.Text = ""
					}
					switch {
					case e.Kind == EventAsked:
						check(t, c.Answer(t.Context(), e.Request, session.Answer{Decision: session.Once}))
					case e.Kind == EventSettled:
					case e.Kind == EventReasoning:
						reasoning.add(e)
					case e.Session == id:
						own.add(e)
					default:
						subagent.add(e)
					}
				}
				equal(t, "its own events", own.String(), "text Asking. | call subagent | result | text Done.")
				equal(t, "the subagent's", subagent.String(), ">call shell | >result | >text Done.")
				equal(t, "the reasoning", reasoning.String(), "reasoning Hm.")
				equal(t, "prompts", transport.prompts.Load(), 1)
			})
		}
	}
}

func TestSessionsOnARealHost(t *testing.T) {
	url, dir := startHost(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "stall" {
			return scripted.Reply{Text: []string{"So far"}, Hold: make(chan struct{})}
		}
		return scripted.Say("Done.")
	})
	ctx, c := t.Context(), eager(t, url, &flaky{frames: 1000})
	id := must(c.Create(ctx, CreateSession{Location: Location{Directory: dir}})).ID
	for range 2 { // The second time, the turn is only told again.
		tells(t, must(c.Prompt(ctx, id, Prompt{ID: "msg_1", Text: "go"})), "text Done.", nil)
	}
	_, err := c.Prompt(ctx, id, Prompt{ID: "msg_1", Text: "other"})
	if e, ok := errors.AsType[*Error](err); !ok || e.Status != http.StatusConflict || e.Tag != "ConflictError" {
		t.Errorf("the same id with other text: %v", err)
	}
	equal(t, "messages", len(must(c.Messages(ctx, id, 10))), 3)

	turn := must(c.Prompt(ctx, id, Prompt{Text: "stall"}))
	equal(t, "the first text", must(turn.next(ctx)).Text, "So far")
	equal(t, "it is active", slices.Contains(must(c.Active(ctx)), id), true)
	equal(t, "the cancel cut a stream", must(c.Cancel(ctx, id, InterruptOptions{})).Stream, true)
	tells(t, turn, "", ErrInterrupted)

	next, last := uint64(0), must(c.Status(ctx, id)).Seq
	for entry, err := range c.Log(ctx, id, 0, true) {
		check(t, err)
		if next <= last {
			equal(t, "the next of a log that is cut again and again", entry.Seq, next)
		}
		next++
		if entry.Seq == last {
			exported := must(c.Export(ctx, id, false))
			check(t, c.Delete(ctx, id))
			defer func() { equal(t, "the import", must(c.Import(ctx, exported)).ID, id) }()
		}
	}
	equal(t, "the log was read to its end", next > last, true)
}

// overtaken lets something else happen just before an interrupt is sent.
type overtaken struct {
	http.Transport
	by func()
}

func (o *overtaken) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/interrupt") {
		o.by()
	}
	return o.Transport.RoundTrip(r)
}

func TestCancelDoesNotTakeAnEarlierCancelForItsOwn(t *testing.T) {
	url, dir := startHost(t, func(r *scripted.Request) scripted.Reply {
		if r.Prompt() == "ask" {
			return scripted.Run(scripted.Use("shell", object{"command": "echo hi"}))
		}
		return scripted.Reply{Text: []string{"So far"}, Hold: make(chan struct{})}
	})
	ctx, other := t.Context(), eager(t, url, nil)
	id := must(other.Create(ctx, CreateSession{Location: Location{Directory: dir}})).ID
	until := func(text string, kind EventKind) {
		for turn := must(other.Prompt(ctx, id, Prompt{Text: text})); must(turn.next(ctx)).Kind != kind; {
		}
	}
	until("stall", EventText)
	c := eager(t, url, &overtaken{by: func() {
		equal(t, "the earlier cancel cut a stream", must(other.Cancel(ctx, id, InterruptOptions{})).Stream, true)
		until("ask", EventAsked) // Unlike a text that never ends, it also comes across a gap.
	}})
	equal(t, "the cancel cut a stream", must(c.Cancel(ctx, id, InterruptOptions{})).Stream, false)
}
