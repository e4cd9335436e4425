package httpapi

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/internal/base/sse"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/plugin"
	"github.com/troupe/troupe/scripted"
)

const (
	password    = "secret"
	providerKey = "sk-provider-key-0123456789"
	// hang is when a test gives up on something that should have happened.
	hang = 2 * time.Minute
	// socketBytes is small, so that a client that does not read soon blocks a write.
	socketBytes = 64 << 10
)

// TestHostOptions are the options of a host and its handler.
type TestHostOptions struct {
	DataDir, Config, Password, Directory string
	Plugins                              []plugin.Plugin
	Logger                               *zap.Logger
}

// OpenTestHost is set by TestMain.
var OpenTestHost func(TestHostOptions) (s *Server, closeHost func(context.Context) error, err error)

func (r *rig) openHost(o TestHostOptions) {
	r.Helper()
	o.Password = password
	r.secret = password
	o.Directory = r.dir
	var err error
	r.server, r.closeHost, err = OpenTestHost(o)
	must(r.T, err)
	r.host = r.server.host.Sessions
}

// rig is a server on a real host, whose model is script.
type rig struct {
	*testing.T
	host Sessions
	// closeHost closes the server too.
	closeHost func(context.Context) error
	server    *Server
	web       *httptest.Server
	dir       string
	data      string
	logs      *observer.ObservedLogs
	// returned gets the path of each request whose handler has returned.
	returned chan string
	// secret is the password or the token that requests carry.
	secret string
}

// script answers according to the prompt.
func script(r *scripted.Request) scripted.Reply {
	if r.Step() > 0 {
		return scripted.Say("done")
	}
	switch r.Prompt() {
	case "read":
		return scripted.Run(scripted.Use("read", object{"path": "hello.txt"}))
	case "garble":
		return scripted.Run(scripted.Call{Tool: "read", Arguments: `{"path":`})
	case "ask":
		return scripted.Run(scripted.Use("shell", object{"command": "echo hi"}))
	case "background":
		return scripted.Run(scripted.Use("shell", object{"command": "sleep 600", "background": true}))
	case "question":
		options := []object{{"label": "A", "description": "first"}, {"label": "B", "description": "second"}}
		return scripted.Run(scripted.Use("question", object{"questions": []object{
			{"question": "Which one?", "header": "One", "options": options},
			{"question": "Which ones?", "header": "Many", "options": options, "multiple": true},
		}}))
	case "overwrite":
		return scripted.Run(scripted.Use("write", object{"path": "hello.txt", "content": "changed\n"}))
	case "delegate":
		return scripted.Run(scripted.Use("subagent", object{"agent": "general", "description": "Echo", "prompt": "ask"}))
	case "hold":
		return scripted.Reply{Text: []string{"so far"}, Hold: make(chan struct{})}
	case "fail":
		return scripted.Reply{Status: http.StatusBadRequest, Body: `{"error":{"message":"bad key ` + providerKey + `"}}`}
	}
	return scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"Hello ", "\"there\"\n"}}
}

// newRig takes the content of the config's "limits", and changes to the server.
func newRig(t *testing.T, limits string, tune ...func(*Server)) *rig {
	t.Helper()
	return newRigWith(t, `"limits": {`+limits+`}`, tune...)
}

// newRigWith takes further keys of the config.
func newRigWith(t *testing.T, config string, tune ...func(*Server)) *rig {
	t.Helper()
	t.Parallel()
	model, err := scripted.Serve(script)
	must(t, err)
	t.Cleanup(model.Close)
	core, logs := observer.New(zap.WarnLevel)
	r := &rig{T: t, dir: t.TempDir(), data: t.TempDir(), logs: logs, returned: make(chan string, 1<<14)}
	must(t, os.WriteFile(filepath.Join(r.dir, "hello.txt"), []byte("hello\n"), 0o600))
	r.openHost(TestHostOptions{DataDir: r.data, Logger: zap.New(core), Config: fmt.Sprintf(`{
		"model": "mock/m", "providers": {"mock": {"settings": {"baseURL": %q, "apiKey": %q},
			"models": {"m": {}, "big": {"limit": {"context": 100000, "output": 1000}, "cost": {"input": 3, "output": 15}}}}},
		"agents": {"title": {"disabled": true}, "plan": {"request": {"headers": {"X-Key": %[2]q}}}},
		"permissions": [{"action": "shell", "resource": "*", "effect": "ask"}], %s}`, model.URL, providerKey, config)})
	for _, f := range tune {
		f(r.server)
	}
	r.web = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.server.ServeHTTP(w, req)
		r.returned <- req.URL.Path
	}))
	r.web.Config.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		_ = conn.(*net.TCPConn).SetWriteBuffer(socketBytes)
		return ctx
	}
	r.web.Start()
	t.Cleanup(func() {
		r.server.Close()
		r.web.Close() // It waits for every handler.
		_ = r.closeHost(context.Background())
	})
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// open sends "METHOD /path", with headers as pairs of name and value.
func (r *rig) open(line string, body io.Reader, headers ...string) *http.Response {
	r.Helper()
	method, path, _ := strings.Cut(line, " ")
	ctx, cancel := context.WithTimeout(r.Context(), hang)
	r.Cleanup(cancel)
	req, err := http.NewRequestWithContext(ctx, method, r.web.URL+path, body)
	must(r.T, err)
	req.SetBasicAuth(protocol.User, r.secret)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	res, err := r.web.Client().Do(req)
	must(r.T, err)
	return res
}

