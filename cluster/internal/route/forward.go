package route

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

// The limits of streams. Together they bound a node's buffers at 128 MiB in each direction.
const (
	// ChunkBytes bounds one chunk.
	ChunkBytes = 32 << 10
	// WindowChunks is how many chunks a callee may send beyond those that have been read.
	WindowChunks = 8
	// MaxStreams bounds the streams that a node reads, and those that it writes.
	MaxStreams = 512
)

var errTooManyStreams = fmt.Errorf("%d forwarded requests are under way, which is the limit", MaxStreams)

// Others implements [port.Peers].
func (r *Router) Others() (addresses []string) {
	for _, m := range r.config.Self.Others() {
		addresses = append(addresses, m.Address)
	}
	return addresses
}

// Voters implements [port.Peers].
func (r *Router) Voters() []string { return slices.Clone(r.config.Voters) }

// Home implements [port.Peers].
func (r *Router) Home(workspace string) string { return r.config.Journal.Place(workspace).Address }

// Serve implements [port.Peers].
func (r *Router) Serve(handler port.PeerHandler) {
	r.incomingMu.Lock()
	defer r.incomingMu.Unlock()
	r.handler = handler
}

// Forward implements [port.Peers].
func (r *Router) Forward(ctx context.Context, address string, body []byte) (io.ReadCloser, error) {
	to := r.config.Members.At(address)
	if !to.Alive() {
		return nil, replog.Unavailable(fmt.Errorf("node %s is down", address))
	}
	if err := to.CheckFormat(); err != nil {
		return nil, replog.Unavailable(err)
	}
	admitted := r.reading.TryAcquire(1)
	if !admitted {
		return nil, replog.Unavailable(errTooManyStreams)
	}
	ctx, cancel := context.WithCancel(ctx)
	stream := &streamReader{chunks: make(chan []byte, WindowChunks)}
	c := r.beginCall(address, stream)
	stream.sendCredit = func(consumed uint64) {
		r.send(c.id, &wire.Envelope{Message: &wire.Envelope_Credit{Credit: &wire.Credit{Consumed: consumed}}})
	}
	stream.release = sync.OnceFunc(func() {
		cancel()
		r.reading.Release(1)
	})

	// Probes must go on while the reader is busy elsewhere, or the callee would give up.
	go func() {
		defer r.endCall(c)
		request := &wire.Request{Service: &wire.Request_Forward{Forward: &wire.Forward{Body: body}}}
		reply, err := r.exchange(ctx, c, to, request)
		if err != nil {
			r.send(c.id, &wire.Envelope{Message: &wire.Envelope_Cancel{Cancel: &wire.Cancel{}}})
		} else {
			err = failureOf(address, reply)
		}
		stream.finish(replog.Unavailable(err))
	}()
	return stream, nil
}

// serveForward runs the handler. As under net/http, its panic fails only that one request.
func (r *Router) serveForward(forward *wire.Forward, stream *streamWriter) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler of a forwarded request has panicked: %v", cause)
			r.config.Logger.Error("cannot serve another node", zap.Error(err), zap.Stack("stack"))
		}
	}()
	if stream == nil {
		return errTooManyStreams
	}
	r.incomingMu.Lock()
	handler := r.handler
	r.incomingMu.Unlock()
	if handler == nil {
		return errors.New("this node has no HTTP server")
	}
	if err := handler(stream.ctx, forward.GetBody(), stream); err != nil {
		return err
	}
	// A reply that has lost a write is not whole, even if the handler has not noticed.
	return stream.writeError()
}
