package client

import (
	"context"

	"github.com/troupe/troupe/actors/session"
)

// Rejected returns the calls of a session and its subagents that a rule, a plugin or an answer
// has kept from running. Only Troupe has it.
func (c *Client) Rejected(ctx context.Context, id string) (session.Rejections, error) {
	return get[session.Rejections](ctx, c.read, troupePath(id)+"/rejected")
}
