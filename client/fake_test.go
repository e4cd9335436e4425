package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/client/internal/child"
	"github.com/troupe/troupe/internal/front/protocol"
)

type object = map[string]any

var errRefused = &net.OpError{Op: "dial", Err: errors.New("connection refused")}

// A fault stands between the client and the fake, whose reply serve makes.
type fault func(r *http.Request, serve func() *http.Response) (*http.Response, error)

// fake is a server in memory, which a test moves by hand. As Troupe it has a log
// and no history, and as OpenCode the reverse.
type fake struct {
	t      *testing.T
	troupe bool
	server *Server

	mu       sync.Mutex
	fault    fault
	now      session.Millis
	sessions map[string]*fakeSession
	streams  map[*fakeStream]bool
	// thawed is closed unless the server is frozen.
	thawed   chan struct{}
	requests []string
	// starts counts the processes, and exit ends the latest.
	starts int
	life   context.Context
	exit   context.CancelCauseFunc
}

func newFake(t *testing.T, troupe bool) *fake {
	f := &fake{t: t, troupe: troupe, now: 1000, sessions: map[string]*fakeSession{}, streams: map[*fakeStream]bool{}, thawed: make(chan struct{})}
	close(f.thawed)
	f.server = &Server{Transport: f}
	t.Cleanup(f.server.Stop)
	return f
}

// launch pretends to start a process.
func (f *fake) launch(context.Context, child.Command) (*child.Process, error) {
	defer f.lock()()
	life, exit := context.WithCancelCause(context.Background())
	f.starts++
	f.life = life
	f.exit = exit
	return &child.Process{URL: "http://a", Life: life, Stop: func() { exit(nil) }}, nil
}

func (f *fake) lock() (unlock func()) {
	f.mu.Lock()
	return f.mu.Unlock
}

func (f *fake) owned() *Client {
	return closeAtEnd(f.t, must(f.server.borrow(f.t.Context(), f.launch)))
}

func (f *fake) external(urls ...string) *Client {
	return closeAtEnd(f.t, must(New(Options{URLs: append([]string{"http://a"}, urls...), Transport: f})))
}

func (f *fake) inject(fault fault) {
	defer f.lock()()
	f.fault = fault
}

func refusing(*http.Request, func() *http.Response) (*http.Response, error) { return nil, errRefused }

// isCatchUp reports whether r reads what a turn has missed.
func isCatchUp(r *http.Request) bool {
	return strings.HasSuffix(r.URL.Path, "/log") || strings.HasSuffix(r.URL.Path, "/message")
}

// delaying makes a reply at once, and hands it over when wait's channel yields.
func delaying[T any](applies func(*http.Request) bool, wait func() <-chan T) fault {
	return func(r *http.Request, serve func() *http.Response) (*http.Response, error) {
		response := serve()
		if applies(r) {
			select {
			case <-wait():
			case <-r.Context().Done():
				response.Body.Close()
				return nil, r.Context().Err()
			}
		}
		return response, nil
	}
}

// block holds the replies to some requests until release is called.
func (f *fake) block(applies func(*http.Request) bool) (release func()) {
	released := make(chan struct{})
	f.inject(delaying(applies, func() <-chan struct{} { return released }))
	return func() { close(released) }
}

func (f *fake) freeze() (thaw func()) {
	synctest.Wait()
	defer f.lock()()
	thawed := make(chan struct{})
	f.thawed = thawed
	return func() { close(thawed) }
}

// cut ends the event streams, once they have delivered all that they have.
func (f *fake) cut() {
	synctest.Wait()
	f.mu.Lock()
	for s := range f.streams {
		close(s.frames)
		delete(f.streams, s)
	}
	f.mu.Unlock()
	synctest.Wait()
}

// count returns how many requests had text in their method, host and path.
func (f *fake) count(text string) (n int) {
	synctest.Wait()
	defer f.lock()()
	for _, line := range f.requests {
		if strings.Contains(line, text) {
			n++
		}
	}
	return n
}

func (f *fake) openStreams() int {
	synctest.Wait()
	defer f.lock()()
	return len(f.streams)
}

func (f *fake) RoundTrip(r *http.Request) (*http.Response, error) {
	f.mu.Lock()
	f.requests = append(f.requests, r.Method+" "+r.URL.Host+r.URL.Path)
	thawed := f.thawed
	f.mu.Unlock()
	select {
	case <-thawed:
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	f.mu.Lock()
	fault := f.fault
	f.mu.Unlock()
	serve := func() *http.Response {
		defer f.lock()()
		return f.serve(r)
	}
	if fault != nil {
		return fault(r, serve)
	}
	return serve(), nil
}

func reply(status int, body any) *http.Response {
	return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewReader(must(json.Marshal(body))))}
}

func data(body any) *http.Response { return reply(http.StatusOK, object{"data": body}) }

func missing(tag string) *http.Response {
	return reply(http.StatusNotFound, protocol.Error{Tag: tag, Message: tag})
}

func (f *fake) events(body io.ReadCloser) *http.Response {
	header := http.Header{"Content-Type": {"text/event-stream"}}
	if f.troupe {
		header.Set("Server", "troupe/v0")
	}
	return &http.Response{StatusCode: http.StatusOK, Header: header, Body: body}
}

