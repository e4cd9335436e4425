// Package accounts gives each user the host's config with the models that they can use.
//
// It guarantees that a stored or removed key, and a change to a user's rights, hold from the next
// call of [Accounts.Of] on, and that the result stays the same pointer while neither changes.
package accounts

import (
	"sync"

	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/secret/vault"
)

// Accounts is safe for concurrent use. It must not be copied.
type Accounts struct {
	Config *config.Config
	Vault  *vault.Store
	Users  *users.Registry

	// known has a view for each owner.
	known sync.Map
}

// A view is a user's config, with what it was made from.
type view struct {
	secrets  *vault.Set
	hostKeys bool
	config   *config.Config
}

// Of returns the config for an owner's work. It waits for the journal only if that user or their
// secrets are not in memory. If they cannot be read, every model fails with the cause.
func (a *Accounts) Of(owner string) *config.Config {
	rights, err := a.Users.Rights(owner)
	if err != nil {
		return a.Config.As(config.Account{Err: err})
	}
	secrets, err := a.Vault.Of(owner)
	if err != nil {
		return a.Config.As(config.Account{Err: err})
	}
	if found, ok := a.known.Load(owner); ok {
		if v := found.(view); v.secrets == secrets && v.hostKeys == rights.HostKeys {
			return v.config
		}
	}
	v := view{secrets: secrets, hostKeys: rights.HostKeys, config: a.Config}
	account := accountOf(owner, secrets)
	account.HostKeys = rights.HostKeys
	if owner != "" || len(account.Keys)+len(account.Locked) > 0 {
		v.config = a.Config.As(account)
	}
	a.known.Store(owner, v)
	return v.config
}

func accountOf(owner string, secrets *vault.Set) config.Account {
	account := config.Account{User: identity.UserOf(owner), Keys: map[string]string{}, Locked: map[string]error{}}
	for _, e := range secrets.Entries() {
		if e.Kind != vault.Key {
			continue
		}
		key, err := secrets.Key(e.Name)
		if err != nil {
			account.Locked[e.Name] = err
		} else {
			account.Keys[e.Name] = key
		}
	}
	return account
}
