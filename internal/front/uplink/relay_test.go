package uplink

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/coder/websocket"

	"github.com/troupe/troupe/internal/relay/wire"
)

// fakeRelay records all that a host sends, and does only what the protocol says
// or a test asks for.
type fakeRelay struct {
	*httptest.Server

	mu sync.Mutex
	relayState
}

type relayState struct {
	// token changes with each uplink, so that nothing of an earlier one arrives late.
	token  string
	socket *websocket.Conn
	// dials has the connection id of each dial, and closes each close of the host's.
	dials  []string
	closes []websocket.CloseError
	frames []wire.Frame
	posts  []post
	// titles has those of the registered sessions, and renames those to repeat.
	titles, renames map[string]string
	serial          int

	// down refuses dials, and mute withholds acks.
	down, mute bool
	account    string
	// answer, if set, may give a post a status in place of its effect. It runs
	// without the lock.
	answer func(post) int
}

// post is a request of the kind "register", "ingest", "title" or "delete".
type post struct {
	kind, session string
	wire.Title
	org string
}

func newFakeRelay() *fakeRelay {
	r := &fakeRelay{relayState: relayState{token: token, titles: map[string]string{}, renames: map[string]string{}}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+wire.PathHost, r.serveSocket)
	mux.HandleFunc("POST "+wire.PathRegister, r.servePost)
	mux.HandleFunc("POST "+wire.PathRegister+"/{id}/{kind}", r.servePost)
	mux.HandleFunc("DELETE "+wire.PathRegister+"/{id}", r.serveDelete)
	r.Server = httptest.NewServer(mux)
	return r
}

// with runs f under the lock.
func (r *fakeRelay) with(f func(*relayState)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f(&r.relayState)
}

func look[T any](r *fakeRelay, f func(*relayState) T) (v T) {
	r.with(func(s *relayState) { v = f(s) })
	return v
}

