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
	// maxSilence is three of a server's heartbeats.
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
	// Troupe reports whether the server calls itself that.
	Troupe bool

	client *Client
	node   int
	events *sse.Reader
	body   *watchedBody
}

// Open returns the stream at a path, from the first node that begins to answer
// within timeout. Its request ends with ctx, whether or not it is ever read.
func (c *Client) Open(ctx context.Context, path string, timeout time.Duration) (s *Stream, err error) {
	err = c.around(ctx, false, func(node int) error {
		s, err = c.open(ctx, node, path, timeout)
		return err
	})
	return s, err
}

func (c *Client) open(ctx context.Context, node int, path string, timeout time.Duration) (*Stream, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	late := time.AfterFunc(timeout, func() { cancel(c.late(node, timeout)) })
	response, err := c.send(ctx, node, http.MethodGet, path, nil) //nolint:bodyclose // The stream closes it.
	late.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	body := &watchedBody{response.Body, ctx, cancel, time.AfterFunc(maxSilence, func() { cancel(errSilent) })}
	s := &Stream{
		Troupe: strings.HasPrefix(response.Header.Get("Server"), "troupe"),
		client: c, node: node, events: sse.NewReader(body, maxEventBytes), body: body,
	}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		s.Close()
		return nil, fmt.Errorf("%s is no Troupe or OpenCode server: it sends no events", c.urls[node])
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

// Ready returns nil if the stream's own node, which must be a Troupe, takes work.
func (s *Stream) Ready(ctx context.Context, timeout time.Duration) error {
	return s.client.exchange(ctx, s.node, Request{Method: http.MethodGet, Path: "/readyz", Timeout: timeout}, nil, nil)
}

// Shun makes the client try other nodes before the stream's own.
func (s *Stream) Shun() { s.client.leave(s.node) }

// Close ends the stream. To end a Next that is under way, end its context.
func (s *Stream) Close() {
	s.body.silence.Stop()
	s.body.cancel(nil)
	_ = s.body.Close()
}

// watchedBody fails a read that gets nothing for [maxSilence].
type watchedBody struct {
	io.ReadCloser
	ctx     context.Context
	cancel  context.CancelCauseFunc
	silence *time.Timer
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.silence.Reset(maxSilence)
	defer b.silence.Stop()
	n, err := b.ReadCloser.Read(p)
	if err != nil && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}
