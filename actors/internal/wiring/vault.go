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
	p.Vault = vault.New(vault.Options{Records: p.Records, Keys: keys, Host: p.Secrets, IsMember: p.lacksAdminRole, Clock: p.Clock})
	p.Accounts = &accounts.Accounts{Config: p.Config, Vault: p.Vault, Users: p.Users}
}
