package wiring

import (
	"context"
	"net/url"

	"github.com/troupe/troupe/actors/internal/upkeep"
	"github.com/troupe/troupe/internal/directory/confine"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/workspace/mirror"
)

// members are the registry's users as [confine.Users].
type members struct{ *users.Registry }

func (m members) Member(owner string) *confine.Member {
	rights, err := m.Rights(owner)
	if rights.Admin {
		return nil
	}
	return &confine.Member{Directories: rights.Directories, Err: err}
}

func (m members) Granted() (directories []string) {
	all, err := m.Known()
	if err != nil {
		return []string{"/"} // A node that cannot tell trusts nothing.
	}
	for _, u := range all {
		if rights := m.RightsOf(u); !rights.Admin {
			directories = append(directories, rights.Directories...)
		}
	}
	return directories
}

// enforceGrants runs until ctx ends.
func (p *Parts) enforceGrants(ctx context.Context) {
	upkeep.Grants{
		Users:     p.Users,
		Store:     p.Store,
		Ownership: p.Cluster.Ownership,
		Check:     func(user, directory string) error { return p.Offer.At(user, directory).Check() },
		Interrupt: p.options.Host.Interrupt,
		Log:       p.Log,
	}.Run(ctx)
}

// executorOf returns the executor of the commands that the host runs in an owner's workspace.
func (p *Parts) executorOf(owner string) exec.Executor { return p.Vault.Executor(owner, p.Processes) }

// repositorySecrets returns the list that is told of the token in an owner's URL. In the
// host's own, a member could have any text blanked out of everybody's output.
func (p *Parts) repositorySecrets(owner string) *secret.List {
	if owner == "" {
		return p.Secrets
	}
	return p.Vault.Secrets(owner)
}

// repositoryAccess returns what an owner may use of repositories now.
func (p *Parts) repositoryAccess(owner string) (mirror.Access, error) {
	rights, err := p.Users.Rights(owner)
	if err != nil {
		return mirror.Access{}, err
	}
	login := func(repository string) (*url.Userinfo, error) {
		own, err := p.Vault.Of(owner)
		if err != nil {
			return nil, err
		}
		login, found, err := own.Login(repository)
		if !found {
			return nil, err
		}
		return url.UserPassword(login.Username, login.Password), err
	}
	author := p.Vault.Author(owner)
	return mirror.Access{Member: !rights.Admin, HostKeys: rights.HostKeys, Login: login, Name: author.Name, Email: author.Email}, nil
}
