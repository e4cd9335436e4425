package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/base/splice"
	"github.com/troupe/troupe/internal/front/protocol"
)

const (
	// writePiece is how much is written under one deadline, so that a slow reader
	// of a large reply is not taken for a stalled one.
	writePiece = 256 << 10
	heartbeat  = ": heartbeat\n\n"
)

var errBehind = errors.New("the subscriber's backlog passed limits.subscriber_bytes, or this node could not read an event")

// stream is a reply of server-sent events. Its context ends when a write fails,
// the client leaves or the server closes; later writes do nothing, and one that
// is blocked is cut short.
type stream struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	w        http.ResponseWriter
	control  *http.ResponseController
	timeouts timeouts
	blobs    splice.Opener
	started  bool
	// unhook stops the callbacks that would end the stream.
	unhook []func() bool

	// writing is held for all use of w, which the heartbeat's timer shares.
	writing sync.Mutex
	beat    *time.Timer

	// timing is held to move the deadline, which must work during a blocked write.
	timing sync.Mutex
	// final says that the deadline stays as it is.
	final bool
	// stall cuts a write short. A deadline would also count a pause of the host.
	stall *lag.Timer
}

func (s *Server) newStream(w http.ResponseWriter, r *http.Request) *stream {
	out := &stream{w: w, control: http.NewResponseController(w), timeouts: s.timeouts, blobs: s.openForStream}
	out.ctx, out.cancel = context.WithCancelCause(r.Context())
	out.unhook = []func() bool{
		context.AfterFunc(s.life, func() { out.cancel(errClosing) }),
		context.AfterFunc(out.ctx, func() { out.setLastDeadline(out.timeouts.lastWrite) }),
	}
	return out
}

// start commits to a reply of 200.
func (s *stream) start() {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.started = true
	s.w.Header().Set("Content-Type", "text/event-stream")
	s.w.Header().Set("Cache-Control", "no-cache, no-transform")
	s.w.Header().Set("X-Accel-Buffering", "no")
	s.beat = time.AfterFunc(s.timeouts.heartbeat, s.sendHeartbeat)
}

func (s *stream) sendHeartbeat() {
	s.write([]byte(heartbeat))
	s.flush()
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.ctx.Err() == nil {
		s.beat.Reset(s.timeouts.heartbeat)
	}
}

// write sends whole frames, which may wait in a buffer until the next flush.
func (s *stream) write(frames []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	var err error
	if splice.Holds(frames) {
		_, err = io.Copy(frameWriter{s}, splice.Parse(frames).Reader(s.blobs))
	} else {
		_, err = frameWriter{s}.Write(frames)
	}
	if err != nil {
		s.cancel(err)
	}
}

// frameWriter writes to a stream in pieces. Its user holds the stream's lock for writing.
type frameWriter struct{ stream *stream }

func (w frameWriter) Write(text []byte) (written int, err error) {
	for piece := range slices.Chunk(text, writePiece) {
		w.stream.extendDeadline(w.stream.timeouts.write)
		n, err := w.stream.w.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (s *stream) flush() {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if err := s.control.Flush(); err != nil {
		s.cancel(err)
	}
}

// sayDraining writes a last comment, even if the stream's context has ended. It tells
// the client to wait for a restart, and clients that do not know it skip it.
func (s *stream) sayDraining() {
	s.writing.Lock()
	defer s.writing.Unlock()
	_, _ = io.WriteString(s.w, ": "+protocol.DrainingComment+"\n\n") // The client may have gone.
}

// extendDeadline gives writes d from now, unless the last deadline is set.
func (s *stream) extendDeadline(d time.Duration) {
	s.timing.Lock()
	defer s.timing.Unlock()
	switch {
	case s.final:
	case s.stall == nil:
		s.stall = lag.AfterFunc(d, func() { s.setLastDeadline(0) })
	default:
		s.stall.Reset(d)
	}
}

// setLastDeadline gives writes d from now, and no more. Only the first call counts.
func (s *stream) setLastDeadline(d time.Duration) {
	s.timing.Lock()
	defer s.timing.Unlock()
	if s.final {
		return
	}
	s.final = true
	if s.stall != nil {
		s.stall.Stop()
	}
	_ = s.control.SetWriteDeadline(time.Now().Add(d))
}

// close makes sure that no callback touches the reply after its handler returns.
func (s *stream) close() {
	if s.ctx.Err() != nil {
		s.setLastDeadline(s.timeouts.lastWrite)
	}
	s.setLastDeadline(s.timeouts.write)
	for _, stop := range s.unhook {
		stop()
	}
	s.cancel(nil)
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.beat != nil {
		s.beat.Stop()
	}
}

// closing reports whether the host has begun to shut down.
func (s *Server) closing() bool {
	select {
	case <-s.host.Closing():
		return true
	default:
		return false
	}
}

// ended finishes a stream, and logs why it is over unless the cause is an ordinary one.
func (s *Server) ended(out *stream, r *http.Request, err error) {
	if s.closing() {
		out.sayDraining()
	}
	switch cause := context.Cause(out.ctx); {
	case errors.Is(cause, errBehind):
		s.log.Warn("disconnected a subscriber", zap.String("client", r.RemoteAddr), zap.Error(cause))
	case cause != nil, err == nil, errors.Is(err, session.ErrNotFound), errors.Is(err, session.ErrUnavailable):
	default:
		s.log.Error("stream failed", zap.String("route", r.Pattern), zap.Error(err))
		panic(http.ErrAbortHandler) // The client must not take this for the log's end.
	}
}
