package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/troupe/troupe/internal/front/protocol"
)

// tryNodes calls try for each node in turn, starting with the current one, until a node
// gives an answer that no other could improve on. With once set, it also stops as soon as
// a node may have received the request.
func (c *Client) tryNodes(ctx context.Context, once bool, try func(node int) error) error {
	var failure error
	first := int(c.current.Load())
	for i := range c.urls {
		node := (first + i) % len(c.urls)
		err := try(node)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil || !isNodeFailure(err) {
			return err
		}
		c.skipNode(node)
		// Prefer the error of a node that was reached: it says more than a refused connection.
		if failure == nil || !Unsent(err) {
			failure = err
		}
		if once && !Unsent(err) {
			break
		}
	}
	return failure
}

// skipNode makes the next node the current one, unless another request has already moved on.
func (c *Client) skipNode(node int) {
	c.current.CompareAndSwap(int64(node), int64((node+1)%len(c.urls)))
}

// isNodeFailure reports whether err is the node's fault, so that another node might succeed.
func isNodeFailure(err error) bool {
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok {
		return true
	}
	switch refusal.Status {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// unsentError marks the failure of a request that reached no server.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// Unsent reports whether a request that failed with err is known to have reached no server.
func Unsent(err error) bool {
	_, ok := errors.AsType[unsentError](err)
	return ok
}
