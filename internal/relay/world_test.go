package relay

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/tidwall/gjson"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/troupe/troupe/internal/relay/wire"
)

const (
	orgA = "aaaaaaaa-0000-4000-8000-000000000001"
	orgB = "bbbbbbbb-0000-4000-8000-000000000002"
)

// A world is a relay with a fake clock, behind a network of pipes. When a verb
// returns, everything that it caused has happened.
type world struct {
	t      *testing.T
	dir    string
	server *Server
	pipes  *pipes
	client *http.Client
	log    lockedBuffer
	// ada and bob are tokens of two users.
	ada, bob string
	sockets  []*socket
}

func inWorld(t *testing.T, test func(w *world)) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, dir: dir}
		w.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return w.pipes.dial(), nil }}}
		w.start()
		defer func() {
			for _, s := range w.sockets {
				_ = s.conn.CloseNow()
			}
			w.must(w.server.Close())
			time.Sleep(time.Minute) // net/http lingers over a body that was not read.
		}()
		w.ada, w.bob = w.issue("ada"), w.issue("bob")
		test(w)
	})
}

func (w *world) start() {
	log := zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(zap.NewProductionEncoderConfig()), zapcore.AddSync(&w.log), zap.DebugLevel))
	var err error
	w.server, err = open(w.dir, log)
	w.must(err)
	w.pipes = &pipes{conns: make(chan net.Conn), closed: make(chan struct{})}
	go w.server.serve(w.pipes)
}

func (w *world) restart() {
	w.must(w.server.Close())
	w.start()
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) admin(o adminRequest) adminReply {
	w.t.Helper()
	r, err := w.server.handleAdmin(o)
	w.must(err)
	synctest.Wait()
	return r
}

func (w *world) issue(user string) string {
	return w.admin(adminRequest{Verb: "issue", User: user}).Secret
}

