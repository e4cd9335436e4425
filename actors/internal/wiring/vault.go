package wiring

import (
	"github.com/troupe/troupe/internal/config/accounts"
	"github.com/troupe/troupe/internal/secret/vault"
)

// buildVault builds the store of users' secrets.
func (p *Parts) buildVault() {
	keys := p.sealKeys
	if p.Cluster.Ownership.Transferable() { // One node's file is of no use to the others.
		keys = keys.InCluster(p.Cluster.Secret)
	}
	isMember := func(owner string) bool {
		rights, _ := p.Users.Rights(owner) // One who cannot be found is no admin.
		return !rights.Admin
	}
	p.Vault = vault.New(vault.Options{Records: p.Records, Keys: keys, Host: p.Secrets, IsMember: isMember, Clock: p.Clock})
	p.Accounts = &accounts.Accounts{Config: p.Config, Vault: p.Vault, Users: p.Users}
}
