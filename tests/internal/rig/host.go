package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"syscall"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/sse"
)

const maxEventBytes = 64 << 20

var readyLine = regexp.MustCompile(`(?i)server listening on\s+(https?://\S+)`)

// Host is a running "troupe serve".
type Host struct {
	*Process
	URL string
}

// Serve starts a host on a free port, unless args name one, and waits until it
// is ready. The site's requests go to it from then on. With -three-nodes
// the host is three nodes, which take the requests in turn.
func (s *Site) Serve(args ...string) *Host {
	s.t.Helper()
	if *threeNodes {
		return s.serveCluster(args)
	}
	return s.awaitHost(s.Troupe(append([]string{"serve", "--port=0"}, args...)...))
}

// ServeWithFileLimit is [Site.Serve] for one node that may open only so many files.
func (s *Site) ServeWithFileLimit(files int) *Host {
	s.t.Helper()
	script := fmt.Sprintf(`ulimit -n %d && exec "$0" serve --port=0`, files)
	return s.awaitHost(s.Start(s.Command("sh", "-c", script, binary)))
}

func (s *Site) awaitHost(p *Process) *Host {
	s.t.Helper()
	h := &Host{Process: p}
	Until(s.t, "the host is ready", func() bool { return h.Ended() || readyLine.MatchString(h.Stdout()) })
	if h.Ended() {
		s.t.Fatal("the host did not start")
	}
	h.URL = readyLine.FindStringSubmatch(h.Stdout())[1]
	s.host.Store(h)
	return h
}

// Stop drains the host, which must exit 0.
func (h *Host) Stop() {
	h.t.Helper()
	h.Signal(syscall.SIGTERM)
	h.Exits(0)
}

// URL returns the address of the site's host. Between hosts it is an error,
// since the port may be another program's by then.
func (s *Site) URL() (string, error) {
	if s.origin != nil {
		return s.origin.URL()
	}
	if s.pickNode != nil {
		return s.pickNode()
	}
	if h := s.host.Load(); h != nil && !h.Ended() {
		return h.URL, nil
	}
	return "", errors.New("no host is running")
}

// CloseIdleConnections closes the connections that the site's requests have left open.
func (s *Site) CloseIdleConnections() { s.client.CloseIdleConnections() }

// Reply is a host's answer.
type Reply struct {
	gjson.Result
	Status int
	Header http.Header
}

// Try sends a request, with body as JSON unless it is nil. An error means that
// no whole answer came. Any goroutine may call it.
func (s *Site) Try(method, path string, body Object) (Reply, error) {
	return s.TryFor(Timeout, method, path, body)
}

// TryFor is [Site.Try] with a timeout.
func (s *Site) TryFor(timeout time.Duration, method, path string, body Object) (Reply, error) {
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()
	response, err := s.send(ctx, method, path, body)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return Reply{gjson.ParseBytes(text), response.StatusCode, response.Header}, err
}

// Call sends a request, and ends the test unless the answer has that status. It
// asks a cluster again after a 503 or a dead node, as a load balancer would.
func (s *Site) Call(status int, method, path string, body Object) Reply {
	s.t.Helper()
	var reply Reply
	var err error
	eventually(slowPoll, func() bool {
		reply, err = s.Try(method, path, body)
		if s.pickNode == nil {
			return true
		}
		unavailable := reply.Status == http.StatusServiceUnavailable && reply.Status != status
		return err == nil && !unavailable
	})
	Must(s.t, err)
	if reply.Status != status {
		s.t.Fatalf("%s %s: status %d, want %d: %s", method, path, reply.Status, status, reply.Raw)
	}
	return reply
}

// Stream hands each server-sent event of a route to each. It returns nil if the
// host ended the stream. Any goroutine may call it.
func (s *Site) Stream(ctx context.Context, path string, each func(id string, data gjson.Result)) error {
	response, err := s.send(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", path, response.Status)
	}
	for events := sse.NewReader(response.Body, maxEventBytes); ; {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		each(event.ID, gjson.Parse(string(event.Data)))
	}
}

func (s *Site) send(ctx context.Context, method, path string, body Object) (*http.Response, error) {
	url, err := s.URL()
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, url+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.SetBasicAuth("opencode", s.password)
	return s.client.Do(request)
}
