//go:build slow

package cluster

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAnyNodeServesAnyRequest(t *testing.T) {
	s := newFixture(t, longLease...)
	s.Config["permissions"] = []rig.Object{{"action": "shell", "resource": "touch *", "effect": "ask"}, {"action": "shell", "resource": "mkdir *", "effect": "ask"}}
	nodes := s.startAll()
	s.checkStatus()
	s.checkOwnWrites()
	s.checkListCursors()
	// The owner takes no part in what follows.
	session := s.sessionOn(nodes[0])
	s.checkLiveWork(session.ID, nodes[1], nodes[2])
	s.checkApprovals(session.ID, nodes[1], nodes[2])
	s.checkLogCursors(session)
	s.checkSummaryDeltas(session.ID, nodes[1], nodes[2])
	s.checkSubagentsRequest(session.ID, nodes[1], nodes[2])

	rig.Equal(t, "the answer of troupe run", s.troupe(nodes[1], "run", "say hello"), "Done.\n")
	nodes[1].Via.Session(session.ID).Call(http.StatusNoContent, "DELETE", "", nil)
	for _, n := range nodes {
		n.Via.Session(session.ID).Call(http.StatusNotFound, "GET", "", nil)
	}
}

func (s *fixture) checkStatus() {
	for _, n := range s.Nodes() {
		view := n.Via.Call(http.StatusOK, "GET", "/api/troupe/cluster", nil).Get("data")
		rig.Equal(s.t, "self", view.Get("self").Str, n.Addr)
		rig.Equal(s.t, "the quorum", view.Get("quorum").Bool(), true)
		rig.Equal(s.t, "the voters", view.Get("nodes.#.voter").Raw, "[true,true,true]")
		rig.Contains(s.t, view.Get("nodes.#.url").Raw, n.URL)
		if view.Get("logs.#").Int() < 3 {
			s.t.Errorf("the log is not partitioned: %s", view.Raw)
		}
	}
	first := s.Nodes()[0]
	rig.Contains(s.t, s.troupe(first, "cluster", "status"), strings.Split(s.Peers(), ",")...)
	status := s.troupe(first, "cluster", "status", "--format=json")
	rig.Equal(s.t, "the status is JSON", gjson.Valid(status), true)
	rig.Contains(s.t, status, strings.Split(s.Peers(), ",")...)
	rig.Contains(s.t, s.Troupe("cluster", "drain", "127.0.0.1:1", "--server", first.URL).Exits(1).Stderr(), "127.0.0.1:1")
}

// checkOwnWrites reads each write at once, through every node.
func (s *fixture) checkOwnWrites() {
	for i, writer := range s.Nodes() {
		for _, reader := range s.Nodes() {
			written, title := writer.Via.NewSession(), fmt.Sprint("For ", reader.Addr, " from ", i)
			read := reader.Via.Session(written.ID)
			read.Call(http.StatusOK, "GET", "", nil)
			written.Call(http.StatusNoContent, "PATCH", "", rig.Object{"title": title})
			rig.Contains(s.t, reader.Via.Call(http.StatusOK, "GET", "/api/session", nil).Raw, title)
			written.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "say later", "resume": false})
			rig.Contains(s.t, read.Call(http.StatusOK, "GET", "/inbox", nil).Raw, "say later")
			read.Call(http.StatusConflict, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "say something else"})
		}
	}
}

func (s *fixture) checkListCursors() {
	var paged []string
	for query := "limit=2"; ; {
		page := s.Call(http.StatusOK, "GET", "/api/session?"+query, nil) // Each goes to the next node.
		for _, id := range page.Get("data.#.id").Array() {
			paged = append(paged, id.Raw)
		}
		next := page.Get("cursor.next").Str
		if next == "" || page.Get("data.#").Int() == 0 {
			break
		}
		query = "limit=2&cursor=" + url.QueryEscape(next)
	}
	whole := s.Call(http.StatusOK, "GET", "/api/session", nil).Get("data.#.id").Raw
	rig.Equal(s.t, "the list, page by page", "["+strings.Join(paged, ",")+"]", whole)
}

