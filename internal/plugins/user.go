package plugins

import (
	"context"

	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins/lore"
)

// asUser returns the context for a plugin's call to the host. The call has the present rights
// of the location's user, even if ctx is that of an admin's request.
func (l *Location) asUser(ctx context.Context) (context.Context, error) {
	caller := identity.From(ctx)
	caller.Kind = identity.Plugin
	caller.User = l.scope.User
	caller.Admin = false
	if caller.User != "" {
		rights, err := l.manager.options.Host.Rights(caller.User)
		if err != nil {
			return nil, err
		}
		caller.Admin = rights.Admin
	}
	return identity.With(ctx, caller), nil
}

// Review follows a change in the users' rights. It unloads the plugins of each scope that is
// no longer allowed, and elsewhere those that the user's profile no longer has. It reads files.
func (m *Manager) Review(allowed func(identity.Scope) bool) {
	for _, l := range m.locationsOfUsers() {
		if allowed(l.scope) {
			m.options.Profiles.Expire(l.scope)
			l.refreshProfile()
		} else {
			l.cancel(errReleased)
		}
	}
}

// locationsOfUsers returns all locations but the built-in admin's.
func (m *Manager) locationsOfUsers() (list []*Location) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for scope, l := range m.locations {
		if scope.User != "" {
			list = append(list, l)
		}
	}
	return list
}

// StopUser unloads a user's plugins on this node, and stops all the programs that they have started.
func (m *Manager) StopUser(user string) {
	for _, l := range m.locationsOfUsers() {
		if l.scope.User == user {
			l.cancel(errReleased)
		}
	}
	for _, p := range m.programs.of(user) {
		p.Stop()
	}
}

// EraseUser deletes the files that built-in plugins keep for a user on this node. Stop the user first.
func (m *Manager) EraseUser(user string) error { return lore.EraseUser(user) }
