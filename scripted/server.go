package scripted

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"time"
)

const (
	// maxBody bounds a request, which holds a whole history and its attachments.
	maxBody = 128 << 20
	// maxPrealloc bounds the buffer that a Content-Length header alone can make us allocate.
	maxPrealloc   = 1 << 20
	headerTimeout = time.Minute
)

// Handler serves a script from a server of your own, such as one with TLS. It
// answers a POST to any path that ends in /chat/completions, /messages or /responses,
// or in a model and :streamGenerateContent, :generateContent, :streamRawPredict or /converse-stream.
func Handler(s Script) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := protocolAt(r.URL.Path)
		if r.Method != http.MethodPost || p == nil {
			refuse(w, http.StatusNotFound, "only POST /chat/completions, /messages, /responses, Gemini's and Bedrock's are served")
			return
		}
		body := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, maxPrealloc)+bytes.MinRead))
		if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		req, err := p.parse(r, body.Bytes())
		if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		reply := s(req)
		switch {
		case reply.Status != 0:
			w.Header().Set("Content-Type", "application/json")
			maps.Copy(w.Header(), reply.Header)
			w.WriteHeader(reply.Status)
			_, _ = io.WriteString(w, reply.Body)
		case req.stream:
			p.stream(r.Context(), w, req, reply)
		default:
			p.complete(r.Context(), w, req, reply)
		}
	})
}

func refuse(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, errorBody(message))
}

// errorBody returns an error in a form that every protocol accepts.
func errorBody(message string) string {
	return fmt.Sprintf(`{"type":"error","error":{"message":%s,"type":"invalid_request_error"}}`, quote(message))
}

// Server is a running scripted model. It listens on loopback.
type Server struct {
	// URL is a provider's "baseURL" in a config that you write yourself. It ends in /v1.
	URL string

	http    http.Server
	stopped chan struct{}
}

// TB is the part of [testing.TB] that [Start] needs. A *testing.T will do.
type TB interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// Start starts a model, and closes it when the test ends.
func Start(t TB, s Script) *Server {
	t.Helper()
	server, err := Serve(s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// Serve starts a model outside a test. The caller must close it.
func Serve(s Script) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("scripted model: %w", err)
	}
	server := &Server{
		URL:     "http://" + listener.Addr().String() + "/v1",
		http:    http.Server{Handler: Handler(s), ReadHeaderTimeout: headerTimeout},
		stopped: make(chan struct{}),
	}
	go func() {
		defer close(server.stopped)
		_ = server.http.Serve(listener) // Clients report a listener that fails.
	}()
	return server, nil
}

// Config returns a host's config, as JSON, with this model as the default. Put it
// in actors.Options.Config, which is merged over your own ConfigFile, or in a
// file for "troupe serve --config".
//
// The model is named "scripted/model" and is free. Titles are off, so the script
// gets no calls for them, and a failed call is retried at once.
func (s *Server) Config() string {
	return fmt.Sprintf(configFormat, s.URL)
}

const configFormat = `{
	"model": "scripted/model",
	"providers": {"scripted": {
		"settings": {"baseURL": %q},
		"models": {"model": {"cost": {"input": 0, "output": 0}}}
	}},
	"agents": {"title": {"disabled": true}},
	"retry": {"min_delay": 1, "max_delay": 1}
}`

// Close stops the server and breaks off the replies in progress.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.stopped
}