type answer struct {
	header http.Header
	text   string
}

// call sends a request, and demands a status.
func (r *rig) call(status int, line, body string, headers ...string) answer {
	r.Helper()
	res := r.open(line, strings.NewReader(body), headers...)
	defer res.Body.Close()
	text, err := io.ReadAll(res.Body)
	must(r.T, err)
	if res.StatusCode != status {
		r.Fatalf("%s %.80q: got %d %.300s, want %d", line, body, res.StatusCode, text, status)
	}
	return answer{res.Header, string(text)}
}

func parse[T any](r *rig, text string) (v T) {
	r.Helper()
	must(r.T, json.Unmarshal([]byte(text), &v))
	return v
}

// get returns the data of a reply.
func get[T any](r *rig, path string) T {
	r.Helper()
	return parse[protocol.Data[T]](r, r.call(200, "GET "+path, "").text).Data
}

// refused demands an error with a tag, whose message holds cause.
func (r *rig) refused(status int, tag, cause, line, body string, headers ...string) protocol.Error {
	r.Helper()
	e := parse[protocol.Error](r, r.call(status, line, body, headers...).text)
	if e.Tag != tag || !strings.Contains(e.Message, cause) {
		r.Errorf("%s %.80q: got %s %q, want %s with %q", line, body, e.Tag, e.Message, tag, cause)
	}
	return e
}

func (r *rig) create(body string) string {
	r.Helper()
	return parse[protocol.Data[protocol.Session]](r, r.call(200, "POST /api/session", body).text).Data.ID
}

func (r *rig) prompt(id, text string) {
	r.Helper()
	r.call(200, "POST /api/session/"+id+"/prompt", `{"text":"`+text+`"}`)
}

func (r *rig) wait(id string) {
	r.Helper()
	r.call(204, "POST /api/experimental/session/"+id+"/wait", "")
}

func (r *rig) turn(id, text string) {
	r.Helper()
	r.prompt(id, text)
	r.wait(id)
}

// dial sends the head of a request over a connection that the test controls.
func (r *rig) dial(line string, headers ...string) net.Conn {
	r.Helper()
	conn, err := net.Dial("tcp", r.web.Listener.Addr().String())
	must(r.T, err)
	r.Cleanup(func() { conn.Close() })
	must(r.T, conn.SetDeadline(time.Now().Add(hang)))
	headers = append(headers, "Host: test", "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte(protocol.User+":"+r.secret)))
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\n%s\r\n\r\n", line, strings.Join(headers, "\r\n"))
	must(r.T, err)
	return conn
}

// awaitReturn waits until a handler of path has returned.
func (r *rig) awaitReturn(path string) {
	r.Helper()
	for timeout := time.After(hang); ; {
		select {
		case got := <-r.returned:
			if got == path {
				return
			}
		case <-timeout:
			r.Fatalf("the handler of %s never returned", path)
		}
	}
}

type frame struct {
	ID, Type, Text string
}

func (f frame) event() (e protocol.Event) {
	_ = json.Unmarshal([]byte(f.Text), &e) // next has parsed it.
	return e
}

type listener struct {
	rig    *rig
	reader *sse.Reader
}

func (r *rig) listen(path string, headers ...string) listener {
	r.Helper()
	res := r.open("GET "+path, nil, headers...)
	r.Cleanup(func() { res.Body.Close() })
	equal(r, "content type of "+path, res.Header.Get("Content-Type"), "text/event-stream")
	return listener{r, sse.NewReader(res.Body, 64<<20)}
}

// subscribe listens to /api/event, from after its greeting.
func (r *rig) subscribe(query string) listener {
	r.Helper()
	l := r.listen("/api/event" + query)
	equal(r, "greeting", typesOf(l.until(protocol.EventConnected)), protocol.EventConnected)
	return l
}

// until returns the frames up to one of the given type, or to a clean end if it is empty.
func (l listener) until(kind string) (frames []frame) {
	l.rig.Helper()
	for {
		e, err := l.reader.Next()
		if errors.Is(err, io.EOF) && kind == "" {
			return frames
		}
		if err != nil {
			l.rig.Fatalf("waiting for %q after %.500s: %v", kind, typesOf(frames), err)
		}
		text := string(e.Data)
		frames = append(frames, frame{ID: e.ID, Type: parse[struct{ Type string }](l.rig, text).Type, Text: text})
		if frames[len(frames)-1].Type == kind {
			return frames
		}
	}
}

// last is the last frame of until.
func (l listener) last(kind string) frame {
	l.rig.Helper()
	frames := l.until(kind)
	return frames[len(frames)-1]
}

// typesOf lists the types of frames, with each run of deltas as one.
func typesOf(frames []frame) string {
	var types []string
	for i, f := range frames {
		if i == 0 || f.Type != frames[i-1].Type || !strings.HasSuffix(f.Type, ".delta") {
			types = append(types, strings.TrimPrefix(f.Type, "session."))
		}
	}
	return strings.Join(types, " ")
}
