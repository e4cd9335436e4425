package carry

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/server/upgrade"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A server answers with its name and the request's body. The one called "old" never ends a poll.
type server struct {
	*Listener
	http    *http.Server
	entered chan struct{}
}

func start(t *testing.T, name string, tcp net.Listener, inherited []upgrade.Conn, secure bool) *server {
	s := &server{Listener: Listen(tcp.(*net.TCPListener), inherited, secure), entered: make(chan struct{}, 8)}
	isPoll := func(r *http.Request) bool { return r.URL.Path == "/poll" }
	s.http = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.entered <- struct{}{}
		if isPoll(r) && name == "old" {
			<-r.Context().Done()
			http.Error(w, "closing", http.StatusServiceUnavailable)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, name+string(body))
	})}
	s.Track(s.http, isPoll)
	go s.http.Serve(s.Listener) //nolint:errcheck // It ends with the server.
	t.Cleanup(func() { s.http.Close() })
	return s
}

func startOld(t *testing.T, secure bool) *server {
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return start(t, "old", tcp, nil, secure)
}

// replace follows a pause.
func (s *server) replace(t *testing.T) {
	file, err := s.File()
	must(t, err)
	defer file.Close()
	conns := s.Collect(t.Context())
	must(t, s.http.Close())
	tcp, err := net.FileListener(file)
	must(t, err)
	start(t, "new", tcp, conns, s.secure)
}

type client struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

func (s *server) dial(t *testing.T, text string) client {
	conn, err := net.Dial("tcp", s.Addr().String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	c := client{t, conn, bufio.NewReader(conn)}
	c.send(text)
	return c
}

func (c client) send(text string) {
	_, err := io.WriteString(c.conn, text)
	must(c.t, err)
}

func (c client) expect(status int, body string) (location string, closes bool) {
	c.t.Helper()
	response, err := http.ReadResponse(c.in, nil)
	must(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(c.t, err)
	if response.StatusCode != status || string(text) != body {
		c.t.Errorf("got %d %q, want %d %q", response.StatusCode, text, status, body)
	}
	return response.Header.Get("Location"), response.Close
}

const (
	get  = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	poll = "POST /poll?a=b HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n{}"
)

func TestEveryPlainConnectionIsAnswered(t *testing.T) {
	old := startOld(t, false)
	idle := old.dial(t, get)
	idle.expect(http.StatusOK, "old")
	polling := old.dial(t, poll)
	sending := old.dial(t, strings.Replace(poll, "/poll", "/", 1)[:len(poll)-len("poll}")])
	for range 3 {
		<-old.entered
	}

	paused := make(chan struct{})
	go func() {
		defer close(paused)
		old.Pause(t.Context())
	}()
	<-old.paused.Done()
	sending.send("}")
	sending.expect(http.StatusOK, "old{}")
	<-paused
	late := old.dial(t, get)
	idle.send(get)
	old.replace(t)

	for _, c := range []client{idle, polling, late} {
		c.expect(http.StatusOK, "new")
	}
	for _, c := range []client{polling, sending} {
		c.send(get)
		c.expect(http.StatusOK, "new")
	}
}

func TestSecureConnectionsAreToldToComeAgain(t *testing.T) {
	old := startOld(t, true)
	polling := old.dial(t, poll)
	<-old.entered
	old.Prepare(t.Context())
	_, closes := old.dial(t, get).expect(http.StatusOK, "old")
	if !closes {
		t.Error("an answer has kept its connection open")
	}
	old.Pause(t.Context())
	to, closes := polling.expect(http.StatusTemporaryRedirect, "")
	if to != "/poll?a=b" || !closes {
		t.Errorf("the poll is sent to %q, and its connection is closed: %t", to, closes)
	}
}
