package managed

import (
	"context"

	"github.com/troupe/troupe/internal/secret"
)

// Resealed returns o with its sealed values as reseal has replaced them.
func (o Order) Resealed(reseal secret.Resealer) Order {
	o.Repository = o.Repository.Resealed(reseal)
	o.SealedSetup = reseal(o.SealedSetup, setupPurpose)
	return o
}

// Reseal replaces the sealed values of all workspaces. It works on any node.
func (m *Manager) Reseal(ctx context.Context, reseal secret.Resealer) error {
	return m.table.UpdateEach(ctx, func(_ string, s *stored) (changed bool) {
		before := Order{Repository: s.Origin, SealedSetup: s.SealedSetup}
		after := before.Resealed(reseal)
		s.Origin = after.Repository
		s.SealedSetup = after.SealedSetup
		return after != before
	})
}
