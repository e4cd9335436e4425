package route

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/base/await"
)

// creditEvery is how many chunks are read between two credits. It is less than a window,
// so that the callee need not pause for a reader that keeps up.
const creditEvery = WindowChunks / 2

var errStreamClosed = errors.New("the node that has asked no longer reads the reply")

// streamReader is the caller's end of a streamed reply. One goroutine reads it.
type streamReader struct {
	sendCredit func(consumed uint64)
	// release ends the call, and gives its place to another stream.
	release func()

	// chunks has room for a window, and is closed after err is set.
	chunks   chan []byte
	consumed atomic.Uint64
	// unread is the rest of the latest chunk that was consumed.
	unread []byte

	mu       sync.Mutex
	received uint64
	err      error
}

// add takes a chunk if it is the next one. Those after a lost one will be sent again.
func (s *streamReader) add(chunk *wire.Chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil || chunk.GetSeq() != s.received {
		return
	}
	select {
	case s.chunks <- chunk.GetData():
		s.received++
	default: // It is beyond the window.
	}
}

func (s *streamReader) receivedCount() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received
}

// finish ends the stream after the chunks that have come. err is nil if it is whole.
func (s *streamReader) finish(err error) {
	if err == nil {
		err = io.EOF
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = err
	close(s.chunks)
}

func (s *streamReader) Read(p []byte) (int, error) {
	if len(s.unread) == 0 {
		chunk, open := <-s.chunks
		if !open {
			return 0, s.err
		}
		s.unread = chunk
		consumed := s.consumed.Add(1)
		if consumed%creditEvery == 0 {
			s.sendCredit(consumed)
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *streamReader) Close() error {
	s.release()
	return nil
}

// streamWriter is the callee's end of a streamed reply. One goroutine writes to it.
type streamWriter struct {
	router *Router
	id     callID
	// ctx is the handler's, and ends when the stream is closed.
	ctx    context.Context
	cancel context.CancelFunc
	// changed wakes a write that waits for credit.
	changed await.Flag

	mu   sync.Mutex
	sent uint64
	// window holds the chunks that are sent and not yet read, in case they are lost.
	window   []*wire.Chunk
	deadline time.Time
	closed   bool
	// err is that of the first write that has failed.
	err error
}

// newStreamWriter returns nil if [MaxStreams] are open. The writer must be closed.
func (r *Router) newStreamWriter(id callID) *streamWriter {
	admitted := r.writing.TryAcquire(1)
	if !admitted {
		return nil
	}
	s := &streamWriter{router: r, id: id, changed: await.NewFlag()}
	s.ctx, s.cancel = context.WithCancel(r.life)
	return s
}

func (s *streamWriter) Write(p []byte) (written int, err error) {
	for data := range slices.Chunk(p, ChunkBytes) {
		chunk, err := s.enqueue(data)
		if err != nil {
			return written, err
		}
		s.send(chunk)
		written += len(data)
	}
	return written, nil
}

// enqueue waits for room in the window, and puts a copy of data there.
func (s *streamWriter) enqueue(data []byte) (*wire.Chunk, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil {
		switch {
		case s.closed || s.ctx.Err() != nil:
			s.err = errStreamClosed
		case !s.deadline.IsZero() && !time.Now().Before(s.deadline):
			s.err = os.ErrDeadlineExceeded
		case len(s.window) < WindowChunks:
			chunk := &wire.Chunk{Seq: s.sent, Data: bytes.Clone(data)}
			s.window = append(s.window, chunk)
			s.sent++
			return chunk, nil
		default:
			s.awaitChange()
		}
	}
	return nil, s.err
}

// awaitChange needs the lock, and lets go of it while it waits.
func (s *streamWriter) awaitChange() {
	var timeout <-chan time.Time
	if !s.deadline.IsZero() {
		timeout = time.After(time.Until(s.deadline))
	}
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-s.changed:
	case <-timeout:
	case <-s.ctx.Done():
	}
}

func (s *streamWriter) SetWriteDeadline(deadline time.Time) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadline = deadline
	s.changed.Raise()
	return nil
}

func (s *streamWriter) send(chunk *wire.Chunk) {
	s.router.send(s.id, &wire.Envelope{Message: &wire.Envelope_Chunk{Chunk: chunk}})
}

// credit drops the chunks that the caller has read, which makes room for more.
func (s *streamWriter) credit(consumed uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.window = slices.DeleteFunc(s.window, func(c *wire.Chunk) bool { return c.GetSeq() < consumed })
	s.changed.Raise()
}

func (s *streamWriter) resend(from uint64) {
	s.mu.Lock()
	window := slices.Clone(s.window)
	s.mu.Unlock()
	for _, chunk := range window {
		if chunk.GetSeq() >= from {
			s.send(chunk)
		}
	}
}

func (s *streamWriter) sentCount() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sent
}

// writeError returns why the caller cannot have all that was written, or nil.
func (s *streamWriter) writeError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && s.closed {
		return errStreamClosed
	}
	return s.err
}

// close ends the handler's context, and gives the stream's place to another.
func (s *streamWriter) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	s.window = nil
	s.cancel()
	s.router.writing.Release(1)
}
