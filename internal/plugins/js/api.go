package js

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/base/sse"
	"github.com/troupe/troupe/internal/workspace"
)

// maxStreams bounds a script's subscriptions together with the bodies it reads.
const maxStreams = 4096

// A stream is something that a script pulls from, a value at a time.
type stream interface {
	// next returns nil at the end.
	next() (any, error)
	close()
}

func (b *bridge) open(s stream) (int64, error) {
	id, open := b.streams.add(s)
	err := context.Cause(b.ctx)
	if open > maxStreams {
		err = fmt.Errorf("a plugin may have %d streams open", maxStreams)
	}
	if err != nil {
		_ = b.closeStream(id)
	}
	return id, err
}

func (b *bridge) next(_ context.Context, id int64) (any, error) {
	s, ok := b.streams.get(id)
	if !ok {
		return nil, nil
	}
	return s.next()
}

func (b *bridge) closeStream(id int64) error {
	if s, ok := b.streams.remove(id); ok {
		s.close()
	}
	return nil
}

type apiCall struct {
	Method, Path string
	Body         json.RawMessage
	// Run is the number of the command run that makes the call, or 0.
	Run int64
}

func (b *bridge) roundTrip(ctx context.Context, call apiCall) (status int, body io.ReadCloser, err error) {
	request, err := http.NewRequestWithContext(ctx, call.Method, "http://host"+call.Path, bytes.NewReader(call.Body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := b.host.API().RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	return response.StatusCode, response.Body, nil
}

// request calls the host's API, whose shapes are those that scripts expect.
func (b *bridge) request(ctx context.Context, call apiCall) (any, error) {
	if command, running := b.commands.get(call.Run); running {
		// The request ends with the command, or when the script cancels it.
		commandCtx, cancel := context.WithCancel(command)
		defer cancel()
		stop := context.AfterFunc(ctx, cancel)
		defer stop()
		ctx = commandCtx
	}
	status, body, err := b.roundTrip(ctx, call)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxMessageBytes+1))
	if len(text) > maxMessageBytes {
		err = fmt.Errorf("the answer is larger than %d MiB", maxMessageBytes>>20)
	}
	return object{"status": status, "text": string(text)}, err
}

// subscribe opens a stream of the events of these types, or of all if nil.
func (b *bridge) subscribe(_ context.Context, types []string) (any, error) {
	ctx, cancel := context.WithCancel(b.ctx)
	status, body, err := b.roundTrip(ctx, apiCall{Method: http.MethodGet, Path: "/api/event"})
	if err != nil {
		cancel()
		return nil, err
	}
	s := &subscription{
		bridge: b,
		types:  types,
		events: sse.NewReader(body, maxMessageBytes),
		stop: func() {
			cancel()
			body.Close()
		},
	}
	// The first event only confirms the subscription. No event after it is missed.
	if _, err := s.events.Next(); err != nil {
		s.close()
		return nil, fmt.Errorf("subscribe to events: status %d: %w", status, err)
	}
	return b.open(s)
}

type subscription struct {
	bridge *bridge
	types  []string
	stop   func()

	mu     sync.Mutex
	events *sse.Reader
}

func (s *subscription) close() { s.stop() }

func (s *subscription) next() (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		event, err := s.events.Next()
		if err != nil {
			return nil, s.whyEnded()
		}
		if s.wants(gjson.ParseBytes(event.Data)) {
			return json.RawMessage(bytes.Clone(event.Data)), nil
		}
	}
}

// whyEnded returns the error for the end of the events, or nil if the plugin was unloaded.
func (s *subscription) whyEnded() error {
	select {
	case <-s.bridge.loaded.Done():
		return nil
	default:
		return errors.New("the events have ended: the plugin fell behind, or the host is stopping")
	}
}

// wants reports whether event has a subscribed type and belongs to this directory. Other
// directories run their own copies of the plugin.
func (s *subscription) wants(event gjson.Result) bool {
	if s.types != nil && !slices.Contains(s.types, event.Get("type").Str) {
		return false
	}
	directory := event.Get("location.directory").Str
	if id := event.Get("data.sessionID").Str; directory == "" && id != "" {
		if info, err := s.bridge.host.Session(s.bridge.ctx, id); err == nil {
			directory = info.Directory
		}
	}
	return directory == "" || workspace.SameDirectory(directory, s.bridge.host.Location().Directory)
}
