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

	mu        sync.Mutex
	exchanges []exchange
}

func record(t *testing.T, site *rig.Site) *recorder {
	r := &recorder{}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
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

func (r *recorder) forward(w http.ResponseWriter, request *http.Request, target *url.URL) {
	var body strings.Builder
	e := exchange{Method: request.Method, Path: request.URL.Path}
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if e.Body = body.String(); e.Status != 0 {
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
}

// close ends the exchanges under way, so that all are recorded.
func (r *recorder) close() {
	r.server.CloseClientConnections()
	r.server.Close()
}
