package connlimit

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

type connKey struct{}

// Track has s tell its listener which connections are in use: those whose request
// has arrived whole and is being served. Set s.Handler first.
func Track(s *http.Server) {
	s.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if secure, ok := c.(*tls.Conn); ok {
			c = secure.NetConn()
		}
		return context.WithValue(ctx, connKey{}, c)
	}
	next := s.Handler
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := r.Context().Value(connKey{}).(*conn)
		defer c.finishRequest()
		if r.ContentLength == 0 {
			c.serve()
		} else {
			c.awaitClient()
			r = r.WithContext(r.Context()) // a copy, since net/http looks at the original's body
			r.Body = trackedBody{r.Body, c}
		}
		next.ServeHTTP(w, r)
	})
}

func (c *conn) finishRequest() {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.holding {
		l.held--
		l.heldOf.add(c.member, -1)
	}
	if c.member != "" {
		l.requestsOf.add(c.member, -1)
	}
	c.holding = false
	c.member = ""
	c.awaitClient()
}

// trackedBody renews its connection's grace for as long as bytes come.
type trackedBody struct {
	io.ReadCloser
	conn *conn
}

func (b trackedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, io.EOF) {
		b.conn.serve()
	} else {
		b.conn.awaitClient()
	}
	return n, err
}

// Admit counts the request of ctx against its caller's share, if that is a member. Call it
// at most once for a request. One member's
// requests may have half of a listener's connections, and past that get an error that wraps
// [session.ErrLimit]. A request on any other listener is never refused.
func Admit(ctx context.Context) error {
	c, tracked := ctx.Value(connKey{}).(*conn)
	caller := identity.From(ctx)
	// A plugin's request has no connection of its own, but may have the context of a client's.
	if !tracked || !caller.Member() || caller.Kind == identity.Plugin {
		return nil
	}
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	limit := l.limit / 2
	if l.requestsOf[caller.User] >= limit {
		return fmt.Errorf("%w: %d of your requests are under way, which is all that one member may have", session.ErrLimit, limit)
	}
	c.member = caller.User
	l.requestsOf.add(c.member, 1)
	return nil
}

// Hold declares that the request of ctx is a stream or a long wait. Those may have three
// quarters of a listener's connections, and one member's a quarter. Past that they get an error
// that wraps [session.ErrLimit]. A request on any other listener is never refused.
func Hold(ctx context.Context) error {
	c, tracked := ctx.Value(connKey{}).(*conn)
	if !tracked {
		return nil
	}
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	limit, share := l.limit*3/4, l.limit/4
	switch {
	case c.holding:
		return nil
	case c.member != "" && l.heldOf[c.member] >= share:
		return fmt.Errorf("%w: %d of your streams and waits are open, which is all that one member may have", session.ErrLimit, share)
	case l.held >= limit:
		return fmt.Errorf("%w: %d streams and waits are open, which is all that the limit on open files allows (ulimit -n)",
			session.ErrLimit, limit)
	}
	c.holding = true
	l.held++
	l.heldOf.add(c.member, 1)
	return nil
}

// counts has a number for each user for whom it is not zero.
type counts map[string]int

func (c counts) add(user string, n int) {
	c[user] += n
	if c[user] == 0 {
		delete(c, user)
	}
}
