package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
)

func eventRoutes() []route {
	return []route{
		streamRoute[protocol.Event](ownOnly, "GET /api/event", "event.subscribe", "Follow all sessions from now on", (*Server).events),
		streamRoute[protocol.Event](sessionOwner, "GET /api/experimental/session/{sessionID}/log", "session.log",
			"Read a session's durable events", (*Server).eventLog),
	}
}

type eventQuery struct {
	Types []string `query:"types" doc:"The types of event to send. The default is all."`
}

// audienceOf returns whose events a caller gets. A plugin serves one user, even if that is an
// admin: the others' sessions have their own copies of it.
func audienceOf(c identity.Caller) audience {
	if c.Member() || c.Kind == identity.Plugin {
		return audience{user: c.Owner()}
	}
	return everybody
}

func (s *Server) events(out *stream, in eventQuery) error {
	// Subscribe first, so that a client misses nothing that happens after the greeting.
	sub := s.feed.subscribe(audienceOf(identity.From(out.ctx)), in.Types, func() { out.cancel(errBehind) })
	defer sub.leave()
	out.start()
	greeting := appendFrame(nil, protocol.Event{
		ID:   ids.New("evt_"),
		Type: protocol.EventConnected,
		Data: json.RawMessage("{}"),
	})
	out.write(append(greeting, heartbeat...))
	for out.ctx.Err() == nil {
		grown := sub.drain(out.write)
		if grown != nil {
			out.flush()
			select {
			case <-grown:
			case <-out.ctx.Done():
			}
		}
	}
	return nil
}

type logQuery struct {
	inSession
	After       *uint64 `query:"after" doc:"The last seq that the client has. The default is to send all."`
	LastEventID *uint64 `header:"Last-Event-ID" doc:"The same, and it wins."`
	Follow      bool    `query:"follow" doc:"Go on with new events."`
}

// logFormat says how a journal is sent: as OpenCode's events, or as Troupe's own.
type logFormat struct {
	// stride is how many sequence numbers the format uses for each journal event.
	stride uint64
	// frames appends e's frames, but none with a seq below from.
	frames func(b []byte, e session.Event, from uint64) []byte
	// syncedFrame returns the frame that tells the client that it has caught up, at seq.
	syncedFrame func(seq uint64) []byte
}

func (s *Server) eventLog(out *stream, in logQuery) error {
	return s.sendLog(out, in, logFormat{
		stride: stride,
		frames: func(b []byte, e session.Event, from uint64) []byte {
			for _, n := range translate(e) {
				if n.version != live && n.seq >= from {
					b = appendEvent(appendID(b, n.seq), e, n)
				}
			}
			return b
		},
		syncedFrame: func(seq uint64) []byte {
			return appendFrame(nil, protocol.Event{Type: protocol.EventLogSynced, AggregateID: in.Session, Seq: &seq})
		},
	})
}

func (s *Server) sendLog(out *stream, in logQuery, format logFormat) error {
	status, err := s.host.Status(out.ctx, in.Session)
	if err != nil {
		return err
	}
	q := session.LogQuery{Follow: in.Follow}
	var from uint64
	if after := cmp.Or(in.LastEventID, in.After); after != nil {
		if end := status.Seq * format.stride; *after > end {
			return invalidCursor(fmt.Sprintf("The cursor %d is beyond the log's end at %d", *after, end))
		}
		q.From = *after/format.stride + 1
		from = *after + 1
	}
	synced := false
	q.CaughtUp = func(last uint64) {
		if !synced {
			out.write(format.syncedFrame(last * format.stride))
			synced = true
		}
		out.flush()
	}
	out.start()
	for e, err := range s.host.Log(out.ctx, in.Session, q) {
		if err != nil || out.ctx.Err() != nil {
			return err
		}
		out.write(format.frames(nil, e, from))
	}
	return nil
}
