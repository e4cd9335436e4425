package uplink

import (
	"context"
	"net/http"

	"github.com/troupe/troupe/internal/relay/wire"
)

// forgetDeleted asks the relay to erase the titles and organizations of the sessions that
// were deleted here. The journal lists them until the relay has done so.
func (u *uplink) forgetDeleted(ctx context.Context, r *retries) error {
	ids, err := u.relayed.ToForget(u.URL, titleBatch)
	for _, id := range ids {
		r.try(ctx, task{session: id}, func(ctx context.Context) error {
			err := u.relay.do(ctx, http.MethodDelete, wire.PathSession(id), nil, nil)
			finished := err == nil || isPermanent(err) || statusOf(err) == http.StatusNotFound
			if !finished {
				return err
			}
			u.titles.due.Raise() // There may be another batch.
			return u.relayed.Forgotten(id)
		})
	}
	return err
}
