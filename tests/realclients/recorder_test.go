//go:build realclients

package realclients

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// exchange is a request, and as much of its reply as was sent.
type exchange struct {
	Method      string `json:"method"`
	Path        string `json:"path"`
	Status      int    `json:"status"`
	ContentType string `json:"contentType"`
	Body        string `json:"body"`
}

// recorder is a proxy that keeps its address while the site's hosts come and go.
type recorder struct {
	address string
	server  *httptest.Server

	// calls is shared by every request but the event stream, and held by outage.
	calls sync.RWMutex

	mu        sync.Mutex
	exchanges []exchange
}

func record(t *testing.T, site *rig.Site) *recorder {
	r := &recorder{}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/api/event" {
			r.calls.RLock()
			defer r.calls.RUnlock()
		}
		address, err := site.URL()
		if err != nil {
			panic(http.ErrAbortHandler) // A dead host gives no status.
		}
		target, _ := url.Parse(address)
		r.forward(w, request, target)
	}))
	r.address = r.server.URL
	t.Cleanup(r.close)
	return r
}

// outage runs during, which ends a host and starts the next, so that a client loses
// only its event stream. Other requests finish first or wait for the new host.
//
// The terminal UI sends requests on timers and on events, and shows a toast for
// any that is cut. So a kill would otherwise raise a toast now and then.
func (r *recorder) outage(during func()) {
	r.calls.Lock()
	defer r.calls.Unlock()
	during()
}

func (r *recorder) forward(w http.ResponseWriter, request *http.Request, target *url.URL) {
	var body strings.Builder
	e := exchange{Method: request.Method, Path: request.URL.Path}
	whole := false
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		e.Body = body.String()
		// Half a reply, cut by a kill or by its client, would fail any schema.
		if whole || strings.HasPrefix(e.ContentType, "text/event-stream") {
			r.exchanges = append(r.exchanges, e)
		}
	}()
	proxy := httputil.ReverseProxy{
		Rewrite:      func(p *httputil.ProxyRequest) { p.SetURL(target) },
		Transport:    &http.Transport{DisableKeepAlives: true},
		ErrorLog:     log.New(io.Discard, "", 0),
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ModifyResponse: func(response *http.Response) error {
			e.Status, e.ContentType = response.StatusCode, response.Header.Get("Content-Type")
			response.Body = struct {
				io.Reader
				io.Closer
			}{io.TeeReader(response.Body, &body), response.Body}
			return nil
		},
	}
	proxy.ServeHTTP(w, request)
	whole = true
}

// close ends the exchanges under way, so that all are recorded.
func (r *recorder) close() {
	r.server.CloseClientConnections()
	r.server.Close()
}
