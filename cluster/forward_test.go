package cluster

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/route"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/port"
)

const windowBytes = route.WindowChunks * route.ChunkBytes

func (w *world) forward(from, to *peer) io.ReadCloser {
	w.Helper()
	reply, err := from.router.Forward(w.Context(), to.config.Addr, []byte("request"))
	w.must(err)
	w.Cleanup(func() { reply.Close() })
	return reply
}

// serveEndlessly has p write until that fails, and returns a count of the bytes and the failure.
func (p *peer) serveEndlessly(prepare func(port.ReplyWriter)) (*atomic.Int64, <-chan error) {
	var written atomic.Int64
	ended := make(chan error, 1)
	p.router.Serve(func(_ context.Context, _ []byte, reply port.ReplyWriter) error {
		prepare(reply)
		for {
			n, err := reply.Write(make([]byte, route.ChunkBytes))
			written.Add(int64(n))
			if err != nil {
				ended <- err
				return err
			}
		}
	})
	return &written, ended
}

func TestAStreamArrivesWholeAndIsServedOnceWhateverIsLost(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		random := rand.New(rand.NewPCG(1, 2))
		content := make([]byte, 5*windowBytes+1)
		for i := range content {
			content[i] = byte(random.Uint32())
		}
		var served atomic.Int64
		b.router.Serve(func(_ context.Context, request []byte, reply port.ReplyWriter) error {
			served.Add(1)
			_, err := reply.Write(append(request, content...))
			return err
		})
		w.store.change(func() {
			a.link.lose = func(*wire.Envelope) bool { return random.IntN(5) == 0 }
			b.link.lose = a.link.lose
		})
		const rounds = 20
		for range rounds {
			got, err := io.ReadAll(w.forward(a, b))
			w.must(err)
			w.equal("the reply is whole", bytes.Equal(got, append([]byte("request"), content...)), true)
		}
		w.equal("the requests served", served.Load(), rounds)
	})
}

func TestAStreamWaitsForItsReaderAndStopsWhenThatLeaves(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		written, ended := b.serveEndlessly(func(port.ReplyWriter) {})
		reply := w.forward(a, b)
		time.Sleep(10 * DefaultLease)
		w.equal("the bytes written before any was read", written.Load(), windowBytes)

		_, err := io.CopyN(io.Discard, reply, 3*windowBytes)
		w.must(err)
		synctest.Wait()
		w.equal("the bytes written after three windows were read", written.Load(), 4*windowBytes)

		w.must(reply.Close())
		synctest.Wait()
		w.equal("the handlers that have ended", len(ended), 1)
	})
}

func TestAStreamEndsWhenEitherNodeIsLost(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		_, ended := b.serveEndlessly(func(port.ReplyWriter) {})
		reply := w.forward(a, b)
		synctest.Wait()
		w.cut(a, true)
		_, err := io.ReadAll(reply)
		w.fails(err, session.ErrUnavailable)
		w.until("the handler has ended", func() bool { return len(ended) == 1 })
	})
}

func TestAStreamThatHasLostAWriteIsNotTakenForWhole(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		_, ended := b.serveEndlessly(func(reply port.ReplyWriter) {
			time.AfterFunc(time.Second, func() { _ = reply.SetWriteDeadline(time.Now()) })
		})
		reply := w.forward(a, b)
		w.fails(<-ended, os.ErrDeadlineExceeded)
		_, err := io.ReadAll(reply)
		w.fails(err, session.ErrUnavailable)
	})
}

func TestStreamsAreBoundedAtBothEnds(t *testing.T) {
	simulate(t, func(w *world, a, b, c *peer) {
		b.router.Serve(func(ctx context.Context, _ []byte, _ port.ReplyWriter) error {
			<-ctx.Done()
			return ctx.Err()
		})
		var last io.ReadCloser
		for range route.MaxStreams {
			last = w.forward(a, b)
		}
		synctest.Wait()
		_, reading := a.router.Forward(w.Context(), "c:1", nil)
		_, writing := io.ReadAll(w.forward(c, b))
		for _, err := range []error{reading, writing} {
			if !errors.Is(err, session.ErrUnavailable) || !strings.Contains(err.Error(), "which is the limit") {
				w.Errorf("one stream too many got %v", err)
			}
		}

		w.must(last.Close())
		synctest.Wait()
		b.router.Serve(func(context.Context, []byte, port.ReplyWriter) error { return nil })
		for range 2 { // The one free place is given back each time.
			reply := w.forward(a, b)
			_, err := io.ReadAll(reply)
			w.must(errors.Join(err, reply.Close()))
		}
	})
}

func TestAHandlersPanicFailsOnlyItsRequest(t *testing.T) {
	simulate(t, func(w *world, a, b, _ *peer) {
		b.router.Serve(func(context.Context, []byte, port.ReplyWriter) error { panic("broken") })
		_, err := io.ReadAll(w.forward(a, b))
		w.fails(err, session.ErrUnavailable)
		w.equal("the lines in the log", b.logs.FilterMessageSnippet("cannot serve").Len(), 1)
	})
}