func (w *world) setOrgs(orgs ...string) { w.admin(adminRequest{Verb: "orgs", User: "ada", Orgs: orgs}) }

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// try sends a request such as "GET /api/user".
func (w *world) try(token, route string, body io.Reader) (int, string) {
	method, path, _ := strings.Cut(route, " ")
	r, _ := http.NewRequest(method, "http://relay"+path, body)
	r.Header.Set("Authorization", "Bearer "+token)
	resp, err := w.client.Do(r)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

// call fails the test unless the answer has the status, and matches want.
func (w *world) call(token, route, body string, status int, want string) gjson.Result {
	w.t.Helper()
	got, text := w.try(token, route, strings.NewReader(quoted(body)))
	synctest.Wait()
	if got != status || !matches(text, want) {
		w.t.Fatalf("%s %.200s\n got %d %s\nwant %d %s", route, body, got, text, status, want)
	}
	return gjson.Parse(text)
}

func (w *world) register(id string) {
	w.t.Helper()
	w.call(w.ada, "POST /api/session", "{'sessionId':'"+id+"'}", 200, "{}")
}

// quoted lets tests write JSON with single quotes.
func quoted(s string) string { return strings.ReplaceAll(s, "'", `"`) }

// matches reports whether got has all that want has. A null stands for a key
// that is absent, and lists must be equally long.
func matches(got, want string) bool {
	want = quoted(want)
	if !gjson.Valid(want) {
		panic("not JSON: " + want)
	}
	return covers(gjson.Parse(got), gjson.Parse(want))
}

func covers(got, want gjson.Result) bool {
	switch {
	case want.IsObject():
		ok, fields := got.IsObject(), got.Map()
		for key, value := range want.Map() {
			ok = ok && covers(fields[key], value)
		}
		return ok
	case want.IsArray():
		items := got.Array()
		ok := got.IsArray() && len(items) == len(want.Array())
		for i, item := range want.Array() {
			ok = ok && covers(items[i], item)
		}
		return ok
	case want.Type == gjson.Null:
		return !got.Exists()
	}
	return got.Type == want.Type && got.String() == want.String()
}

// A socket is a host or a viewer that keeps what it is sent.
type socket struct {
	w    *world
	conn *websocket.Conn

	mu     sync.Mutex
	frames []string
	err    error
}

// dial returns a socket that does not read yet, or the status that refused it.
func (w *world) dial(path string) (*socket, int) {
	conn, resp, err := websocket.Dial(context.Background(), "ws://relay"+path, &websocket.DialOptions{HTTPClient: w.client}) //nolint:bodyclose // Dial closes it.
	if err != nil {
		return nil, resp.StatusCode
	}
	conn.SetReadLimit(-1)
	s := &socket{w: w, conn: conn}
	w.sockets = append(w.sockets, s)
	return s, resp.StatusCode
}

func (w *world) connect(path string) *socket {
	w.t.Helper()
	s, status := w.dial(path)
	if s == nil {
		w.t.Fatalf("the socket was refused with %d", status)
	}
	go s.listen()
	synctest.Wait()
	return s
}

func (s *socket) listen() {
	for {
		_, text, err := s.conn.Read(context.Background())
		s.mu.Lock()
		s.err = err
		if err == nil {
			s.frames = append(s.frames, string(text))
		}
		s.mu.Unlock()
		if err != nil {
			return
		}
	}
}

func hostPath(token, id string) string {
	return wire.PathHost + "?connectionId=" + id + "&token=" + token
}

func (w *world) viewerPath(token, id string) string {
	w.t.Helper()
	return wire.PathViewer + "?connectionId=" + id + "&ticket=" + w.call(token, "POST "+wire.PathTicket, "", 200, "{}").Get("ticket").Str
}

// host connects a host that claims some sessions.
func (w *world) host(token, id string, sessions ...string) *socket {
	w.t.Helper()
	s := w.connect(hostPath(token, id))
	s.beat(sessions...)
	return s
}

func (w *world) viewer(token, id string) *socket {
	w.t.Helper()
	s := w.connect(w.viewerPath(token, id))
	s.gets("{'event':'sessions.list'}")
	return s
}

func (s *socket) write(frame string) {
	_ = s.conn.Write(context.Background(), websocket.MessageText, []byte(quoted(frame))) // What it got shows a failure.
}

func (s *socket) send(format string, args ...any) {
	s.write(fmt.Sprintf(format, args...))
	synctest.Wait()
}

// beat claims sessions, each given as "id" or "id=title". It takes the
// acknowledgement, and leaves other frames.
func (s *socket) beat(sessions ...string) {
	s.w.t.Helper()
	claims := []wire.Session{}
	for _, session := range sessions {
		id, title, _ := strings.Cut(session, "=")
		claims = append(claims, wire.Session{ID: id, Status: wire.StatusIdle, Title: title})
	}
	s.send("%s", wire.JSON(wire.Frame{Type: wire.TypeHeartbeat, Sessions: claims}))
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.frames) - 1
	if last < 0 || s.frames[last] != `{"type":"heartbeat_ack"}` {
		s.w.t.Fatalf("a heartbeat got %q, %v", s.frames, s.err)
	}
	s.frames = s.frames[:last]
}

func (s *socket) take() (frames []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	frames, s.frames = s.frames, nil
	return frames
}

// gets fails the test unless the frames since the last look match these. It
// returns the id of the last.
func (s *socket) gets(want ...string) (id string) {
	s.w.t.Helper()
	got := s.take()
	if !matches("["+strings.Join(got, ",")+"]", "["+strings.Join(want, ",")+"]") {
		s.w.t.Fatalf("\n got %.600s\nwant %s", got, want)
	}
	if len(got) == 0 {
		return ""
	}
	return gjson.Get(got[len(got)-1], "id").Str
}

func (s *socket) closedWith(code websocket.StatusCode, reason string) {
	s.w.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if websocket.CloseStatus(s.err) != code || !strings.Contains(s.err.Error(), reason) {
		s.w.t.Fatalf("the socket's end is %v, want %d %s", s.err, code, reason)
	}
}

// alive fails the test unless a viewer is answered, and has got nothing else.
func (s *socket) alive() {
	s.w.t.Helper()
	s.send("{'type':'ping','nonce':'n'}")
	s.gets("{'type':'pong','nonce':'n'}")
}

func (s *socket) drop() {
	_ = s.conn.CloseNow()
	synctest.Wait()
}

type pipes struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (p *pipes) dial() net.Conn {
	near, far := net.Pipe()
	p.conns <- far
	return near
}

func (p *pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p *pipes) Close() error   { close(p.closed); return nil }
func (p *pipes) Addr() net.Addr { return &net.UnixAddr{} }

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
