package httpapi

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/front/console"
	"github.com/troupe/troupe/internal/front/protocol"
)

func consoleRoutes() []route {
	return []route{
		jsonRoute(ownOnly, "GET /api/troupe/attention", "troupe.attention",
			"List the sessions that need a person", (*Server).attention),
		streamRoute[protocol.LogEntry](sessionOwner, "GET /api/troupe/session/{sessionID}/event", "troupe.session.event",
			"Follow one session from now on, deltas included", (*Server).sessionEvents),
	}
}

func (s *Server) mountConsole() {
	for pattern, files := range console.Routes() {
		s.mux.Handle(pattern, s.guarded(files))
	}
}

func (s *Server) attention(ctx context.Context, _ none) (protocol.Data[session.Attention], error) {
	elsewhere := make(chan []session.FailedPlugin, 1)
	go func() { elsewhere <- s.peersFailedPlugins(ctx) }()
	a, err := s.host.Attention(ctx)
	a.Plugins = append(a.Plugins, <-elsewhere...)
	return data(a), err
}

// sessionEvents streams one session's events, so that its watcher need not read those of all the others.
func (s *Server) sessionEvents(out *stream, in inSession) error {
	sub := s.host.Subscribe(in.Session)
	defer sub.Close()
	if _, err := s.host.Info(out.ctx, in.Session); err != nil {
		return err
	}
	out.start()
	out.write([]byte(heartbeat))
	for {
		out.flush()
		e, err := sub.Next(out.ctx)
		if errors.Is(err, session.ErrLimit) {
			return nil // The reader is too far behind, and must start afresh.
		}
		if err != nil {
			return err
		}
		out.write(appendFrame(nil, logEntryOf(e)))
		if _, last := e.Data.(session.Deleted); last {
			return nil
		}
	}
}

func logEntryOf(e session.Event) protocol.LogEntry {
	text, _ := json.Marshal(splice.Event(e.Data)) // The journal holds the same types as JSON.
	return protocol.LogEntry{Seq: e.Seq, Time: e.Time, Type: e.Data.EventType(), Data: text}
}
