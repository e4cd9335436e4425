package agent

import (
	"context"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/config/accounts"
	"github.com/troupe/troupe/internal/model"
)

// UserModels are the [Models] that one user can call, with their own keys or the host's.
type UserModels struct {
	*model.Client
	Accounts *accounts.Accounts
	Owner    string
}

// Config implements [Models].
func (m UserModels) Config() *config.Config { return m.Accounts.Of(m.Owner) }

// Prepare implements [Models].
func (m UserModels) Prepare(ctx context.Context, ref session.ModelRef) (*model.Endpoint, error) {
	return m.Config().Prepare(ctx, m.Client, ref)
}

// LacksPrice reports whether a model can be called, but has no known price.
func LacksPrice(models op.Endpoints, ref session.ModelRef) bool {
	if ref.ID == "" {
		return false
	}
	endpoint, err := models.Endpoint(ref)
	return err == nil && !endpoint.Priced
}
