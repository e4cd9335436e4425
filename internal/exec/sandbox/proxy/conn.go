package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

const (
	// A connection past one of these limits waits for a place.
	maxConnections      = 256  // of one server
	maxTotalConnections = 2048 // of all servers in the process

	// idleTimeout ends a connection on which nothing has moved in either direction.
	idleTimeout = 15 * time.Minute
)

var totalPlaces = make(chan struct{}, maxTotalConnections)

// A limitedListener hands out connections that hold a place, and that close when ctx ends.
type limitedListener struct {
	net.Listener
	ctx    context.Context
	limits []chan struct{}
}

func (l limitedListener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(l.ctx)
	context.AfterFunc(ctx, func() { accepted.Close() })
	for _, places := range l.limits {
		select {
		case places <- struct{}{}:
			context.AfterFunc(ctx, func() { <-places })
		case <-ctx.Done():
			cancel()
			return nil, net.ErrClosed
		}
	}
	return &clientConn{Conn: accepted, ctx: ctx, cancel: cancel, idle: time.AfterFunc(idleTimeout, cancel)}, nil
}

// A clientConn is a connection from the sandbox.
type clientConn struct {
	net.Conn
	ctx    context.Context // ends when the connection is closed
	cancel context.CancelFunc
	idle   *time.Timer
}

func (c *clientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.moved(n)
	return n, err
}

func (c *clientConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.moved(n)
	return n, err
}

func (c *clientConn) moved(bytes int) {
	if bytes > 0 {
		c.idle.Reset(idleTimeout)
	}
}

func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *clientConn) Close() error {
	c.idle.Stop()
	c.cancel()
	return c.Conn.Close()
}

// A primedConn is a connection whose first bytes were read along with a header.
type primedConn struct {
	net.Conn
	early []byte
}

func (c *primedConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}

func (c *primedConn) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// join copies between two connections until both have ended, one fails, or ctx ends. It closes them.
func join(ctx context.Context, a, b net.Conn) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() {
		a.Close()
		b.Close()
	})
	pass := func(to, from net.Conn) {
		_, err := io.Copy(to, from)
		if err == nil {
			err = closeWrite(to)
		}
		if err != nil {
			cancel()
		}
	}
	var copying sync.WaitGroup
	copying.Go(func() { pass(a, b) })
	pass(b, a)
	copying.Wait()
}