func (f *fake) serve(r *http.Request) *http.Response {
	switch r.URL.Path {
	case "/readyz", "/api/info":
		return reply(http.StatusOK, protocol.ServerInfo{Version: protocol.Version, PID: f.starts})
	case "/api/event":
		s := &fakeStream{fake: f, ctx: r.Context(), frames: make(chan string, 4096)}
		s.frames <- `{"type":"server.connected"}`
		f.streams[s] = true
		return f.events(s)
	case "/api/session/active":
		busy := map[string]protocol.Active{}
		for id, s := range f.sessions {
			if s.busy {
				busy[id] = protocol.Active{}
			}
		}
		return data(busy)
	case "/api/session":
		var children []protocol.Session
		for id, s := range f.sessions {
			if s.parent == r.FormValue("parentID") {
				children = append(children, protocol.Session{ID: id})
			}
		}
		return data(children)
	}
	prefix, rest, _ := strings.Cut(r.URL.Path, "/session/")
	id, route, _ := strings.Cut(rest, "/")
	switch s := f.sessions[id]; {
	case prefix == "/api/troupe" && !f.troupe:
		return missing("")
	case s == nil:
		return missing(protocol.TagSessionNotFound)
	default:
		route, item, _ := strings.Cut(route, "/")
		return s.serve(r, route, item)
	}
}

type fakeStream struct {
	fake   *fake
	ctx    context.Context
	frames chan string
	unread strings.Reader
}

func (s *fakeStream) Read(p []byte) (int, error) {
	if s.unread.Len() > 0 {
		return s.unread.Read(p)
	}
	select {
	case frame, ok := <-s.frames:
		if !ok {
			return 0, io.EOF
		}
		s.unread.Reset("data: " + frame + "\n\n")
	case <-time.After(15 * time.Second):
		s.unread.Reset(": heartbeat\n\n")
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
	s.fake.mu.Lock()
	thawed := s.fake.thawed
	s.fake.mu.Unlock()
	select {
	case <-thawed:
		return s.unread.Read(p)
	case <-s.ctx.Done():
		return 0, s.ctx.Err()
	}
}

func (s *fakeStream) Close() error {
	defer s.fake.lock()()
	delete(s.fake.streams, s)
	return nil
}

func (f *fake) send(frame string) {
	for s := range f.streams {
		s.frames <- frame
	}
}

func (s *fakeSession) serve(r *http.Request, route, item string) *http.Response {
	f := s.fake
	switch {
	case route == "prompt" || route == "command":
		var p protocol.Prompt
		must(0, json.NewDecoder(r.Body).Decode(&p))
		if route == "command" && !f.troupe {
			p.ID = fmt.Sprint("msg_command", f.now)
		}
		s.admit(p.ID)
	case route == "interrupt":
		defer s.end(session.Interrupted)
		return reply(http.StatusOK, protocol.Interrupted{Interrupted: s.busy})
	case route == "" && f.troupe:
		var status session.Status
		for _, p := range s.asking {
			status.Requests = append(status.Requests, fromPermission(p))
		}
		return data(status)
	case route == "permission" && item != "":
		s.settle(strings.TrimSuffix(item, "/reply"))
	case route == "permission":
		return data(s.asking)
	case route == "inbox":
		return s.serveInbox(r, item)
	case route == "log":
		var body strings.Builder
		if from, _ := strconv.Atoi(cmp.Or(r.FormValue("after"), "-1")); f.troupe {
			for seq, frame := range s.log {
				if seq*logStride > from {
					body.WriteString("data: " + frame + "\n\n")
				}
			}
		}
		return f.events(io.NopCloser(strings.NewReader(body.String() + "data: {\"type\":\"log.synced\"}\n\n")))
	case route == "message" && item != "" && !slices.ContainsFunc(s.messages, func(m *protocol.Message) bool { return m.ID == item }):
		return missing(protocol.TagMessageNotFound)
	case route == "message" && !f.troupe:
		end, _ := strconv.Atoi(cmp.Or(r.FormValue("cursor"), strconv.Itoa(len(s.messages))))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		start := max(0, end-limit)
		page := protocol.Page[*protocol.Message]{Data: slices.Clone(s.messages[start:end])}
		slices.Reverse(page.Data)
		page.Cursor.Next = new(strconv.Itoa(start))
		return reply(http.StatusOK, page)
	}
	return data(nil)
}

func (s *fakeSession) serveInbox(r *http.Request, id string) *http.Response {
	item := s.items[id]
	switch {
	case id == "":
		var waiting []protocol.InboxItem
		for id, item := range s.items {
			if item.PromotedSeq == nil && !item.Dropped {
				waiting = append(waiting, protocol.InboxItem{ID: id})
			}
		}
		return data(waiting)
	case item == nil:
		return missing(protocol.TagItemNotFound)
	case r.Method == http.MethodDelete:
		item.Dropped = true
		s.record(protocol.EventItemCancelled, object{"inboxID": id})
	}
	return data(item)
}
