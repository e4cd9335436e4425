package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model/providers"
)

// An Integration is a provider that a user may store a key for. It holds no secret.
type Integration struct {
	ID, Name string
	// HostKey says that the user's calls are made with a key or a sign-in of the host's.
	HostKey bool
}

// Integrations lists the providers that a key would make usable, or that are usable, by their ids.
func (c *Config) Integrations() (list []Integration) {
	reg := c.registry
	ids := slices.Concat(slices.Collect(maps.Keys(reg.providers)), slices.Collect(maps.Keys(providers.Locals)))
	for _, entry := range reg.catalog().Providers() {
		ids = append(ids, entry.ID)
	}
	for _, id := range sortedUnion(ids, nil) {
		if found, err := c.Integration(id); err == nil {
			list = append(list, found)
		}
	}
	return list
}

// Integration returns a provider, or why no key would make it usable. That is
// [session.ErrNoEntry] if it is unknown.
func (c *Config) Integration(id string) (Integration, error) {
	reg := c.registry
	cat := reg.catalog()
	p := reg.provider(cat, id)
	if p == nil {
		return Integration{}, fmt.Errorf("%w: the host knows no such provider", session.ErrNoEntry)
	}
	if err := errors.Join(reg.policies.Provider(id), reg.policies.check(connectIntegration, id)); err != nil {
		return Integration{}, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	keyed := *p
	new(withAnyKey(id)).giveKey(&keyed)
	t := keyed.base
	err := keyed.route(&t, "", nil)
	if err == nil {
		err = keyed.checkUsable(t)
	}
	if err != nil {
		return Integration{}, fmt.Errorf("%w: a key would not be enough, since the host's config lacks something: %w", session.ErrInvalid, err)
	}
	found := Integration{ID: id, Name: p.name}
	if entry := cat.Provider(id); entry != nil {
		found.Name = cmp.Or(found.Name, entry.Name)
	}
	found.Name = cmp.Or(found.Name, id)
	t = p.base
	found.HostKey = p.active() && p.route(&t, "", nil) == nil && t.signsIn() && !t.hasOwnKey()
	return found, nil
}

// AwaitProvider waits for one fetch of the catalogue if the host has none, and that may tell of the
// provider id or of its models. With an empty id, it waits only if the user has no usable default
// model, so that a host with only local models never dials out.
func (c *Config) AwaitProvider(ctx context.Context, id string) {
	reg := c.registry
	if !reg.source.fetch || reg.source.failed.Load() || reg.catalog() != nil {
		return
	}
	p := reg.providers[id]
	if (id == "" && !reg.lacksHostModel()) || (p != nil && !reg.describes(p)) {
		return
	}
	_ = reg.fetch(ctx) // The providers that are known without it are still there.
}
