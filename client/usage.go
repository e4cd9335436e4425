package client

import (
	"context"
	"net/url"

	"github.com/troupe/troupe/actors/session"
)

const usagePath = "/api/troupe/usage"

// Usage reports cost, tokens and steps by day, user and model. A member gets only their own.
func (c *Client) Usage(ctx context.Context, q session.UsageQuery) (session.UsageReport, error) {
	query := url.Values{}
	for name, value := range map[string]string{"from": q.From, "to": q.To, "user": q.User, "model": q.Model} {
		if value != "" {
			query.Set(name, value)
		}
	}
	for _, key := range q.Group {
		query.Add("group", string(key))
	}
	return get[session.UsageReport](ctx, c.read, usagePath+"?"+query.Encode())
}

// Standings returns the budgets and the limit on disk of the user with a name, beside what they have
// used. With no name it returns a member's own, or for an admin those of all who have a limit.
// With disk it also measures, and lists, the users who have no limit on it.
func (c *Client) Standings(ctx context.Context, user string, disk bool) ([]session.Standing, error) {
	query := url.Values{}
	if user != "" {
		query.Set("user", user)
	}
	if disk {
		query.Set("disk", "true")
	}
	return get[[]session.Standing](ctx, c.read, usagePath+"/limits?"+query.Encode())
}
