package carry

import (
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/internal/server/upgrade"
)

// phase is what a server is doing with a connection.
type phase int

const (
	// idle lasts until a request's header has arrived whole.
	idle phase = iota
	serving
	polling
	streaming
)

type conn struct {
	net.Conn
	tcp      *net.TCPConn
	listener *Listener

	mu    sync.Mutex
	phase phase
	// since is when the phase or the request began.
	since  time.Time
	unread []byte
	// unanswered says that bytes have been read since the last write, so a request has begun.
	unanswered bool
	// waiting says that the server of an idle connection is blocked in Read.
	waiting bool
	// interrupted says that the Read has been cut short, in order to park the connection.
	interrupted bool
}

func (c *conn) enter(p phase) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.phase = p
	c.since = time.Now()
}

func (c *conn) isStream() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.phase == streaming
}

// delaysPause reports whether a pause would wait for something that began before the given time.
func (c *conn) delaysPause(before time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	delays := c.phase == serving || c.phase == idle && !c.canPark()
	return delays && c.since.Before(before)
}

// canPark reports whether the server holds nothing of the connection. The caller holds c.mu.
func (c *conn) canPark() bool { return !c.listener.secure && c.phase == idle && !c.unanswered }

func (c *conn) Read(p []byte) (n int, err error) {
	c.mu.Lock()
	switch {
	case c.canPark() && c.listener.isPaused():
		unread := c.unread
		c.mu.Unlock()
		c.park(unread)
		return 0, io.EOF
	case len(c.unread) > 0:
		n = copy(p, c.unread)
		c.unread = c.unread[n:]
		c.unanswered = true
		c.mu.Unlock()
		return n, nil
	}
	c.waiting = c.phase == idle
	c.mu.Unlock()

	n, err = c.Conn.Read(p)

	c.mu.Lock()
	c.waiting = false
	if n > 0 && !c.unanswered {
		c.unanswered = true
		c.since = time.Now()
	}
	interrupted := c.interrupted
	c.mu.Unlock()
	if interrupted {
		c.park(slices.Clone(p[:n])) // A request may have come just in time.
		return 0, io.EOF
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	// This comes first, since the client may send its next request before the write returns.
	c.mu.Lock()
	c.unanswered = false
	c.mu.Unlock()
	return c.Conn.Write(p)
}

// leaveIfIdle has a connection that waits for its client parked, or closed if it cannot be.
func (c *conn) leaveIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !c.waiting:
	case c.canPark() && c.listener.isPaused():
		c.interrupted = true
		_ = c.SetReadDeadline(longAgo) // It fails only if the connection is closed.
	case !c.canPark() && time.Since(c.since) > maxSilence:
		_ = c.Close()
	}
}

// park takes the connection from its server, and keeps it open for the next.
func (c *conn) park(unread []byte) {
	file, err := c.tcp.File()
	if err == nil { // Otherwise it is closed already, or no descriptor is free.
		c.listener.park(upgrade.Conn{File: upgrade.File{File: file}, Unread: unread})
	}
	_ = c.Close()
}

// CloseWrite lets net/http get a refusal to a client that is still sending.
func (c *conn) CloseWrite() error { return c.tcp.CloseWrite() }

func (c *conn) Close() error {
	defer c.listener.forget(c)
	return c.Conn.Close()
}
