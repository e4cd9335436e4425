// Package carry takes an HTTP server's clients from one program to the next.
//
// It guarantees that, from [Listener.Pause] on:
//
//  1. New connections wait in the kernel's backlog.
//  2. A request that has begun is answered, unless it outlasts the time allowed.
//  3. A plain connection is carried over between two requests, and a long poll with it.
//     Its client notices only a delay.
//  4. A TLS connection, whose keys cannot be carried, is closed after an answer that says
//     so, or once it has been silent for a while. A long poll is redirected to itself.
//
// Event streams are left for their handlers to end. Callers must call [Listener.Track].
package carry

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/server/upgrade"
)

const (
	// maxSilence is how long a connection that cannot be carried may keep silent before it is closed.
	maxSilence   = 2 * time.Second
	pollInterval = 2 * time.Millisecond
)

// longAgo is a deadline that interrupts a call under way.
var longAgo = time.Unix(1, 0)

// Listener is a TCP listener that can give up its connections.
type Listener struct {
	*net.TCPListener
	secure bool
	// retiring has each answer on a TLS connection close it.
	retiring atomic.Bool

	paused, closed         context.Context
	markPaused, markClosed context.CancelFunc

	// accepting is held until an accepted connection is in open. It guards inherited.
	accepting sync.Mutex
	inherited []upgrade.Conn

	mu     sync.Mutex
	open   map[*conn]struct{}
	parked []upgrade.Conn
}

// Listen returns a listener that first accepts the inherited connections. secure says that
// its clients speak TLS.
func Listen(tcp *net.TCPListener, inherited []upgrade.Conn, secure bool) *Listener {
	l := &Listener{TCPListener: tcp, secure: secure, inherited: inherited, open: map[*conn]struct{}{}}
	l.paused, l.markPaused = context.WithCancel(context.Background())
	l.closed, l.markClosed = context.WithCancel(context.Background())
	return l
}

// Accept blocks from a pause until the listener is closed.
func (l *Listener) Accept() (net.Conn, error) {
	c, err := l.accept()
	if err != nil && l.isPaused() {
		<-l.closed.Done()
		return nil, net.ErrClosed
	}
	return c, err
}

func (l *Listener) accept() (net.Conn, error) {
	l.accepting.Lock()
	defer l.accepting.Unlock()
	for len(l.inherited) > 0 {
		next := l.inherited[0]
		l.inherited = l.inherited[1:]
		c, err := net.FileConn(next.File.File)
		next.File.Close()
		if err == nil { // Otherwise its client has gone.
			return l.add(c.(*net.TCPConn), next.Unread), nil
		}
	}
	c, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return l.add(c, nil), nil
}

func (l *Listener) add(tcp *net.TCPConn, unread []byte) *conn {
	c := &conn{Conn: tcp, tcp: tcp, listener: l, unread: unread, since: time.Now()}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[c] = struct{}{}
	return c
}

// Close closes the listener's own descriptor. The port stays open while another refers to it.
func (l *Listener) Close() error {
	l.markClosed()
	return l.TCPListener.Close()
}

func (l *Listener) isPaused() bool { return l.paused.Err() != nil }

// Prepare does the waiting that would make a pause long, and goes on accepting meanwhile. It
// returns when the requests that are under way now have been answered, or ctx ends.
func (l *Listener) Prepare(ctx context.Context) (undo func()) {
	l.retiring.Store(true)
	began := time.Now()
	l.await(ctx, func(c *conn) bool { return c.delaysPause(began) })
	return func() { l.retiring.Store(false) }
}

// Pause stops accepting for good. It returns when only event streams are left, or ctx ends.
func (l *Listener) Pause(ctx context.Context) {
	l.retiring.Store(true)
	l.markPaused()
	_ = l.SetDeadline(longAgo) // It fails only if the listener is closed.
	l.accepting.Lock()
	l.park(l.inherited...)
	l.inherited = nil
	l.accepting.Unlock()
	l.await(ctx, func(c *conn) bool { return !c.isStream() })
}

// Collect follows Pause. It waits until the streams have ended too, or ctx ends, and returns
// the connections to carry.
func (l *Listener) Collect(ctx context.Context) []upgrade.Conn {
	l.await(ctx, func(*conn) bool { return true })
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.parked)
}

// await lets go of idle connections until no open one matches, or ctx ends.
func (l *Listener) await(ctx context.Context, matches func(*conn) bool) {
	for {
		l.mu.Lock()
		open := slices.Collect(maps.Keys(l.open))
		l.mu.Unlock()
		for _, c := range open {
			c.leaveIfIdle()
		}
		if !slices.ContainsFunc(open, matches) || !await.Sleep(ctx, pollInterval) {
			return
		}
	}
}

func (l *Listener) park(conns ...upgrade.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.parked = append(l.parked, conns...)
}

func (l *Listener) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, c)
}
