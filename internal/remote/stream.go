package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/sse"
)

const (
	// maxSilence is three of a server's heartbeats.
	maxSilence    = 45 * time.Second
	maxEventBytes = 256 << 20
)

var errSilent = fmt.Errorf("the server sent nothing for %v", maxSilence)

// Stream is a stream of server-sent events.
type Stream[T any] struct {
	events *sse.Reader
	body   *watchedBody
}

// Events subscribes to the live events of all sessions. None that happens after
// it has returned is missed.
func (c *Client) Events(ctx context.Context) (*Stream[protocol.Event], error) {
	s, err := open[protocol.Event](ctx, c, "/api/event")
	if err != nil {
		return nil, err
	}
	if _, err := s.Next(); err != nil { // The greeting proves the subscription.
		s.Close()
		return nil, fmt.Errorf("subscribe to %s: %w", c.url, err)
	}
	return s, nil
}

func open[T any](ctx context.Context, c *Client, path string) (*Stream[T], error) {
	ctx, cancel := context.WithCancelCause(ctx)
	body := &watchedBody{ctx: ctx, cancel: cancel, silence: time.AfterFunc(maxSilence, func() { cancel(errSilent) })}
	response, err := c.send(ctx, http.MethodGet, path, nil) //nolint:bodyclose // The stream closes it.
	body.silence.Stop()
	if err != nil {
		cancel(nil)
		return nil, err
	}
	body.ReadCloser = response.Body
	s := &Stream[T]{events: sse.NewReader(body, maxEventBytes), body: body}
	if !strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		s.Close()
		return nil, fmt.Errorf("%s is no Troupe or OpenCode server: it sends no events", c.url)
	}
	return s, nil
}

// Next waits for the next event, and skips those that it cannot decode. It
// returns [io.EOF] if the server has ended the stream.
func (s *Stream[T]) Next() (T, error) {
	for {
		var value T
		event, err := s.events.Next()
		if err != nil {
			return value, err
		}
		if json.Unmarshal(event.Data, &value) == nil {
			return value, nil
		}
	}
}

// Close ends the stream, and any Next under way.
func (s *Stream[T]) Close() {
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
	if err != nil && !errors.Is(err, io.EOF) && b.ctx.Err() != nil {
		err = context.Cause(b.ctx)
	}
	return n, err
}
