package mcp

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/base/sse"
)

var listenRetries = backoff.Policy{Min: 500 * time.Millisecond, Max: time.Minute, Jitter: 0.25}

// listen keeps the GET stream open, on which a server may say that its tools have changed.
// The SDK's own holds up the handshake while it hangs, and fails every call when it breaks.
// The stream is optional, so here nothing waits for it and nothing fails with it.
func (r *remote) listen() {
	ctx := r.connection.current
	for attempt := 1; ctx.Err() == nil; attempt++ {
		began := time.Now()
		again := r.readStream(ctx)
		if !again {
			return
		}
		if time.Since(began) > listenRetries.Max {
			attempt = 1
		}
		listenRetries.Sleep(ctx, attempt)
	}
}

// readStream delivers the messages of one GET, and reports whether another is worth trying.
func (r *remote) readStream(ctx context.Context) (again bool) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, r.config.URL, nil)
	if err != nil {
		return false
	}
	request.Header.Set("Accept", "text/event-stream")
	if id := r.SessionID(); id != "" {
		request.Header.Set(sessionHeader, id)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return true
	}
	defer response.Body.Close()
	if !isEventStream(response) {
		// A conflict means that the server has yet to notice the end of the last stream.
		status := response.StatusCode
		return status >= http.StatusInternalServerError || status == http.StatusConflict || status == http.StatusTooManyRequests
	}
	r.connection.toolsStale.Raise() // They may have changed while nobody listened.
	events := sse.NewReader(response.Body, maxMessage)
	for {
		event, err := events.Next()
		if err != nil {
			return true
		}
		if message, err := jsonrpc.DecodeMessage(bytes.Clone(event.Data)); err == nil {
			r.deliver(message)
		}
	}
}
