package task

import (
	"context"

	"github.com/troupe/troupe/internal/secret"
)

// Reseal replaces the sealed values of all tasks.
func (s *Service) Reseal(ctx context.Context, reseal secret.Resealer) error {
	return s.tasks.UpdateEach(ctx, func(_ string, t *task) (changed bool) {
		before := t.Spec.Source
		if before == nil {
			return false
		}
		t.Spec.Source = new(before.Resealed(reseal))
		return *t.Spec.Source != *before
	})
}
