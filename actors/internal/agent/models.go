package agent

import (
	"context"
	"io"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
)

// HostModels are the [Models] of the host's config, whose keys all sessions share.
type HostModels struct {
	*model.Client
	config *config.Config
}

// NewHostModels returns the models of cfg. openBlob reads the large parts of prompts.
// The caller must Close the result.
func NewHostModels(cfg *config.Config, openBlob func(session.Blob) io.Reader) *HostModels {
	m := &HostModels{Client: model.NewClient(), config: cfg}
	m.Blobs = openBlob
	return m
}

// Endpoint implements [Models].
func (m *HostModels) Endpoint(ref session.ModelRef) (*model.Endpoint, error) {
	return m.config.Endpoint(ref)
}

// AwaitCatalog implements [Models].
func (m *HostModels) AwaitCatalog(ctx context.Context, ref session.ModelRef) {
	m.config.AwaitCatalog(ctx, ref)
}

// Prepare implements [Models].
func (m *HostModels) Prepare(ctx context.Context, ref session.ModelRef) (*model.Endpoint, error) {
	return m.config.Prepare(ctx, m.Client, ref)
}

// LacksPrice reports whether a model can be called, but has no known price.
func LacksPrice(models op.Endpoints, ref session.ModelRef) bool {
	if ref.ID == "" {
		return false
	}
	endpoint, err := models.Endpoint(ref)
	return err == nil && !endpoint.Priced
}
