package client

import (
	"cmp"
	"context"
	"net/url"
	"strconv"

	"github.com/troupe/troupe/actors/session"
)

// defaultAuditEntries is the host's own default for a page.
const defaultAuditEntries = 50

// Audit returns entries of the host's audit stream, newest first. It reads as many pages as
// q.Limit takes. It is for admins, and only Troupe has it.
func (c *Client) Audit(ctx context.Context, q session.AuditQuery) ([]session.AuditEntry, error) {
	query := url.Values{}
	if q.Before != 0 {
		query.Set("cursor", strconv.FormatInt(q.Before, 10))
	}
	if q.Since > 0 {
		query.Set("since", strconv.FormatInt(int64(q.Since), 10))
	}
	if q.User != "" {
		query.Set("user", q.User)
	}
	if q.Action != "" {
		query.Set("action", q.Action)
	}
	if q.Refused {
		query.Set("refused", "true")
	}
	return list[session.AuditEntry](ctx, c.read, "/api/troupe/audit", query, cmp.Or(q.Limit, defaultAuditEntries))
}
