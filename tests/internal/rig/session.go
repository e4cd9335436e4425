package rig

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

// Session is a session of whichever host its site has at the time.
type Session struct {
	ID   string
	site *Site
}

// NewSession creates a session in the checkout.
func (s *Site) NewSession() Session {
	s.t.Helper()
	reply := s.Call(http.StatusOK, "POST", "/api/session", s.withID("ses_", Object{"location": Object{"directory": s.Dir}}))
	return s.Session(reply.Get("data.id").Str)
}

// withID adds an id to a body that goes to a cluster, since [Site.Call] may send it twice.
func (s *Site) withID(prefix string, body Object) Object {
	if s.pickNode != nil {
		body["id"] = prefix + rand.Text()
	}
	return body
}

// Session returns the session with that id.
func (s *Site) Session(id string) Session { return Session{id, s} }

// OnlySession returns the session of a host that must have just one.
func (s *Site) OnlySession() Session {
	s.t.Helper()
	list := s.Call(http.StatusOK, "GET", "/api/session", nil)
	if list.Get("data.#").Int() != 1 {
		s.t.Fatalf("want one session, got %s", list.Raw)
	}
	return s.Session(list.Get("data.0.id").Str)
}

// Call is [Site.Call] for a path beneath /api/session/{id}.
func (s Session) Call(status int, method, path string, body Object) Reply {
	s.site.t.Helper()
	return s.site.Call(status, method, "/api/session/"+s.ID+path, body)
}

// Prompt returns once the prompt is acknowledged.
func (s Session) Prompt(text string) {
	s.site.t.Helper()
	s.Call(http.StatusOK, "POST", "/prompt", s.site.withID("msg_", Object{"text": text}))
}

// Status returns the state, reason, receipt and open requests.
func (s Session) Status() gjson.Result {
	s.site.t.Helper()
	return s.site.Call(http.StatusOK, "GET", "/api/troupe/session/"+s.ID, nil).Get("data")
}

// Await returns the status once the session is in that state.
func (s Session) Await(state string) gjson.Result {
	s.site.t.Helper()
	var status gjson.Result
	reached := Eventually(func() bool {
		status = s.Status()
		return status.Get("state").Str == state
	})
	if !reached {
		s.site.t.Fatalf("the session is not %s: %s", state, status.Raw)
	}
	return status
}

// Messages returns the history as an array, oldest first.
func (s Session) Messages() gjson.Result {
	s.site.t.Helper()
	return s.Call(http.StatusOK, "GET", "/context", nil).Get("data")
}

// History returns the history in one line, such as
// "user: Test it. | shell completed | It passes. | succeeded".
func (s Session) History() string {
	s.site.t.Helper()
	var history []string
	for _, m := range s.Messages().Array() {
		switch m.Get("type").Str {
		case "user":
			history = append(history, "user: "+m.Get("text").Str)
		case "idle":
			history = append(history, m.Get("outcome").Str)
		case "assistant":
			for _, part := range m.Get("content").Array() {
				if part.Get("type").Str == "tool" {
					history = append(history, part.Get("name").Str+" "+part.Get("state.status").Str)
				} else if text := part.Get("text").Str; text != "" {
					history = append(history, text)
				}
			}
		}
	}
	return strings.Join(history, " | ")
}

// AwaitHistory waits until the session is idle, and checks its [Session.History].
func (s Session) AwaitHistory(history string) {
	s.site.t.Helper()
	s.Await("idle")
	Equal(s.site.t, "the history", s.History(), history)
}

// Journal returns the session's events.
func (s Session) Journal() []gjson.Result {
	s.site.t.Helper()
	return s.replay("/api/troupe/session/")
}

// Log returns the session's durable events in OpenCode's shapes.
func (s Session) Log() []gjson.Result {
	s.site.t.Helper()
	return s.replay("/api/experimental/session/")
}

func (s Session) replay(prefix string) (events []gjson.Result) {
	s.site.t.Helper()
	ctx, cancel := context.WithTimeout(s.site.t.Context(), Timeout)
	defer cancel()
	var err error
	eventually(slowPoll, func() (synced bool) {
		events = nil
		err = s.site.Stream(ctx, prefix+s.ID+"/log", func(_ string, event gjson.Result) {
			synced = event.Get("type").Str == "log.synced"
			if !synced {
				events = append(events, event)
			}
		})
		return synced || s.site.pickNode == nil
	})
	Must(s.site.t, err)
	return events
}

// Count returns how many events of a type the journal has.
func (s Session) Count(eventType string) (n int) {
	s.site.t.Helper()
	for _, event := range s.Journal() {
		if event.Get("type").Str == eventType {
			n++
		}
	}
	return n
}
