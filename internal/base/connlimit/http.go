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
	wasHolding := c.holding.Swap(false)
	if wasHolding {
		c.listener.held.Add(-1)
	}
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

// Hold declares that the request of ctx is a stream or a long wait. Those may have
// three quarters of a listener's connections, and past that get an error that wraps
// [session.ErrLimit]. A request on any other listener is never refused.
func Hold(ctx context.Context) error {
	c, tracked := ctx.Value(connKey{}).(*conn)
	if !tracked {
		return nil
	}
	wasHolding := c.holding.Swap(true)
	if wasHolding {
		return nil
	}
	limit := int64(c.listener.limit * 3 / 4)
	held := c.listener.held.Add(1)
	if held <= limit {
		return nil
	}
	c.holding.Store(false)
	c.listener.held.Add(-1)
	return fmt.Errorf("%w: %d streams and waits are open, which is all that the limit on open files allows (ulimit -n)",
		session.ErrLimit, limit)
}
