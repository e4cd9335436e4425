package httpapi

import (
	"context"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

func auditRoutes() []route {
	return []route{
		jsonRoute(admins, "GET /api/troupe/audit", "troupe.audit.list",
			"List sign-ins, changes to users, tokens and keys, deletions and refusals, newest first", (*Server).listAudit),
	}
}

type auditQuery struct {
	Limit   uint64 `query:"limit" min:"1" doc:"The default is 50. A page never has more than 1,000."`
	Cursor  string `query:"cursor" doc:"Send the same filters with it."`
	Since   uint64 `query:"since" doc:"Leaves out what is older, in milliseconds since 1970."`
	User    string `query:"user" doc:"A user's id. Selects what they have done, and what concerns them."`
	Action  string `query:"action" doc:"An action such as token.create, or its noun alone."`
	Refused bool   `query:"refused" doc:"Selects only refusals."`
}

// maxAuditMillis is later than any entry, and keeps a query's arithmetic from overflowing.
const maxAuditMillis = 1 << 50

func (s *Server) listAudit(ctx context.Context, in auditQuery) (page protocol.Page[session.AuditEntry], err error) {
	q := session.AuditQuery{
		Limit:   int(min(in.Limit, maxHostPage)),
		Since:   session.Millis(min(in.Since, maxAuditMillis)),
		User:    in.User,
		Action:  in.Action,
		Refused: in.Refused,
	}
	if in.Cursor != "" {
		q.Before, err = strconv.ParseInt(in.Cursor, 10, 64)
		if err != nil || q.Before <= 0 {
			return page, invalidCursor("Invalid cursor")
		}
	}
	page.Data, err = s.host.Audit.List(ctx, q)
	if n := len(page.Data); n > 0 {
		page.Cursor.Next = new(strconv.FormatInt(page.Data[n-1].ID, 10))
	}
	return page, err
}
