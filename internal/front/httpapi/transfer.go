package httpapi

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/transfer"
)

func transferRoutes() []route {
	imports := jsonRoute[struct{ Body protocol.Import }, protocol.Data[protocol.Session]](
		inputOwner, "POST /api/experimental/session/import", "experimental.session.import", "Make a session from an exported one", nil)
	// The body is a file: it may be UTF-16, and has more entries than others may.
	imports.serve = (*Server).importSession
	imports.upload = true
	exports := rawRoute(sessionOwner, "GET /api/experimental/session/{sessionID}/export", "experimental.session.export",
		"Export a session", (*Server).exportSession)
	exports.out = reflect.TypeFor[protocol.Data[protocol.Transfer]]()
	return []route{imports, exports}
}

func (s *Server) importSession(w http.ResponseWriter, r *http.Request) error {
	return s.withUpload(w, r, func(body *io.SectionReader) error {
		return s.importFile(w, r, exportFile{body, transfer.MaxMessageBytes(s.host.RequestBytes)})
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
