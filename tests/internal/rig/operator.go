package rig

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"
)

// WebhookSecret is the one that [Site.NewReceiver] gives the site.
var WebhookSecret = "whsec_" + base64.StdEncoding.EncodeToString([]byte("a secret for signing the webhooks"))

// Text returns the body of a GET, whatever its status and form.
func (s *Site) Text(path string) string {
	s.t.Helper()
	response, err := s.send(s.t.Context(), http.MethodGet, path, nil)
	Must(s.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	Must(s.t, err)
	return string(text)
}

// Metrics returns the samples at /metrics, by their names and labels as written.
func (s *Site) Metrics() map[string]float64 {
	s.t.Helper()
	samples := map[string]float64{}
	for line := range strings.Lines(s.Text("/metrics")) {
		if at := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[at+1:]), 64)
			Must(s.t, err)
			samples[line[:at]] = value
		}
	}
	return samples
}

// Sink is a server that keeps what it is sent.
type Sink struct {
	URL string
	// Down makes it answer 503, and quote the request's headers.
	Down atomic.Bool

	mu    sync.Mutex
	posts []Post
}

// Post is a request to a [Sink].
type Post struct {
	Header   http.Header
	Body     []byte
	Accepted bool
}

// Get returns a part of a JSON body.
func (p Post) Get(path string) string { return gjson.GetBytes(p.Body, path).String() }

// NewSink returns a sink that lasts as long as the test.
func NewSink(t testing.TB) *Sink {
	s := &Sink{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // Its sender was killed.
		}
		post := Post{r.Header, body, !s.Down.Load()}
		s.mu.Lock()
		s.posts = append(s.posts, post)
		s.mu.Unlock()
		if !post.Accepted {
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = r.Header.Write(w)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// NewReceiver returns a sink for --webhook, and sets the secret.
func (s *Site) NewReceiver() *Sink {
	s.Env["TROUPE_WEBHOOK_SECRET"] = WebhookSecret
	return NewSink(s.t)
}

// Posts returns all the requests so far.
func (s *Sink) Posts() []Post {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.posts)
}

// Webhooks returns the requests that were accepted, each once.
func (s *Sink) Webhooks() []Post {
	seen := map[string]bool{}
	return slices.DeleteFunc(s.Posts(), func(p Post) bool {
		id := p.Header.Get("Webhook-Id")
		repeated := seen[id]
		seen[id] = repeated || p.Accepted
		return repeated || !p.Accepted
	})
}
