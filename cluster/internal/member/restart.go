package member

import (
	"context"

	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// Suspend tells the others that this node is about to restart, so that they hold back their
// requests for it. Its lease then outlasts [Self.Leave]. Suspend returns once the log has
// the news, or cannot take it.
func (s *Self) Suspend() {
	s.update(func() { s.suspended = true })
	// Without a quorum nobody sends requests, and the lease is kept all the same.
	_ = s.WithQuorum(func(ctx context.Context) error {
		for s.table.At(s.config.Address).State != port.Restarting {
			if !await.Sleep(ctx, replog.RetryDelay) {
				return ctx.Err()
			}
		}
		return nil
	})
}

func (s *Self) isSuspended() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.suspended
}

// inherit makes the next lease carry on from the data folder's last, unless that has been
// ended. Commands that were started under it may still be running.
func (s *Self) inherit() {
	var since LeaseID
	for _, m := range s.table.Where(func(m Member) bool { return m.Alive() && m.Folder == s.config.Folder }) {
		first := m.LeaseID
		if m.Since != 0 {
			first = m.Since
		}
		if since == 0 || first < since {
			since = first
		}
	}
	s.setSince(since)
}

func (s *Self) setSince(since LeaseID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = since
}

// Inherits reports whether the member has kept, through a restart, a session that has the
// given owner and was last written from the given data folder.
func (m Member) Inherits(owner LeaseID, writer string) bool {
	return m.Since != 0 && m.Folder == writer && m.Since <= owner && owner < m.LeaseID
}
