package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/base/sse"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	// maxSilence is how long a stream may send nothing: three of the server's heartbeat intervals.
	maxSilence    = 45 * time.Second
	maxEventBytes = 256 << 20
)

var (
	errSilent   = fmt.Errorf("the server sent nothing for %v", maxSilence)
	errEnded    = errors.New("the server closed the stream")
	errDraining = errors.New("the server is shutting down")
)

// Stream is a stream of server-sent events.
type Stream struct {
	// Troupe reports whether the Server header says that this is Troupe, and not OpenCode.
	Troupe bool

	client *Client
	node   int
	events *sse.Reader
	body   *timeoutBody
}

// Open returns the stream at a path, from the first node that begins to answer
// within timeout. The request is cancelled when ctx ends, even if it is never read.
func (c *Client) Open(ctx context.Context, path string, timeout time.Duration) (s *Stream, err error) {
	err = c.tryNodes(ctx, false, func(node int) error {
		s, err = c.open(ctx, node, path, timeout)
		return err
	})
	return s, err
}

func (c *Client) open(ctx context.Context, node int, path string, timeout time.Duration) (*Stream, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(timeout, func() { cancel(c.timeoutError(node, timeout)) })
	response, err := c.send(ctx, node, http.MethodGet, path, nil) //nolint:bodyclose // The stream closes it.
	timer.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	body := &timeoutBody{
		ReadCloser: response.Body,
		ctx:        ctx,
		cancel:     cancel,
		silence:    time.AfterFunc(maxSilence, func() { cancel(errSilent) }),
	}
	s := &Stream{
		Troupe: strings.HasPrefix(response.Header.Get("Server"), "troupe"),
		client: c,
		node:   node,
		events: sse.NewReader(body, maxEventBytes),
		body:   body,
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		s.Close()
		return nil, fmt.Errorf("%s is not a Troupe or OpenCode server: it sends no events", c.urls[node])
	}
	return s, nil
}

// Next waits for the next event's data, which is valid until the next call. The
// end of the stream is an error like any other.
func (s *Stream) Next() ([]byte, error) {
	event, err := s.events.Next()
	switch {
	case err != nil && s.events.Comment() == protocol.DrainingComment:
		s.client.noteDraining()
		err = errDraining
	case errors.Is(err, io.EOF):
		err = errEnded
	}
	return event.Data, err
}

// Ready returns nil if the stream's node accepts work. Only a Troupe server can be asked this.
func (s *Stream) Ready(ctx context.Context, timeout time.Duration) error {
	r := Request{Method: http.MethodGet, Path: "/readyz", Timeout: timeout}
	return s.client.exchange(ctx, s.node, r, nil, nil)
}

// SkipNode makes the client try the other nodes before the stream's node.
func (s *Stream) SkipNode() { s.client.skipNode(s.node) }

// Close ends the stream. To interrupt a call of Next, cancel the context given to Open.
func (s *Stream) Close() {
	s.body.silence.Stop()
	s.body.cancel(nil)
	_ = s.body.Close()
}

// timeoutBody fails a read that gets nothing for [maxSilence].
type timeoutBody struct {
	io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence *time.Timer
}

func (b *timeoutBody) Read(p []byte) (int, error) {
	b.silence.Reset(maxSilence)
	defer b.silence.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}
