package rig

import (
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/troupe/troupe/scripted"
)

// Model is a scripted provider. A request that offers no tools asks for a
// title: it gets one, and is neither scripted nor counted.
type Model struct {
	*scripted.Server
	t testing.TB

	mu       sync.Mutex
	queue    []scripted.Reply
	script   scripted.Script
	requests []*scripted.Request
}

func newModel(t testing.TB) *Model {
	m := &Model{t: t}
	var err error
	m.Server, err = scripted.Serve(m.reply)
	Must(t, err)
	t.Cleanup(func() {
		m.Close()
		m.mu.Lock()
		defer m.mu.Unlock()
		if len(m.queue) > 0 && !t.Failed() && !t.Skipped() {
			t.Errorf("the model was never asked for its last %d replies", len(m.queue))
		}
	})
	return m
}

// Expect queues replies, one for each request. The test fails if the model is
// asked for more, or for fewer.
func (m *Model) Expect(replies ...scripted.Reply) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = append(m.queue, replies...)
}

// Script hands all requests to script, and keeps none of them.
func (m *Model) Script(script scripted.Script) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.script = script
}

func (m *Model) reply(r *scripted.Request) scripted.Reply {
	if len(r.Tools) == 0 {
		return scripted.Say("A title")
	}
	m.mu.Lock()
	if script := m.script; script != nil {
		m.mu.Unlock()
		return script(r)
	}
	defer m.mu.Unlock()
	m.requests = append(m.requests, r)
	if len(m.queue) == 0 {
		m.t.Errorf("the model did not expect request %d, for %q", len(m.requests), r.Prompt())
		return scripted.Reply{Status: http.StatusBadRequest, Body: "unexpected request"}
	}
	reply := m.queue[0]
	m.queue = m.queue[1:]
	return reply
}

// Requests returns the requests so far.
func (m *Model) Requests() []*scripted.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Await waits for request number n, counted from 1, and returns it.
func (m *Model) Await(n int) *scripted.Request {
	m.t.Helper()
	Until(m.t, "the model is asked", func() bool { return len(m.Requests()) >= n })
	return m.Requests()[n-1]
}

// Shell returns a reply that runs a command.
func Shell(command string) scripted.Reply {
	return scripted.Run(scripted.Use("shell", Object{"command": command}))
}

// Stall returns a reply that streams text and never ends.
func Stall(text string) scripted.Reply {
	return scripted.Reply{Text: []string{text}, Hold: make(chan struct{})}
}

// Refuse returns a provider's refusal that is not worth a retry.
func Refuse(message string) scripted.Reply {
	return scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"message":"` + message + `"}}`}
}

// FixHistory is the [Session.History] of the turn that [Site.ExpectFix] scripts.
const FixHistory = "user: Fix. | shell completed | read completed | edit completed | shell completed | Fixed. | succeeded"

// ExpectFix scripts a turn that tests, reads, edits and tests the checkout. The
// function that it returns checks that all of that really happened.
func (s *Site) ExpectFix() (check func()) {
	before := len(s.Model.Requests())
	s.Model.Expect(
		Shell("sh test.sh"),
		scripted.Run(scripted.Use("read", Object{"path": "add.sh"})),
		scripted.Run(scripted.Use("edit", Object{"path": "add.sh", "oldString": "$1 - $2", "newString": "$1 + $2"})),
		Shell("sh test.sh"),
		scripted.Say("Fixed."),
	)
	return func() {
		s.t.Helper()
		for request, result := range map[int]string{2: "FAIL", 3: "$1 - $2", 5: "PASS"} {
			Contains(s.t, s.Model.Await(before + request).Results()[0], result)
		}
		Equal(s.t, "git status", s.Git("status", "--porcelain"), " M add.sh\n")
		Contains(s.t, s.Git("diff"), "+add() { echo $(($1 + $2)); }")
	}
}
