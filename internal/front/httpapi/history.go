package httpapi

import (
	"cmp"
	"context"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func historyRoutes() []route {
	const one = "/api/session/{sessionID}"
	return []route{
		jsonRoute(sessionOwner, "POST "+one+"/fork", "session.fork", "Copy a session's messages into a new one", (*Server).fork),
		jsonRoute(sessionOwner, "POST "+one+"/revert/stage", "session.revert.stage",
			"Undo a message and all that follow it", (*Server).stageRevert),
		noContentRoute(sessionOwner, "DELETE "+one+"/revert", "session.revert.clear", "Take a staged revert back", (*Server).clearRevert),
		noContentRoute(sessionOwner, "POST "+one+"/revert/commit", "session.revert.commit",
			"Make a staged revert final", (*Server).commitRevert),
		jsonRoute(sessionOwner, "GET "+one+"/diff", "session.diff", "Show what some turns have changed in the workspace", (*Server).diff),
	}
}

func (s *Server) fork(
	ctx context.Context, in sessionBody[*protocol.ForkSession],
) (protocol.Data[protocol.Session], error) {
	body := cmp.Or(in.Body, &protocol.ForkSession{})
	fork := s.host.Fork
	if body.Files {
		fork = s.host.ForkWithFiles
	}
	info, err := fork(ctx, in.Session, body.Before)
	return data(sessionOf(info)), in.nameMessage(body.Before, err)
}

func (s *Server) stageRevert(
	ctx context.Context, in sessionBody[protocol.StageRevert],
) (protocol.Data[protocol.Revert], error) {
	revert, err := s.host.StageRevert(ctx, in.Session, in.Body.MessageID, !isFalse(in.Body.Files))
	return data(*revertOf(&revert)), in.nameMessage(in.Body.MessageID, err)
}

func (s *Server) clearRevert(ctx context.Context, in inSession) error {
	return s.host.ClearRevert(ctx, in.Session)
}

func (s *Server) commitRevert(ctx context.Context, in inSession) error {
	return s.host.CommitRevert(ctx, in.Session)
}

type diffQuery struct {
	inSession
	From    string  `query:"from" prefix:"msg_" doc:"A message of the first turn. The default is the latest turn."`
	To      string  `query:"to" prefix:"msg_" doc:"A message of the last turn. The default is the first turn."`
	Context *uint64 `query:"context" max:"2147483647" doc:"The lines around each change. The default is 3."`
}

func (s *Server) diff(ctx context.Context, in diffQuery) (protocol.Data[[]session.FileDiff], error) {
	q := session.DiffQuery{From: in.From, To: in.To}
	if in.Context != nil {
		q.Context = new(int(*in.Context))
	}
	diffs, err := s.host.Diff(ctx, in.Session, q)
	missing := in.To
	if errors.Is(err, session.ErrNoEntry) && in.From != "" {
		if _, err := s.host.Message(ctx, in.Session, in.From); err != nil {
			missing = in.From
		}
	}
	return data(orEmpty(diffs)), in.nameMessage(missing, err)
}

// nameMessage turns [session.ErrNoEntry] into a "not found" error that names the message.
func (in inSession) nameMessage(message string, err error) error {
	if errors.Is(err, session.ErrNoEntry) {
		return noMessage(in.Session, message)
	}
	return err
}
