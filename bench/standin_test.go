package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/sse"
)

type object = map[string]any

// event is one that the stand-in is about to send. Deltas have no seq.
type event struct {
	kind string
	seq  int
	data object
}

// fault is what a stand-in does wrong. Every field is optional.
type fault struct {
	events  func([]event) []event
	request func(string) string
	// prompt reports true if it has answered a prompt in the stand-in's place.
	prompt func(http.ResponseWriter, *http.Request) bool
}

// standIn is the least server that can run the standard turn, one at a time.
type standIn struct {
	*httptest.Server
	fault
	modelPort int
	feed      chan string

	mu       sync.Mutex
	created  int
	sessions map[string]string // each one's history
	seq      int
}

func newStandIn(t *testing.T, f *fault) *standIn {
	s := &standIn{modelPort: freePort(t), feed: make(chan string, 1024), sessions: map[string]string{}}
	if f != nil {
		s.fault = *f
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/event", s.subscribe)
	for route, handle := range map[string]http.HandlerFunc{
		"GET /api/info": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"version":"1"}`) },
		"POST /api/session": func(w http.ResponseWriter, _ *http.Request) {
			s.created++
			id := fmt.Sprint("ses_", s.created)
			s.sessions[id] = ""
			fmt.Fprintf(w, `{"data":{"id":%q}}`, id)
		},
		"DELETE /api/session/{id}":      func(_ http.ResponseWriter, r *http.Request) { delete(s.sessions, r.PathValue("id")) },
		"POST /api/session/{id}/prompt": s.turn,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			handle(w, r)
		})
	}
	s.Server = httptest.NewServer(mux)
	t.Cleanup(s.Close)
	return s
}

func freePort(t *testing.T) int {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().(*net.TCPAddr).Port
}

func (s *standIn) args(line string) []string {
	return append(strings.Fields(line), "--url", s.URL, "--model-port", strconv.Itoa(s.modelPort))
}

// subscribe hangs up at an empty event.
func (s *standIn) subscribe(w http.ResponseWriter, r *http.Request) {
	for next := `{"type":"server.connected"}`; next != ""; {
		fmt.Fprintf(w, "data: %s\n\n", next)
		w.(http.Flusher).Flush()
		select {
		case next = <-s.feed:
		case <-r.Context().Done():
			return
		}
	}
}

func (s *standIn) turn(w http.ResponseWriter, r *http.Request) {
	if s.prompt != nil && s.prompt(w, r) {
		return
	}
	const result = "the last line of the notes"
	id := r.PathValue("id")
	if _, exists := s.sessions[id]; !exists {
		http.NotFound(w, r) // A prompt that was given up may arrive after the deletion.
		return
	}
	prompt, _ := io.ReadAll(r.Body)
	s.sessions[id] += string(prompt)
	_, refusal := s.ask(s.sessions[id])
	s.sessions[id] += `{"tool_call_id":"1","content":"` + result + `"}`
	deltas, second := s.ask(s.sessions[id])

	var events []event
	emit := func(kinds string, data object) {
		for kind := range strings.FieldsSeq(kinds) {
			s.seq++
			events = append(events, event{kind, s.seq, data})
		}
	}
	emit("inbox.enqueued execution.started inbox.delivered step.started", nil)
	refusal += second
	if refusal != "" {
		emit("execution.failed", object{"error": refusal})
	}
	emit("tool.input.started tool.input.ended tool.called step.streamed", nil)
	emit("tool.success", object{"content": []object{{"text": result}}})
	emit("step.ended step.started text.started", nil)
	for _, delta := range deltas {
		events = append(events, event{"text.delta", 0, object{"delta": delta}})
	}
	emit("text.ended", object{"text": strings.Join(deltas, "")})
	emit("step.streamed step.ended execution.succeeded", nil)
	if s.events != nil {
		events = s.events(events)
	}
	for _, e := range events {
		s.feed <- e.encode(id)
	}
}

func (e event) encode(session string) string {
	if e.kind == "" {
		return ""
	}
	data := object{"sessionID": session}
	maps.Copy(data, e.data)
	whole := object{"type": "session." + e.kind, "data": data}
	if e.seq > 0 {
		whole["durable"] = object{"seq": e.seq}
	}
	text, _ := json.Marshal(whole)
	return string(text)
}

func (s *standIn) ask(history string) (deltas []string, refusal string) {
	if s.request != nil {
		history = s.request(history)
	}
	url := fmt.Sprintf("http://127.0.0.1:%d/v1/chat/completions", s.modelPort)
	resp, err := s.Client().Post(url, "application/json", strings.NewReader(history))
	if err != nil {
		return nil, err.Error()
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		return nil, string(body)
	}
	for events := sse.NewReader(resp.Body, 1<<20); ; {
		e, err := events.Next()
		if err != nil {
			return deltas, ""
		}
		if delta := gjson.GetBytes(e.Data, "choices.0.delta.content").Str; delta != "" {
			deltas = append(deltas, delta)
		}
	}
}
