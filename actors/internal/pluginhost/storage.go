package pluginhost

import (
	"context"
	"encoding/json"

	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/plugin"
)

type storageKey struct{ user, plugin string }

// storage is what one plugin keeps for one user.
type storage struct {
	*store.Values
	user  string
	users *users.Registry
}

// Set refuses a removed user, for whom a plugin's clean-up could store again what has been erased.
func (s *storage) Set(key string, value json.RawMessage) error {
	if s.user != "" {
		if _, err := s.users.Rights(s.user); err != nil {
			return err
		}
	}
	return s.Values.Set(key, value)
}

// Storage returns the values that the plugin id keeps for a user.
func (p *Host) Storage(user, id string) plugin.Storage {
	s, _ := p.storage.LoadOrStore(storageKey{user, id}, &storage{Values: p.Store.Values(user, id), user: user, users: p.Users})
	return s.(*storage)
}

// EraseUser deletes what all plugins have stored for a removed user. It can be repeated.
func (p *Host) EraseUser(_ context.Context, id string) error {
	for key := range p.storage.Range {
		if key.(storageKey).user == id {
			p.storage.Delete(key)
		}
	}
	return p.Store.EraseValues(id)
}
