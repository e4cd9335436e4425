package httpapi

import (
	"context"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/ops/backup"
)

func troupeRoutes() []route {
	const one = "/api/troupe/session/{sessionID}"
	return []route{
		jsonRoute(ownOnly, "GET /api/troupe/session", "troupe.session.list",
			"List sessions, each with its usage together with its subagents'", (*Server).listTotals),
		jsonRoute(sessionOwner, "GET "+one, "troupe.session.status",
			"Get a session's state, its reason and the next step", (*Server).status),
		jsonRoute(sessionOwner, "GET "+one+"/changes", "troupe.session.changes",
			"Get what a session and its subagents have changed, over all turns", (*Server).changes),
		jsonRoute(sessionOwner, "POST "+one+"/resume", "troupe.session.resume", "Lift a hold, and wake parked input", (*Server).resume),
		jsonRoute(sessionOwner, "GET "+one+"/inbox", "troupe.inbox.list", "List undelivered inputs with their wakes", (*Server).listItems),
		jsonRoute(sessionOwner, "GET "+one+"/inbox/{inboxID}", "troupe.inbox.get",
			"Get an input, whatever has become of it", (*Server).getItem),
		streamRoute[protocol.LogEntry](sessionOwner, "GET "+one+"/log", "troupe.session.log", "Read a session's journal", (*Server).journal),
		backupRoute(),
		streamRoute[backup.Step](admins, "GET /api/troupe/verify", "troupe.verify",
			"Check every journal against its state cache and indexes", (*Server).verify),
	}
}

func (s *Server) listTotals(ctx context.Context, in sessionQuery) (protocol.Page[protocol.TotalledSession], error) {
	infos, err := s.sessionPage(ctx, in)
	page := protocol.Page[protocol.TotalledSession]{Data: []protocol.TotalledSession{}, Cursor: infos.Cursor}
	if err != nil {
		return page, err
	}
	for _, info := range infos.Data {
		total, err := s.host.Total(ctx, info)
		if err != nil {
			return page, err
		}
		page.Data = append(page.Data, protocol.TotalledSession{Session: sessionOf(info), User: info.User, Total: total})
	}
	return page, nil
}

type changesQuery struct {
	inSession
	Patches bool `query:"patches" doc:"Give each file a patch that git apply takes."`
}

func (s *Server) changes(ctx context.Context, in changesQuery) (protocol.Data[session.Changes], error) {
	changes, err := s.host.Changes(ctx, in.Session, in.Patches)
	return data(changes), err
}

func (s *Server) status(ctx context.Context, in inSession) (protocol.Data[session.Status], error) {
	status, err := s.host.Status(ctx, in.Session)
	return data(status), err
}

func (s *Server) resume(ctx context.Context, in sessionBody[*protocol.Resume]) (protocol.Resumed, error) {
	resumed, err := s.host.Resume(ctx, in.Session, in.Body != nil && in.Body.Release)
	return protocol.Resumed{Resumed: resumed}, err
}

func (s *Server) listItems(ctx context.Context, in inSession) (protocol.Data[[]session.Item], error) {
	items, err := s.host.Inbox(ctx, in.Session)
	return data(orEmpty(each(items, splicedItem))), err
}

func (s *Server) getItem(ctx context.Context, in inItem) (protocol.Data[session.Item], error) {
	item, err := s.host.Item(ctx, in.Session, in.Item)
	return data(splicedItem(item)), err
}

func splicedItem(item session.Item) session.Item {
	item.Input = splice.Input(item.Input)
	return item
}

func (s *Server) journal(out *stream, in logQuery) error {
	return s.sendLog(out, in, logFormat{
		stride: 1,
		frames: func(b []byte, e session.Event, _ uint64) []byte {
			return appendFrame(appendID(b, e.Seq), logEntryOf(e))
		},
		syncedFrame: func(seq uint64) []byte {
			return appendFrame(nil, protocol.LogEntry{Seq: seq, Type: protocol.EventLogSynced})
		},
	})
}
