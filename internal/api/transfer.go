package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/transfer"
)

// maxExportAttempts bounds how often an export starts again because a revert has
// removed messages under it.
const maxExportAttempts = 3

var errReverted = fmt.Errorf("%w: the session is being reverted; try again", session.ErrUnavailable)

func transferRoutes() []route {
	imports := replies[struct{ Body protocol.Import }, protocol.Data[protocol.Session]](
		"POST /api/experimental/session/import", "experimental.session.import", "Make a session from an exported one", nil)
	// The body is a file: it may be UTF-16, and has more entries than others may.
	imports.serve, imports.upload = (*Server).importSession, true
	return []route{
		imports,
		replies("GET /api/experimental/session/{sessionID}/export", "experimental.session.export", "Export a session", (*Server).exportSession),
	}
}

func (s *Server) importSession(w http.ResponseWriter, r *http.Request) error {
	return s.withUpload(w, r, func(body *io.SectionReader) error {
		return s.importFile(w, r, exportFile{body, transfer.MaxMessageBytes(s.host.Limits().RequestBytes)})
	})
}

func (s *Server) importFile(w http.ResponseWriter, r *http.Request, file exportFile) error {
	info, err := file.check()
	if err != nil {
		return invalid(protocol.KindPayload, "Cannot import the session: "+err.Error())
	}
	imported, err := s.host.ImportFrom(r.Context(), info, file.messages)
	switch {
	case errors.Is(err, session.ErrNotFound) && info.Parent != "":
		e := noSession(info.Parent)
		e.Message += ". It is the parent of this one, so import it first"
		return e
	case errors.Is(err, session.ErrNoDirectory):
		return fmt.Errorf("%w. Name another directory to import the session into", err)
	case err != nil:
		return err
	}
	return s.reply(w, http.StatusOK, data(sessionOf(imported)))
}

type exportQuery struct {
	inSession
	Sanitize bool `query:"sanitize" doc:"Replaces texts, files and paths with placeholders."`
}

func (s *Server) exportSession(ctx context.Context, in exportQuery) (reply protocol.Data[protocol.Transfer], err error) {
	info, messages, err := s.transcript(ctx, in.Session)
	for attempt := 1; errors.Is(err, errReverted) && attempt < maxExportAttempts; attempt++ {
		info, messages, err = s.transcript(ctx, in.Session)
	}
	if err != nil {
		return reply, err
	}
	file := protocol.Transfer{Info: sessionOf(info), Messages: make([]protocol.TransferMessage, len(messages))}
	for i, m := range messages {
		if file.Messages[i], err = exported(m); err != nil {
			return reply, fmt.Errorf("export the message %s: %w", m.ID, err)
		}
	}
	if in.Sanitize {
		sanitize(&file)
	}
	return data(file), nil
}

// transcript returns a session and its finished messages as they were at one moment.
func (s *Server) transcript(ctx context.Context, id string) (session.Info, []session.Message, error) {
	then, err := s.host.Status(ctx, id)
	if err != nil {
		return session.Info{}, nil, err
	}
	messages, err := s.finishedBy(ctx, id, then.Seq)
	return then.Info, withoutDiscarded(messages), err
}

// finishedBy returns the messages that were finished at the event seq. Those never
// change, so it can read pages at leisure, and then ask the journal what is newer.
func (s *Server) finishedBy(ctx context.Context, id string, seq uint64) (messages []session.Message, err error) {
	for q := (actors.MessageQuery{Limit: maxHostPage, OldestFirst: true}); ; q.After = messages[len(messages)-1].ID {
		page, err := s.host.Messages(ctx, id, q)
		if errors.Is(err, session.ErrNoEntry) {
			return nil, errReverted
		}
		if err != nil {
			return nil, err
		}
		if messages = append(messages, page...); len(page) < q.Limit || page[len(page)-1].Seq > seq {
			break
		}
	}
	late := map[string]bool{}
	for e, err := range s.host.Log(ctx, id, actors.LogQuery{From: seq + 1}) {
		if err != nil {
			return nil, err
		}
		switch d := e.Data.(type) {
		case session.StepEnded:
			late[d.Message] = true
		case session.CompactionEnded:
			late[d.Message] = true
		case session.RevertCommitted:
			return nil, errReverted
		}
	}
	return slices.DeleteFunc(messages, func(m session.Message) bool { return m.Seq > seq || m.Open() || late[m.ID] }), nil
}

// withoutDiscarded drops the steps that were repeated. The format cannot mark
// them, so the next host would show them to its model.
func withoutDiscarded(messages []session.Message) []session.Message {
	successor, next := map[string]string{}, ""
	for _, m := range slices.Backward(messages) {
		if m.Discarded {
			successor[m.ID] = next
		} else {
			next = m.ID
		}
	}
	for i, m := range messages {
		if id, gone := successor[m.Keep]; gone {
			messages[i].Keep = id
		}
	}
	return slices.DeleteFunc(messages, func(m session.Message) bool { return m.Discarded })
}