func (s *fixture) checkLiveWork(id string, one, other *rig.Node) {
	live := s.listen(other, "/api/event")
	live.await("server.connected")
	one.Via.Session(id).Prompt("think aloud")
	rig.Contains(s.t, other.Via.Call(http.StatusOK, "GET", "/api/session/active", nil).Raw, id)
	live.await("session.text.delta", id, partialReply)
	rig.Contains(s.t, other.Via.Session(id).History(), partialReply)

	var waiter sync.WaitGroup
	defer waiter.Wait()
	waiter.Go(func() {
		reply, err := other.Via.Try("POST", "/api/experimental/session/"+id+"/wait", nil)
		status, _ := other.Via.Try("GET", "/api/troupe/session/"+id, nil)
		if err != nil || reply.Status != http.StatusNoContent || status.Get("data.state").Str != "idle" {
			s.t.Errorf("the wait ended with %d and %v, at %s", reply.Status, err, status.Raw)
		}
	})
	rig.Equal(s.t, "interrupted", one.Via.Session(id).Call(http.StatusOK, "POST", "/interrupt", nil).Get("interrupted").Bool(), true)
	live.await("session.execution.interrupted", id)
}

func (s *fixture) checkApprovals(id string, one, other *rig.Node) {
	one.Via.Session(id).Prompt("run touch first")
	request := one.Via.Session(id).Await("waiting").Get("requests.0.id").Str
	rig.Contains(s.t, other.Via.Call(http.StatusOK, "GET", "/api/permission/request", nil).Raw, request)
	answer(other.Via.Session(id), "always")
	one.Via.Session(id).Await("idle")
	// What is saved holds on every node.
	for _, n := range s.Nodes() {
		next := s.sessionOn(n)
		next.Prompt("run touch first")
		next.AwaitHistory(toolHistory("run touch first"))
	}
}

func (s *fixture) checkSummaryDeltas(id string, one, other *rig.Node) {
	live := s.listen(other, "/api/event")
	live.await("server.connected")
	one.Via.Session(id).Call(http.StatusOK, "POST", "/compact", rig.Object{})
	live.await("session.compaction.delta", id)
	one.Via.Session(id).Await("idle")
}

// checkSubagentsRequest lists and answers a request through one node. Another's
// subscribers must learn that it has left the parent's list.
func (s *fixture) checkSubagentsRequest(id string, one, other *rig.Node) {
	live := s.listen(other, "/api/event")
	live.await("server.connected")
	parent := one.Via.Session(id)
	parent.Prompt("delegate run mkdir second")
	rig.Until(s.t, "the parent lists its subagent's request", func() bool {
		return parent.Call(http.StatusOK, "GET", "/permission", nil).Get("data.#").Int() == 1
	})
	answer(parent, "once")
	live.await("permission.replied", `"sessionID":"`+id)
	parent.Await("idle")
}

// checkLogCursors resumes the log after each of its events, on the next node.
func (s *fixture) checkLogCursors(session rig.Session) {
	whole := s.listen(s.Nodes()[0], "/api/experimental/session/"+session.ID+"/log")
	whole.await("log.synced")
	for i, cursor := range whole.ids[:len(whole.ids)-1] {
		rest := s.listen(s.Nodes()[i%len(s.Nodes())], "/api/experimental/session/"+session.ID+"/log?after="+cursor)
		rest.await("log.synced")
		rig.Equal(s.t, "the log after "+cursor, strings.Join(rest.events, "\n"), strings.Join(whole.events[i+1:], "\n"))
	}
}

// A listener keeps the events of a stream.
type listener struct {
	t           *testing.T
	mu          sync.Mutex
	ids, events []string
	ended       error
}

func (s *fixture) listen(n *rig.Node, path string) *listener {
	l := &listener{t: s.t}
	ctx, cancel := context.WithCancel(s.t.Context())
	var reader sync.WaitGroup
	s.t.Cleanup(func() { cancel(); reader.Wait() })
	reader.Go(func() {
		err := n.Via.Stream(ctx, path, func(id string, event gjson.Result) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.ids, l.events = append(l.ids, id), append(l.events, event.Raw)
		})
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ended = fmt.Errorf("%s has ended (%w)", path, err)
	})
	return l
}

// await waits for an event that holds all the texts.
func (l *listener) await(texts ...string) {
	l.t.Helper()
	rig.Until(l.t, fmt.Sprintf("an event has %q", texts), func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		found := slices.ContainsFunc(l.events, func(event string) bool {
			return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(event, text) })
		})
		if !found && l.ended != nil {
			l.t.Fatalf("no event has %q: %v", texts, l.ended)
		}
		return found
	})
}
