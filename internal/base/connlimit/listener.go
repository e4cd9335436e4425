package connlimit

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A connection may be closed to make room once it has waited for its client to
	// send for idleGrace, or to take one write for writeGrace.
	idleGrace  = 250 * time.Millisecond
	writeGrace = 5 * time.Second
	// recheckInterval is how often a full listener looks for room.
	recheckInterval = 10 * time.Millisecond
)

// start is the origin of the times below, which follow the monotonic clock.
var start = time.Now()

// after returns the time that is d from now.
func after(d time.Duration) int64 { return int64(time.Since(start) + d) }

type listener struct {
	net.Listener
	limit  int
	closed atomic.Bool

	mu    sync.Mutex
	conns map[*conn]struct{}
	// held counts the requests that have called [Hold].
	held int
	// requestsOf counts each member's requests, and heldOf those of them that have called [Hold].
	requestsOf, heldOf counts
}

// Listen returns l with a limit on its open connections. At the limit, a new one
// takes the place of the one that has been idle longest, or waits.
func Listen(l net.Listener, limit int) net.Listener {
	return &listener{Listener: l, limit: limit, conns: map[*conn]struct{}{}, requestsOf: counts{}, heldOf: counts{}}
}

func (l *listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: accepted, listener: l}
	for !l.closed.Load() {
		c.awaitClient()
		added := l.add(c)
		if added {
			return c, nil
		}
		if idle := l.longestIdle(); idle != nil {
			_ = idle.Close() // Its client may have gone already.
		} else {
			time.Sleep(recheckInterval)
		}
	}
	return nil, errors.Join(net.ErrClosed, accepted.Close())
}

func (l *listener) Close() error {
	l.closed.Store(true)
	return l.Listener.Close()
}

// add counts c as open if there is room, and reports whether there was.
func (l *listener) add(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.conns) >= l.limit {
		return false
	}
	l.conns[c] = struct{}{}
	return true
}

// longestIdle returns the connection whose grace ended first, or nil.
func (l *listener) longestIdle() (found *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	earliest := after(0)
	for c := range l.conns {
		due := c.writeDue.Load()
		if due == 0 {
			due = c.idleDue.Load()
		}
		if due != 0 && due < earliest {
			found, earliest = c, due
		}
	}
	return found
}

type conn struct {
	net.Conn
	listener *listener
	// idleDue is when the wait for the client's bytes exceeds idleGrace. It is zero
	// while a request is being served.
	idleDue atomic.Int64
	// writeDue is when the current write exceeds writeGrace. It is zero between writes.
	writeDue atomic.Int64

	// These are of the request under way, and the listener's lock guards them.
	holding bool   // it has called [Hold]
	member  string // whom [Admit] has counted it against
}

// NetConn returns the connection that c wraps.
func (c *conn) NetConn() net.Conn { return c.Conn }

func (c *conn) awaitClient() { c.idleDue.Store(after(idleGrace)) }

func (c *conn) serve() { c.idleDue.Store(0) }

func (c *conn) Write(p []byte) (int, error) {
	c.writeDue.Store(after(writeGrace))
	defer c.writeDue.Store(0)
	return c.Conn.Write(p)
}

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *conn) CloseWrite() error {
	if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *conn) Close() error {
	err := c.Conn.Close()
	c.listener.mu.Lock()
	defer c.listener.mu.Unlock()
	delete(c.listener.conns, c)
	return err
}
