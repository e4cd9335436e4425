package js

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/troupe/troupe/plugin"
)

const (
	chunkBytes = 32 << 10
	// maxLentBytes bounds how much of a response a hook reads before it returns.
	maxLentBytes = 16 << 20
)

// wireRequest is a fetch Request as it is sent to and from a script. A hook that does not
// replace the request sends back no Body.
type wireRequest struct {
	URL     string      `json:"url"`
	Method  string      `json:"method"`
	Headers http.Header `json:"headers"`
	Body    *[]byte     `json:"body,omitempty"`
}

// wireResponse is a fetch Response as it is sent to and from a script. Stream is the number
// of the sender's body. It is 0 on the way back if the hook has not replaced the body.
type wireResponse struct {
	Status  int         `json:"status"`
	Headers http.Header `json:"headers"`
	Stream  int64       `json:"stream"`
}

func describe(r *http.Request) (wireRequest, error) {
	w := wireRequest{URL: r.URL.String(), Method: r.Method, Headers: r.Header}
	if r.GetBody == nil {
		return w, nil
	}
	body, err := r.GetBody()
	if err != nil {
		return w, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	w.Body = &text
	return w, err
}

// canonical gives a script's headers their canonical names. It drops Content-Length, since
// the hook may have changed the body.
func canonical(from http.Header) http.Header {
	header := http.Header{}
	for name, values := range from {
		header[http.CanonicalHeaderKey(name)] = values
	}
	header.Del("Content-Length")
	return header
}

func (c callback) httpRequest(ctx context.Context, e *plugin.HTTPRequest) error {
	from, err := describe(e.HTTP)
	if err != nil {
		return err
	}
	var to *wireRequest
	if err := c.invoke(ctx, "", object{"about": e.Request, "request": from}, &to); err != nil || to == nil {
		return err
	}
	var body io.Reader
	if to.Body != nil {
		body = bytes.NewReader(*to.Body)
	} else if from.Body != nil {
		body = bytes.NewReader(*from.Body)
	}
	request, err := http.NewRequestWithContext(e.HTTP.Context(), to.Method, to.URL, body)
	if err != nil {
		return err
	}
	request.Header = canonical(to.Headers)
	e.HTTP = request
	return nil
}

func (c callback) httpResponse(ctx context.Context, e *plugin.HTTPResponse) error {
	request, err := describe(e.HTTP)
	if err != nil {
		return err
	}
	lent := &lentBody{body: e.Response.Body, keeps: true}
	id, err := c.open(lent)
	if err != nil {
		return err
	}
	var to *wireResponse
	from := wireResponse{Status: e.Response.StatusCode, Headers: e.Response.Header, Stream: id}
	err = c.invoke(ctx, "", object{"about": e.Request, "request": request, "response": from}, &to)
	answered := err == nil && to != nil
	if answered {
		e.Response.StatusCode = to.Status
		e.Response.Header = canonical(to.Headers)
		e.Response.Status = strconv.Itoa(to.Status) + " " + http.StatusText(to.Status)
	}
	if !answered || to.Stream == 0 {
		c.streams.remove(id)
		e.Response.Body = lent
		return err
	}
	lent.stopKeeping()
	body := &scriptBody{bridge: c.bridge, id: to.Stream, source: id, original: lent}
	body.ctx, body.cancel = context.WithCancel(e.HTTP.Context())
	e.Response.Body = body
	e.Response.ContentLength = -1
	return nil
}

// A lentBody is a response's body while a hook may read it. It keeps what the
// hook reads, so that the host still gets all of it if the hook fails.
type lentBody struct {
	body    io.ReadCloser
	reading sync.Mutex // held across a read of body, which may block

	mu    sync.Mutex
	keeps bool
	kept  bytes.Buffer
}

func (l *lentBody) next() (any, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	chunk := make([]byte, chunkBytes)
	n, err := io.ReadAtLeast(l.body, chunk, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.keeps {
		l.kept.Write(chunk[:n])
	}
	switch {
	case l.kept.Len() > maxLentBytes:
		return nil, fmt.Errorf("a hook may read %d MiB of a response before it returns", maxLentBytes>>20)
	case errors.Is(err, io.EOF):
		return nil, nil
	}
	return chunk[:n], err
}

// close leaves the body open: it is the host's to close.
func (*lentBody) close() {}

// stopKeeping is called once the script has replaced the body, so the host needs no copy.
func (l *lentBody) stopKeeping() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keeps = false
	l.kept = bytes.Buffer{}
}

func (l *lentBody) Read(p []byte) (int, error) {
	l.reading.Lock()
	defer l.reading.Unlock()
	if l.kept.Len() > 0 {
		return l.kept.Read(p)
	}
	return l.body.Read(p)
}

func (l *lentBody) Close() error { return l.body.Close() }

// A scriptBody is the body of a response that a script has made.
type scriptBody struct {
	bridge     *bridge
	id, source int64
	original   io.Closer
	ctx        context.Context
	cancel     context.CancelFunc
	closing    sync.Once
	rest       []byte
}

func (s *scriptBody) Read(p []byte) (int, error) {
	for len(s.rest) == 0 {
		var chunk *[]byte
		if err := s.bridge.call(s.ctx, "next", s.id, &chunk); err != nil {
			return 0, err
		}
		if err := s.ctx.Err(); err != nil {
			return 0, err
		}
		if chunk == nil {
			return 0, io.EOF
		}
		s.rest = *chunk
	}
	n := copy(p, s.rest)
	s.rest = s.rest[n:]
	return n, nil
}

func (s *scriptBody) Close() error {
	s.closing.Do(func() {
		s.cancel()
		s.bridge.streams.remove(s.source)
		go func() { _ = s.bridge.call(s.bridge.ctx, "close", s.id, nil) }() // The script may be stuck.
	})
	return s.original.Close()
}
