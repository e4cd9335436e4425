package model

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func sayOK(*scripted.Request) scripted.Reply { return scripted.Say("ok") }

func serve(t testing.TB, script scripted.Script) *Endpoint {
	t.Helper()
	server, err := scripted.Serve(script)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return &Endpoint{Ref: session.ModelRef{Provider: "p", ID: "m"}, Name: "m", BaseURL: server.URL}
}

func user(text string, files ...session.File) session.Message {
	return session.Message{Kind: session.UserMessage, Input: session.Input{Text: text, Files: files}}
}

func ask(t *testing.T, e *Endpoint, p *Prompt, history ...session.Message) error {
	client := NewClient()
	defer client.Close()
	c := client.NewConversation(e)
	for _, m := range history {
		c.Add(m)
	}
	_, err := c.Stream(t.Context(), p, func(Delta) {})
	return err
}

// drip returns a client whose one connection, in memory, answers with first
// and then with again every second.
func drip(first, again string) *Client {
	c := NewClient()
	transport := c.http.Transport.(*http.Transport)
	transport.Proxy = nil
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			req, err := http.ReadRequest(bufio.NewReader(far))
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, req.Body)
			_, _ = io.WriteString(far, first)
			for {
				_ = far.SetReadDeadline(time.Now().Add(time.Second))
				if _, err := far.Read(make([]byte, 1)); errors.Is(err, io.EOF) {
					return
				}
				_, _ = io.WriteString(far, again)
			}
		}()
		return near, nil
	}
	return c
}

func TestTimeouts(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n\r\n"
	const header, idle, total = 5 * time.Second, 7 * time.Second, time.Minute
	for _, tc := range []struct {
		name, first, again string
		after              time.Duration
		kind, message      string
	}{
		{"no headers", "", "", header, FailureTimeout, "no response headers for 5s"},
		{"silence", ok + say("a"), "", idle, FailureTimeout, "no output for 7s"},
		{"comments", ok, ": alive\n\n", idle, FailureTimeout, "no output"},
		{"empty chunks", ok, say("") + piece(at0, "", "") + event(`{"usage":{}}`), idle, FailureTimeout, "no output"},
		{"repeated labels", ok + piece(idA, "f", ""), piece(idA, "f", ""), idle, FailureTimeout, "no output"},
		{"endless text", ok, say("a"), total, FailureTimeout, "within 1m0s"},
		{"endless arguments", ok, piece(idA, "f", " "), total, FailureTimeout, "within 1m0s"},
		{"stalled error", "HTTP/1.1 503 No\r\n\r\nbusy", "", errorWait, FailureInternal, "busy"},
		{"open after the finish", ok + finish("stop"), finish("stop"), idle, "", ""},
		{"open after DONE", ok + finish("stop") + done, "", drainWait, "", ""},
	} {
		t.Run(tc.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := &Endpoint{BaseURL: "http://127.0.0.1", HeaderTimeout: header, IdleTimeout: idle, Timeout: total}
				began := time.Now()
				_, err := drip(tc.first, tc.again).NewConversation(e).Stream(t.Context(), &Prompt{}, func(Delta) {})
				if took := time.Since(began); took != tc.after {
					t.Errorf("ended after %v, want %v", took, tc.after)
				}
				if tc.kind != "" || err != nil {
					wantFailure(t, err, tc.kind, true, tc.message)
				}
			})
		})
	}
}

func TestCancelReturnsTheContextsError(t *testing.T) {
	e := serve(t, func(*scripted.Request) scripted.Reply {
		return scripted.Reply{Text: []string{"a"}, Hold: make(chan struct{})}
	})
	c := NewClient().NewConversation(e)
	c.Add(user("hi"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, err := c.Stream(ctx, &Prompt{}, func(Delta) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestConnectionIsReused(t *testing.T) {
	var conns atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = io.WriteString(w, finish("stop")+done+":"+string(make([]byte, 8<<10)))
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			conns.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	c := NewClient().NewConversation(&Endpoint{BaseURL: server.URL})
	const requests = 20
	for range requests {
		if _, err := c.Stream(t.Context(), &Prompt{}, nil); err != nil {
			t.Fatal(err)
		}
	}
	// On a stalled machine, net/http gives up on a connection now and then.
	if n := conns.Load(); n > requests/2 {
		t.Errorf("%d requests made %d connections", requests, n)
	}
}

func TestTransportFailures(t *testing.T) {
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "9999")
		_, _ = io.WriteString(w, say("a"))
	}))
	defer broken.Close()
	untrusted := httptest.NewUnstartedServer(scripted.Handler(sayOK))
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()

	for _, tc := range []struct {
		e       Endpoint
		kind    string
		passing bool
		message string
	}{
		{Endpoint{BaseURL: broken.URL}, FailureTransport, true, "unexpected EOF"},
		{Endpoint{BaseURL: untrusted.URL}, FailureTransport, false, "certificate"},
		{Endpoint{BaseURL: broken.URL, APIKey: "two\nlines"}, FailureTransport, false, "Authorization"},
		{Endpoint{BaseURL: "/v1"}, FailureInvalidRequest, false, "base URL"},
	} {
		err := ask(t, &tc.e, &Prompt{}, user("hi"))
		wantFailure(t, err, tc.kind, tc.passing, tc.message)
	}
}

func TestURLAndHeaders(t *testing.T) {
	got := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got <- r.URL.String() + " " + r.Header.Get("Authorization") + " " + r.UserAgent()
		scripted.Handler(sayOK).ServeHTTP(w, r)
	}))
	defer server.Close()
	e := &Endpoint{Name: "m", BaseURL: server.URL + "/v1/?version=2", APIKey: "k", Headers: map[string]string{"user-agent": "mine"}}
	if err := ask(t, e, &Prompt{}, user("hi")); err != nil {
		t.Fatal(err)
	}
	if got, want := <-got, "/v1/chat/completions?version=2 Bearer k mine"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