func (r *fakeRelay) serveSocket(w http.ResponseWriter, request *http.Request) {
	if look(r, func(s *relayState) bool {
		s.dials = append(s.dials, request.FormValue("connectionId"))
		return s.down
	}) {
		http.Redirect(w, request, request.URL.String(), http.StatusTemporaryRedirect)
		return
	}
	socket, err := websocket.Accept(w, request, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	socket.SetReadLimit(wire.MaxFrameBytes)
	r.with(func(s *relayState) {
		if s.down || request.FormValue("token") != s.token {
			_ = socket.CloseNow()
			return
		}
		s.drop()
		s.socket = socket
	})
	for {
		_, text, err := socket.Read(context.Background())
		if code := websocket.CloseStatus(err); code != -1 {
			r.with(func(s *relayState) {
				s.closes = append(s.closes, websocket.CloseError{Code: code, Reason: err.Error()})
			})
		}
		if err != nil {
			return
		}
		f, err := wire.Decode(text)
		if err != nil {
			panic(fmt.Sprintf("the host sent %.200s: %v", text, err))
		}
		r.with(func(s *relayState) {
			if s.socket == socket {
				s.receive(f)
			}
		})
	}
}

func (s *relayState) receive(f wire.Frame) {
	s.frames = append(s.frames, f)
	for _, claim := range f.Sessions {
		if title, pending := s.renames[claim.ID]; pending && title != claim.Title {
			s.notify(claim.ID, title)
		} else {
			delete(s.renames, claim.ID)
		}
	}
	if f.Type == wire.TypeHeartbeat && !s.mute {
		s.send(wire.Frame{Type: wire.TypeHeartbeatAck})
	}
}

func (s *relayState) send(f wire.Frame) {
	if s.socket != nil {
		_ = s.socket.Write(context.Background(), websocket.MessageText, wire.JSON(f)) // The host may have gone.
	}
}

func (s *relayState) notify(id, title string) {
	s.send(wire.Frame{Type: wire.TypeSystem, Event: wire.SessionRenamed, Data: wire.JSON(wire.Renamed{SessionID: id, Title: title})})
}

// rename is a viewer's.
func (s *relayState) rename(id, title string) {
	s.titles[id], s.renames[id] = title, title
	s.notify(id, title)
}

func (s *relayState) drop() {
	if s.socket != nil {
		go func(socket *websocket.Conn) { _ = socket.CloseNow() }(s.socket)
		s.socket = nil
	}
}

func (r *fakeRelay) servePost(w http.ResponseWriter, request *http.Request) {
	var body struct {
		wire.Register
		wire.Title
		Data []struct{ Data wire.Meta }
	}
	if json.NewDecoder(request.Body).Decode(&body) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	p := post{kind: cmp.Or(request.PathValue("kind"), "register"), session: cmp.Or(request.PathValue("id"), body.SessionID), Title: body.Title}
	for _, item := range body.Data {
		p.org = item.Data.OrgID
	}
	status := 0
	if answer := look(r, func(s *relayState) func(post) int { return s.answer }); answer != nil {
		status = answer(p)
	}
	var reply any = wire.Failure{Error: "no, " + request.Header.Get("Authorization")}
	r.with(func(s *relayState) {
		if request.Header.Get("Authorization") != "Bearer "+s.token {
			status = http.StatusUnauthorized
			return
		}
		s.posts = append(s.posts, p)
		if status == 0 {
			status, reply = s.apply(p)
		}
	})
	if status == hangUp {
		panic(http.ErrAbortHandler)
	}
	w.WriteHeader(status)
	_, _ = w.Write(wire.JSON(reply))
}

func (r *fakeRelay) serveDelete(w http.ResponseWriter, request *http.Request) {
	r.with(func(s *relayState) {
		id := request.PathValue("id")
		s.posts = append(s.posts, post{kind: "delete", session: id})
		if s.down {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		delete(s.titles, id)
	})
}

// hangUp is the status of a request that gets no answer.
const hangUp = -1

func (s *relayState) apply(p post) (status int, reply any) {
	title, registered := s.titles[p.session]
	switch {
	case p.kind == "register":
		s.titles[p.session] = title
		return http.StatusOK, wire.Registered{ID: p.session, IngestPath: wire.PathIngest(p.session), AccountID: s.account}
	case !registered:
		return http.StatusNotFound, wire.Failure{Error: wire.SessionNotFound}
	case p.kind == "title" && (!p.Generated || wire.IsDefaultTitle(title)):
		s.titles[p.session] = p.Title.Title
		delete(s.renames, p.session)
		return http.StatusOK, wire.Titled{Applied: true}
	}
	return http.StatusOK, wire.Titled{}
}

func (r *fakeRelay) send(f wire.Frame) { r.with(func(s *relayState) { s.send(f) }) }

func (r *fakeRelay) received(kind string) []wire.Frame {
	return look(r, func(s *relayState) []wire.Frame {
		return slices.DeleteFunc(slices.Clone(s.frames), func(f wire.Frame) bool { return kind != "" && f.Type != kind })
	})
}

// claimed returns the sessions of the last heartbeat, by id.
func (r *fakeRelay) claimed() map[string]wire.Session {
	sessions := map[string]wire.Session{}
	if beats := r.received(wire.TypeHeartbeat); len(beats) > 0 {
		for _, s := range beats[len(beats)-1].Sessions {
			sessions[s.ID] = s
		}
	}
	return sessions
}

func (r *fakeRelay) posted(kind, id string) []post {
	return look(r, func(s *relayState) []post {
		return slices.DeleteFunc(slices.Clone(s.posts), func(p post) bool { return p.kind != kind || p.session != id })
	})
}

// reports returns the titles that were posted for a session, such as "A, generated B".
func (r *fakeRelay) reports(id string) string {
	var titles []string
	for _, p := range r.posted("title", id) {
		if p.Generated {
			p.Title.Title = "generated " + p.Title.Title
		}
		titles = append(titles, p.Title.Title)
	}
	return strings.Join(titles, ", ")
}

func (r *fakeRelay) title(id string) string {
	return look(r, func(s *relayState) string { return s.titles[id] })
}
