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
	// maxPrealloc bounds what is allocated on the word of a Content-Length.
	maxPrealloc   = 1 << 20
	headerTimeout = time.Minute
)

// Handler answers POSTs to any path that ends in /chat/completions, /messages
// or /responses.
func Handler(s Script) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := protocolAt(r.URL.Path)
		if r.Method != http.MethodPost || p == nil {
			refuse(w, http.StatusNotFound, "only POST /chat/completions, /messages and /responses are served")
			return
		}
		body := bytes.NewBuffer(make([]byte, 0, min(r.ContentLength, maxPrealloc)+bytes.MinRead))
		if _, err := body.ReadFrom(http.MaxBytesReader(w, r.Body, maxBody)); err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		req, err := p.parse(r.Header, body.Bytes())
		if err != nil {
			refuse(w, http.StatusBadRequest, err.Error())
			return
		}
		switch reply := s(req); {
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
	fmt.Fprintf(w, `{"type":"error","error":{"message":%s,"type":"invalid_request_error"}}`, quote(message))
}

// Server serves a Script on loopback.
type Server struct {
	// URL is the base URL, which ends in /v1.
	URL string

	http    http.Server
	stopped chan struct{}
}

// Serve starts a Server on a free port.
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

// Close stops the server and breaks off the replies under way.
func (s *Server) Close() {
	_ = s.http.Close()
	<-s.stopped
}
