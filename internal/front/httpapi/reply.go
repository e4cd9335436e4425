package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/base/splice"
)

// reply sends v as JSON. It fails only if nothing was sent.
func (s *Server) reply(w http.ResponseWriter, status int, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.send(w, status, text, nil)
}

// replyToRead is reply for a request that changes nothing. Such a request can still be
// refused after read has run, if the reply does not fit in the budget for bytes in flight.
func replyToRead[T any](s *Server, w http.ResponseWriter, r *http.Request, read func(context.Context) (T, error)) error {
	ctx, draft := s.inFlight.Draft(r.Context())
	defer draft.Done()
	v, err := read(ctx)
	if err != nil {
		return err
	}
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	claim, err := s.inFlight.Claim(ctx, inflight.Loaded, int64(len(text)))
	if err != nil {
		return err
	}
	defer claim.Release()
	draft.Done()
	return s.send(w, http.StatusOK, text, claim)
}

// send streams JSON with the blobs that it names. It fails only if nothing was sent.
func (s *Server) send(w http.ResponseWriter, status int, text []byte, claim *inflight.Claim) error {
	size, err := s.sizeWithBlobs(text)
	if err != nil {
		return err
	}
	beginJSON(w, status, size)
	_ = s.writeWithBlobs(w, text, claim) // The client finds the reply shorter than its header says.
	return nil
}

func beginJSON(w http.ResponseWriter, status int, size int64) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	w.WriteHeader(status)
}

func (s *Server) sizeWithBlobs(text []byte) (int64, error) {
	return splice.Parse(text).Size(s.host.OpenBlob)
}

// writeWithBlobs writes a part of a reply, and logs a blob that it cannot read.
func (s *Server) writeWithBlobs(w http.ResponseWriter, text []byte, claim *inflight.Claim) error {
	var body io.Reader = bytes.NewReader(text)
	if splice.Holds(text) {
		body = splice.Parse(text).Reader(s.host.OpenBlob)
	}
	out := &replyWriter{out: deadlineWriter{w, s.timeouts.write}}
	out.transfer = claim.Watch(func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })
	defer out.transfer.Stop()
	_, err := io.Copy(out, body)
	if err != nil && !out.gone && !errors.Is(err, session.ErrNotFound) {
		s.log.Error("cannot read an attachment", zap.Error(err))
	}
	return err
}

// replyWriter writes in pieces, and counts each as progress.
type replyWriter struct {
	out      deadlineWriter
	transfer *inflight.Transfer
	gone     bool
}

func (w *replyWriter) Write(text []byte) (written int, err error) {
	for piece := range slices.Chunk(text, writePiece) {
		n, err := w.out.Write(piece)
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
