package carry

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
)

// maxPollBody bounds the body of a long poll, which means nothing and is not carried.
const maxPollBody = 64 << 10

type connKey struct{}

// Track has s tell the listener what it does with each connection. A request for which
// isPoll holds must be safe to repeat, and answer 503 when its context ends. Set s.Handler
// and s.ConnContext first.
func (l *Listener) Track(s *http.Server, isPoll func(*http.Request) bool) {
	connContext := s.ConnContext
	s.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, c)
		}
		return context.WithValue(ctx, connKey{}, unwrap(c))
	}
	s.ConnState = func(c net.Conn, state http.ConnState) { l.noteState(unwrap(c), state) }
	next := s.Handler
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := &reply{ResponseWriter: w, conn: r.Context().Value(connKey{}).(*conn)}
		if l.secure && l.retiring.Load() {
			w.Header().Set("Connection", "close")
		}
		if isPoll(r) {
			l.servePoll(next, reply, r)
		} else {
			next.ServeHTTP(reply, r)
		}
	})
}

// unwrap finds the listener's own connection beneath TLS and other layers.
func unwrap(c net.Conn) *conn {
	for {
		if own, ok := c.(*conn); ok {
			return own
		}
		c = c.(interface{ NetConn() net.Conn }).NetConn()
	}
}

func (l *Listener) noteState(c *conn, state http.ConnState) {
	switch {
	case state == http.StateActive:
		c.enter(serving)
	case state != http.StateIdle:
	case l.secure && l.isPaused() && c.isStream():
		_ = c.Close() // Its client will ask again at once, and must ask the next server.
	default:
		c.enter(idle)
	}
}

// servePoll serves a long poll until the listener pauses, and then leaves it to the next server.
func (l *Listener) servePoll(next http.Handler, w *reply, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stop := context.AfterFunc(l.paused, cancel)
	defer stop()
	w.isPoll = true
	w.conn.enter(polling)
	next.ServeHTTP(w, r.WithContext(ctx))
	if !w.withheld {
		return
	}
	if l.secure {
		clear(w.Header())
		w.Header().Set("Connection", "close")
		w.Header().Set("Location", r.URL.RequestURI())
		w.ResponseWriter.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	_, _ = io.CopyN(io.Discard, r.Body, maxPollBody) // The next server must not take it for a request.
	again := r.Clone(ctx)
	again.TransferEncoding = nil
	again.Header.Del("Content-Length")
	again.Header.Del("Expect")
	text, _ := httputil.DumpRequest(again, false) // Only a body can fail.
	w.conn.park(text)
}

// reply notices event streams, and withholds the refusal of a long poll that a pause has ended.
type reply struct {
	http.ResponseWriter
	conn     *conn
	isPoll   bool
	withheld bool
}

func (w *reply) WriteHeader(status int) {
	w.withheld = w.isPoll && status == http.StatusServiceUnavailable && w.conn.listener.isPaused()
	if !w.withheld {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w *reply) Write(p []byte) (int, error) {
	if w.withheld {
		return len(p), nil
	}
	return w.ResponseWriter.Write(p)
}

// FlushError is called by [http.ResponseController]. A stream flushes once it has caught up.
func (w *reply) FlushError() error {
	if !w.conn.isStream() && w.Header().Get("Content-Type") == "text/event-stream" {
		w.conn.enter(streaming)
	}
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// Unwrap lets an [http.ResponseController] set deadlines.
func (w *reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
