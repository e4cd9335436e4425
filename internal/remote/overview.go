package remote

import (
	"context"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
)

// Row is a session with its state.
type Row struct {
	protocol.Session
	State session.State `json:"state"`
}

// Overview returns up to limit sessions, and whether there are more.
func (c *Client) Overview(ctx context.Context, f Filter, limit int) (rows []Row, more bool, err error) {
	sessions, err := c.Sessions(ctx, f, limit+1)
	if err != nil {
		return nil, false, err
	}
	active, err := c.active(ctx)
	if err != nil {
		return nil, false, err
	}
	rows = []Row{}
	for _, s := range sessions[:min(limit, len(sessions))] {
		row := Row{Session: s, State: session.Idle}
		if _, busy := active[s.ID]; busy {
			row.State = session.Running
		}
		// A status wakes its session, so it is read only where it may say more.
		if row.State.Busy() || s.Outcome != session.Succeeded {
			status, err := c.Status(ctx, s.ID)
			if err == nil {
				row.State = status.State
			} else if !HasStatus(err, http.StatusNotFound) {
				return nil, false, err
			}
		}
		rows = append(rows, row)
	}
	return rows, len(sessions) > limit, nil
}

func (c *Client) active(ctx context.Context) (map[string]protocol.Active, error) {
	return get[map[string]protocol.Active](ctx, c, "/api/session/active")
}
