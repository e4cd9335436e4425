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

	// writeMu is held for all use of w, which the heartbeat's timer shares.
	writeMu        sync.Mutex
	heartbeatTimer *time.Timer

	// deadlineMu is held to move the deadline, which must work during a blocked write.
	deadlineMu sync.Mutex
	// deadlineFinal says that the last deadline has been set.
	deadlineFinal bool
	// stall ends a write that takes too long. Unlike a deadline on the connection, it does
	// not count time during which the host itself was paused.
	stall *lag.Timer
}

func (s *Server) newStream(w http.ResponseWriter, r *http.Request) *stream {
	out := &stream{w: w, control: http.NewResponseController(w), timeouts: s.timeouts, blobs: s.openForStream}
	out.ctx, out.cancel = context.WithCancelCause(r.Context())
	out.unhook = []func() bool{
		context.AfterFunc(s.lifetime, func() { out.cancel(errClosing) }),
		context.AfterFunc(out.ctx, func() { out.setLastDeadline(out.timeouts.lastWrite) }),
	}
	return out
}

// start commits to a reply of 200.
func (s *stream) start() {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	s.started = true
	s.w.Header().Set("Content-Type", "text/event-stream")
	s.w.Header().Set("Cache-Control", "no-cache, no-transform")
	s.w.Header().Set("X-Accel-Buffering", "no")
	s.heartbeatTimer = time.AfterFunc(s.timeouts.heartbeat, s.sendHeartbeat)
}

func (s *stream) sendHeartbeat() {
	s.write([]byte(heartbeat))
	s.flush()
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.ctx.Err() == nil {
		s.heartbeatTimer.Reset(s.timeouts.heartbeat)
	}
}

// write sends whole frames, which may wait in a buffer until the next flush.
func (s *stream) write(frames []byte) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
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
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	if err := s.control.Flush(); err != nil {
		s.cancel(err)
	}
}

// writeDraining writes a last comment, even if the stream's context has ended. It tells
// the client to wait for a restart, and clients that do not know it skip it.
func (s *stream) writeDraining() {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	_, _ = io.WriteString(s.w, ": "+protocol.DrainingComment+"\n\n") // The client may have gone.
}

// extendDeadline gives writes d from now, unless the last deadline is set.
func (s *stream) extendDeadline(d time.Duration) {
	s.deadlineMu.Lock()
	defer s.deadlineMu.Unlock()
	switch {
	case s.deadlineFinal:
	case s.stall == nil:
		s.stall = lag.AfterFunc(d, func() { s.setLastDeadline(0) })
	default:
		s.stall.Reset(d)
	}
}

// setLastDeadline gives writes d from now, and no more. Only the first call counts.
func (s *stream) setLastDeadline(d time.Duration) {
	s.deadlineMu.Lock()
	defer s.deadlineMu.Unlock()
	if s.deadlineFinal {
		return
	}
	s.deadlineFinal = true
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
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if s.heartbeatTimer != nil {
		s.heartbeatTimer.Stop()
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

// finishStream ends a stream, and logs why it is over unless the cause is an ordinary one.
func (s *Server) finishStream(out *stream, r *http.Request, err error) {
	if s.closing() {
		out.writeDraining()
	}
	cause := context.Cause(out.ctx)
	if errors.Is(cause, errBehind) {
		s.log.Warn("disconnected a subscriber", zap.String("client", r.RemoteAddr), zap.Error(cause))
	}
	if cause != nil || err == nil {
		return // The stream was cancelled, or it is complete.
	}
	if errors.Is(err, session.ErrNotFound) || errors.Is(err, session.ErrUnavailable) {
		return
	}
	s.log.Error("stream failed", zap.String("route", r.Pattern), zap.Error(err))
	panic(http.ErrAbortHandler) // The client must not take this for the log's end.
}
