package httpapi

import (
	"context"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/directory/profile"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/workspace"
)

func modelRoutes() []route {
	return []route{
		jsonRoute(locationUser, "GET /api/model", "model.list", "List the usable models, newest first", (*Server).listModels),
		jsonRoute(inputOwner, "GET /api/model/default", "model.default",
			"Get the model of the sessions that name none", (*Server).defaultModel),
		jsonRoute(locationUser, "GET /api/provider", "provider.list", "List the usable providers", (*Server).listProviders),
		jsonRoute(locationUser, "GET /api/provider/{providerID}", "provider.get", "Get a provider", (*Server).getProvider),
	}
}

type modelQuery struct {
	atLocation
	Types []string `query:"types" doc:"The kinds of model to list. Troupe has only the default, chat."`
}

func (s *Server) listModels(ctx context.Context, in modelQuery) (protocol.Located[[]protocol.ModelInfo], error) {
	return fromProfile(ctx, s, in.atLocation, func(p *profile.Profile) []protocol.ModelInfo {
		if in.Types != nil && !slices.Contains(in.Types, "chat") {
			return []protocol.ModelInfo{}
		}
		s.recentDirectories.add(identity.From(ctx).Owner(), s.offer.Show(p.Location.Directory))
		return each(modelsOf(s.configOf(ctx), p), modelInfoOf)
	})
}

// modelsOf returns the models that a directory may use, and those that its files name.
func modelsOf(cfg *config.Config, p *profile.Profile) []config.ModelInfo {
	named := namedModels(cfg, p)
	return slices.DeleteFunc(cfg.Models(named...), func(m config.ModelInfo) bool {
		isNamed := slices.ContainsFunc(named, func(ref session.ModelRef) bool {
			return ref.Provider == m.Provider && ref.ID == m.ID
		})
		return !isNamed && p.Policies.Model(session.ModelRef{Provider: m.Provider, ID: m.ID}) != nil
	})
}

// namedModels returns the models that a directory's files name. A user whose default model is not
// the host's is not offered the host's.
func namedModels(cfg *config.Config, p *profile.Profile) []session.ModelRef {
	named := p.NamedModels()
	named[0] = cfg.DefaultOver(p.Model)
	return named
}

// providersOf is modelsOf for providers.
func providersOf(cfg *config.Config, p *profile.Profile) []config.ProviderInfo {
	named := namedModels(cfg, p)
	return slices.DeleteFunc(cfg.Providers(named...), func(info config.ProviderInfo) bool {
		isNamed := slices.ContainsFunc(named, func(ref session.ModelRef) bool { return ref.Provider == info.ID })
		return !isNamed && p.Policies.Provider(info.ID) != nil
	})
}

func (s *Server) defaultModel(ctx context.Context, in atLocation) (protocol.Located[*protocol.ModelInfo], error) {
	cfg := s.configOf(ctx)
	if identity.From(ctx).Member() {
		// OpenCode's auth commands begin here, and name a directory on the member's own machine. So
		// one that is not theirs gets the default that holds without any, and nothing is read there.
		err := s.mayUseLocation(ctx, in.named())
		if errors.Is(err, session.ErrForbidden) {
			return located(workspace.Location{Directory: in.named()}, findModel(cfg.Models(), cfg.Model())), nil
		}
		if err != nil {
			return protocol.Located[*protocol.ModelInfo]{}, err
		}
	}
	return fromProfile(ctx, s, in, func(p *profile.Profile) *protocol.ModelInfo {
		return findModel(modelsOf(cfg, p), cfg.DefaultOver(p.Model))
	})
}

func findModel(models []config.ModelInfo, ref session.ModelRef) *protocol.ModelInfo {
	for _, m := range models {
		if m.Provider == ref.Provider && m.ID == ref.ID {
			return new(modelInfoOf(m))
		}
	}
	return nil
}

func (s *Server) listProviders(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Provider], error) {
	return fromProfile(ctx, s, in, func(p *profile.Profile) []protocol.Provider {
		return each(providersOf(s.configOf(ctx), p), providerOf)
	})
}

type inProvider struct {
	atLocation
	Provider string `path:"providerID"`
}

func (s *Server) getProvider(ctx context.Context, in inProvider) (protocol.Located[protocol.Provider], error) {
	all, err := s.listProviders(ctx, in.atLocation)
	if err != nil {
		return protocol.Located[protocol.Provider]{}, err
	}
	for _, p := range all.Data {
		if p.ID == in.Provider {
			return protocol.Located[protocol.Provider]{Location: all.Location, Data: p}, nil
		}
	}
	missing := notFound(protocol.TagProviderNotFound, "Provider", in.Provider)
	missing.ProviderID = in.Provider
	return protocol.Located[protocol.Provider]{}, missing
}

func providerOf(p config.ProviderInfo) protocol.Provider {
	out := protocol.Provider{ID: p.ID, Name: p.Name, Activation: "auto", Package: p.Package}
	if p.Configured {
		out.Activation = "enabled"
	}
	return out
}

func modelInfoOf(m config.ModelInfo) protocol.ModelInfo {
	return protocol.ModelInfo{
		ID:         m.ID,
		ModelID:    m.ModelID,
		ProviderID: m.Provider,
		Family:     m.Family,
		Name:       m.Name,
		Package:    m.Package,
		Capabilities: protocol.Capabilities{
			Tools:       m.Tools,
			Input:       orEmpty(m.Input),
			Output:      orEmpty(m.Output),
			Temperature: m.Temperature,
		},
		Variants: each(m.Variants, func(id string) protocol.Variant { return protocol.Variant{ID: id} }),
		Time:     protocol.ModelTime{Released: m.Released},
		Cost:     each(m.Cost, costOf),
		Status:   m.Status,
		Enabled:  true,
		Limit:    protocol.ModelLimit{Context: m.Context, Input: m.MaxInput, Output: m.MaxOutput},
	}
}

func costOf(t model.Tier) protocol.ModelCost {
	cost := protocol.ModelCost{
		Input:  t.Input,
		Output: t.Output,
		Cache:  protocol.CacheCost{Read: t.CacheRead, Write: t.CacheWrite},
	}
	if t.Above > 0 {
		cost.Tier = protocol.CostTier{Type: "context", Size: t.Above}
	}
	return cost
}
