package client

import (
	"context"
	"net/http"

	"github.com/troupe/troupe/internal/front/protocol"
)

// ForkOptions say what a fork takes from its origin.
type ForkOptions struct {
	// Before is the first message that is not copied. Without it, all finished ones are.
	Before string
	// Files gives the fork a managed workspace of its own, with the files as they were at
	// that step. The origin must be in a managed workspace. Only Troupe has it.
	Files bool
}

// Fork makes a new session with a copy of another's messages.
func (c *Client) Fork(ctx context.Context, id string, o ForkOptions) (Session, error) {
	var reply protocol.Data[Session]
	err := c.call(ctx, http.MethodPost, sessionPath(id)+"/fork", protocol.ForkSession(o), &reply)
	return reply.Data, err
}
