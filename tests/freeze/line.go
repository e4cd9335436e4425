package main

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

// line carries the client's requests, counts them, and can hold each reply back.
type line struct {
	http.Transport
	slow                   atomic.Bool
	prompts, subscriptions atomic.Int64
	subscription           atomic.Pointer[http.Request]
}

func (l *line) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.HasSuffix(r.URL.Path, "/prompt") {
		l.prompts.Add(1)
	} else if r.URL.Path == "/api/event" {
		l.subscriptions.Add(1)
		l.subscription.Store(r)
	}
	response, err := l.Transport.RoundTrip(r)
	if err == nil && l.slow.Load() {
		if err := pause(r.Context(), late); err != nil {
			response.Body.Close()
			return nil, err
		}
	}
	return response, err
}

// watch subscribes as the client has, but never gives up on silence. Its channel
// says whether the stream lasted until two turns had succeeded.
func (l *line) watch(ctx context.Context) (<-chan bool, error) {
	response, err := l.Transport.RoundTrip(l.subscription.Load().Clone(ctx)) //nolint:bodyclose // The goroutine closes it.
	if err != nil {
		return nil, err
	}
	lasted := make(chan bool, 1)
	go func() {
		defer response.Body.Close()
		var text bytes.Buffer
		var err error
		for err == nil && bytes.Count(text.Bytes(), []byte("session.execution.succeeded")) < 2 {
			_, err = io.CopyN(&text, response.Body, 1)
		}
		lasted <- err == nil
	}()
	return lasted, nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
