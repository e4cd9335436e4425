package rest

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/internal/front/protocol"
)

// nodes behave as their names say, and note who was called.
type nodes struct{ called []string }

func (n *nodes) RoundTrip(r *http.Request) (*http.Response, error) {
	n.called = append(n.called, r.URL.Host)
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: http.NoBody}
	switch r.URL.Host {
	case "dead":
		return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
	case "broken":
		return nil, io.ErrUnexpectedEOF
	case "silent":
		<-r.Context().Done()
		return nil, r.Context().Err()
	case "wordy":
		response.Body = io.NopCloser(strings.NewReader(`"a long answer"`))
	case "cutoff":
		response.StatusCode = http.StatusServiceUnavailable
	case "moved":
		response.StatusCode = http.StatusFound
		response.Header.Set("Location", "http://elsewhere/")
	case "mute":
		body, w := io.Pipe()
		go func() { <-r.Context().Done(); w.Close() }()
		response.Body = body
		response.Header.Set("Content-Type", "text/event-stream")
	}
	return response, nil
}

func cluster(t *testing.T, names string) (*Client, *nodes) {
	n := &nodes{}
	c, err := New(strings.Fields("http://"+strings.ReplaceAll(names, " ", " http://")), "secret", n)
	if err != nil {
		t.Fatal(err)
	}
	return c, n
}

func TestReplyLimit(t *testing.T) {
	c, _ := cluster(t, "wordy")
	var text string
	err := c.Do(t.Context(), Request{MaxReplyBytes: 5}, &text)
	if err == nil || !strings.Contains(err.Error(), "larger than 5 bytes") {
		t.Errorf("past the limit: %v", err)
	}
	if err := c.Do(t.Context(), Request{MaxReplyBytes: Unlimited}, &text); err != nil || text != "a long answer" {
		t.Errorf("of any size: %q, %v", text, err)
	}
}

func TestBadURLs(t *testing.T) {
	for _, urls := range []string{"", "127.0.0.1:4096", "localhost:4096", "http://", "ftp://h", "http://u:p@h", "http://h?", "http://h h"} {
		if _, err := New(strings.Fields(urls), "", nil); err == nil {
			t.Errorf("%q was accepted", urls)
		}
	}
}

func TestWhichNodesAreCalled(t *testing.T) {
	for _, c := range []struct {
		nodes, called string
		once          bool
		result        string
	}{
		{"dead broken silent cutoff fine", "dead broken silent cutoff fine, fine", false, "done"},
		{"dead cutoff fine", "dead cutoff, fine", true, "refusal"},
		{"broken fine", "broken, fine", true, "doubt"},
		{"silent fine", "silent, fine", true, "doubt"},
		{"dead dead", "dead dead, dead dead", true, "unsent"},
		{"cutoff dead", "cutoff dead, cutoff dead", false, "refusal"},
		{"moved fine", "moved, moved", false, "refusal"},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, n := cluster(t, c.nodes)
			r := Request{Method: http.MethodPost, Path: "/", Once: c.once, Timeout: DefaultTimeout}
			err, result := client.Do(t.Context(), r, nil), "doubt"
			switch _, refusal := errors.AsType[*protocol.Error](err); {
			case err == nil:
				result = "done"
			case refusal:
				result = "refusal"
			case Unsent(err):
				result = "unsent"
			}
			n.called[len(n.called)-1] += ","
			_ = client.Do(t.Context(), r, nil) // It shows where the next request goes.
			if called := strings.Join(n.called, " "); called != c.called || result != c.result {
				t.Errorf("%+v: called %q, with the result %s: %v", c, called, result, err)
			}
		})
	}
}

func TestStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := cluster(t, "silent fine mute")
		began := time.Now()
		s, err := c.Open(t.Context(), "/", time.Second)
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if _, err := s.Next(); !errors.Is(err, errSilent) || time.Since(began) != time.Second+maxSilence {
			t.Errorf("it ended with %v after %v", err, time.Since(began))
		}
	})
}
