package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/inflight"
	"github.com/troupe/troupe/internal/splice"
)

// reply sends v as JSON. It fails only if nothing was sent.
func (s *Server) reply(w http.ResponseWriter, status int, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.send(w, status, text, nil)
}

// replyToRead is reply for a request that has changed nothing, and so may still be
// refused for want of room.
func (s *Server) replyToRead(w http.ResponseWriter, r *http.Request, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	claim, err := s.inFlight.Claim(r.Context(), inflight.Loaded, int64(len(text)))
	if err != nil {
		return err
	}
	defer claim.Release()
	return s.send(w, http.StatusOK, text, claim)
}

// send streams JSON with the blobs that it names. It fails only if nothing was sent.
func (s *Server) send(w http.ResponseWriter, status int, text []byte, claim *inflight.Claim) (err error) {
	var body io.Reader = bytes.NewReader(text)
	size := int64(len(text))
	if splice.Holds(text) {
		document := splice.Parse(text)
		if size, err = document.Size(s.host.OpenBlob); err != nil {
			return err
		}
		body = document.Reader(s.host.OpenBlob)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	w.WriteHeader(status)

	out := &replyWriter{paced: pacedWriter{w, s.patience.write}}
	out.transfer = claim.Watch(func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
	defer out.transfer.Stop()
	// After a failure the client finds the reply shorter than its header says.
	if _, err := io.Copy(out, body); err != nil && !out.gone && !errors.Is(err, session.ErrNotFound) {
		s.log.Error("cannot read an attachment", zap.Error(err))
	}
	return nil
}

// replyWriter writes in pieces, and counts each as progress.
type replyWriter struct {
	paced    pacedWriter
	transfer *inflight.Transfer
	gone     bool
}

func (w *replyWriter) Write(text []byte) (written int, err error) {
	for piece := range slices.Chunk(text, writePiece) {
		n, err := w.paced.Write(piece)
		written += n
		if err != nil {
			w.gone = true
			return written, err
		}
		w.transfer.Moved(n)
	}
	return written, nil
}

// openForStream is the host's OpenBlob, but ends early without an error when the
// session is deleted. A subscriber then gets a whole frame, and next the deletion.
func (s *Server) openForStream(b session.Blob) io.Reader { return untilDeleted{s.host.OpenBlob(b)} }

type untilDeleted struct{ io.Reader }

func (r untilDeleted) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if errors.Is(err, session.ErrNotFound) {
		return n, io.EOF
	}
	return n, err
}
