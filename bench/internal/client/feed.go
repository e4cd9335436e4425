package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/sse"
)

// feedBuffer lets a subscriber take a burst of events in one system call.
const feedBuffer = 64 << 10

// Subscribe opens n event streams. Call it once, before any Session is made.
func (c *Client) Subscribe(ctx context.Context, n int) error {
	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	transport := &http.Transport{ReadBufferSize: feedBuffer, DisableCompression: true, DisableKeepAlives: true}
	c.subscribers = n
	for i := range n {
		connected := make(chan struct{})
		c.readers.Go(func() { c.end(fmt.Errorf("subscriber %d: %w", i+1, c.follow(transport, i, connected))) })
		select {
		case <-connected:
		case <-c.life.Done():
			return context.Cause(c.life)
		case <-time.After(c.timeout):
			return fmt.Errorf("subscriber %d got no event in %v", i+1, c.timeout)
		}
	}
	return nil
}

// follow hands each event to its session, and returns why it had to stop.
func (c *Client) follow(transport *http.Transport, subscriber int, connected chan struct{}) error {
	resp, err := c.send(c.life, transport, http.MethodGet, "/api/event", nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	events := sse.NewReader(resp.Body, maxReply)
	for {
		e, err := events.Next()
		if err != nil {
			return errors.Join(errors.New("the event stream ended"), err)
		}
		if connected != nil {
			close(connected)
			connected = nil
		}
		ev := parseEvent(string(e.Data))
		if s, ok := c.sessions.Load(ev.data.Get("sessionID").Str); ok {
			if err := s.(*Session).observe(subscriber, ev); err != nil {
				return fmt.Errorf("%s: %w", s.(*Session).ID, err)
			}
		}
	}
}

type event struct {
	kind          string
	data, durable gjson.Result
}

func parseEvent(text string) (e event) {
	for key, value := range gjson.Parse(text).ForEach {
		switch key.Str {
		case "type":
			e.kind = value.Str
		case "data":
			e.data = value
		case "durable":
			e.durable = value
		}
	}
	return e
}
