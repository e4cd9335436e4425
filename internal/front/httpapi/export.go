package httpapi

import (
	"encoding/json"
	"fmt"
	"iter"
	"net/http"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
)

type exportQuery struct {
	inSession
	Sanitize bool `query:"sanitize" doc:"Replaces texts, files and paths with placeholders."`
}

// exportSession encodes the session twice, so that it never holds all of it in memory. The
// first pass only finds the Content-Length, which lets a client detect an export that was cut
// off.
func (s *Server) exportSession(w http.ResponseWriter, r *http.Request, in exportQuery) error {
	info, messages, err := s.host.Transcript(r.Context(), in.Session)
	if err != nil {
		return err
	}
	file := export{info: info, messages: withoutDiscarded(messages), sanitized: in.Sanitize}
	var size int64
	err = file.encode(func(text []byte) error {
		n, err := s.sizeWithBlobs(text)
		size += n
		return err
	})
	if err != nil {
		return err
	}
	beginJSON(w, http.StatusOK, size)
	err = file.encode(func(text []byte) error {
		claim, err := s.inFlight.Await(r.Context(), inflight.Loaded, int64(len(text)))
		if err != nil {
			return err
		}
		defer claim.Release()
		return s.writeWithBlobs(w, text, claim)
	})
	if err != nil {
		s.log.Warn("an export was cut off", zap.String("session", in.Session), zap.Error(err))
	}
	return nil
}

// export is a session on its way into a file.
type export struct {
	info      session.Info
	messages  iter.Seq2[session.Message, error]
	sanitized bool
}

// encode passes the reply's JSON to emit, a message at a time.
func (e export) encode(emit func(text []byte) error) error {
	info := sessionOf(e.info)
	if e.sanitized {
		sanitizeInfo(&info)
	}
	text, err := json.Marshal(info)
	if err != nil {
		return err
	}
	if err := emit(fmt.Appendf(nil, `{"data":{"info":%s,"messages":[`, text)); err != nil {
		return err
	}
	separator := ""
	for m, err := range e.messages {
		if err != nil {
			return err
		}
		text, err := e.encodeMessage(m)
		if err != nil {
			return fmt.Errorf("export the message %s: %w", m.ID, err)
		}
		if err := emit(append([]byte(separator), text...)); err != nil {
			return err
		}
		separator = ","
	}
	return emit([]byte("]}}"))
}

func (e export) encodeMessage(m session.Message) ([]byte, error) {
	out, err := exportedMessage(m)
	if err != nil {
		return nil, err
	}
	if e.sanitized {
		redactor(out.ID).message(&out)
	}
	return json.Marshal(out)
}

// withoutDiscarded drops the steps that were discarded and run again. The export format cannot
// mark them, so the importing host would show them to its model.
func withoutDiscarded(messages iter.Seq2[session.Message, error]) iter.Seq2[session.Message, error] {
	return func(yield func(session.Message, error) bool) {
		successor := map[string]string{}
		var dropped []string // since the last message that stays
		for m, err := range messages {
			if m.Discarded {
				dropped = append(dropped, m.ID)
				continue
			}
			for _, id := range dropped {
				successor[id] = m.ID
			}
			dropped = nil
			if id, gone := successor[m.Keep]; gone {
				m.Keep = id
			}
			if !yield(m, err) {
				return
			}
		}
	}
}
