package client

import (
	"context"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

const dayBudgetPath = "/api/troupe/budget"

// Budget returns a session's budget, and what it has spent with all its
// descendants. Only Troupe has budgets.
func (c *Client) Budget(ctx context.Context, id string) (session.Account, error) {
	return get[session.Account](ctx, c.read, troupePath(id)+"/budget")
}

// SetBudget replaces a session's budget, or with nil returns it to the server's
// default. Paused work goes on if the new budget has room. A [Turn] reports a pause
// with a [*BlockedError].
func (c *Client) SetBudget(ctx context.Context, id string, b *session.Budget) (session.Account, error) {
	return c.setBudget(ctx, troupePath(id)+"/budget", b)
}

// DayBudget returns the server's budget for a day, and today's spend.
func (c *Client) DayBudget(ctx context.Context) (session.Account, error) {
	return get[session.Account](ctx, c.read, dayBudgetPath)
}

// SetDayBudget is [Client.SetBudget] for the server's budget for a day.
func (c *Client) SetDayBudget(ctx context.Context, b *session.Budget) (session.Account, error) {
	return c.setBudget(ctx, dayBudgetPath, b)
}

func (c *Client) setBudget(ctx context.Context, path string, b *session.Budget) (_ session.Account, err error) {
	var reply protocol.Data[session.Account]
	if b == nil {
		err = c.call(ctx, http.MethodDelete, path, nil, &reply)
	} else {
		err = c.call(ctx, http.MethodPut, path, protocol.SetBudget{Budget: *b}, &reply)
	}
	return reply.Data, err
}
