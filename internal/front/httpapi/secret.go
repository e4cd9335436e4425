package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/secret/vault"
)

// The routes here and in credential.go reach only the caller's own secrets, also for an admin.

func secretRoutes() []route {
	return []route{
		jsonRoute(ownOnly, "GET /api/troupe/secret", "troupe.secret.list",
			"List the caller's secrets, without their values", (*Server).listSecrets),
		jsonRoute(ownOnly, "POST /api/troupe/secret", "troupe.secret.set",
			"Store a provider's key, a git credential, a git author or a variable", (*Server).setSecret),
		noContentRoute(ownOnly, "DELETE /api/troupe/secret/{secretID}", "troupe.secret.remove", "Remove a secret", (*Server).removeSecret),
		jsonRoute(admins, "GET /api/troupe/seal", "troupe.seal.get",
			"Check the key that seals secrets, and list those that it does not open", (*Server).getSeal),
		jsonRoute(admins, "POST /api/troupe/seal/rotate", "troupe.seal.rotate", "Seal all secrets with a new key", (*Server).rotateSeal),
	}
}

// configOf returns the config with the models that the caller can use.
func (s *Server) configOf(ctx context.Context) *config.Config {
	return s.host.Accounts.Of(identity.From(ctx).Owner())
}

// secretsOf returns the caller's secrets, with every change that has been acknowledged.
func (s *Server) secretsOf(ctx context.Context) ([]vault.Entry, error) {
	set, err := s.host.Vault.Reload(identity.From(ctx).Owner())
	if err != nil {
		return nil, err
	}
	return set.Entries(), nil
}

func (s *Server) listSecrets(ctx context.Context, _ none) (protocol.Data[[]protocol.Secret], error) {
	entries, err := s.secretsOf(ctx)
	return data(orEmpty(each(entries, secretOf))), err
}

func secretOf(e vault.Entry) protocol.Secret {
	return protocol.Secret{ID: e.ID, Kind: string(e.Kind), Name: e.Name, Label: e.Label, Active: e.Active, Updated: e.Updated, Locked: e.Locked}
}

func (s *Server) setSecret(ctx context.Context, in struct{ Body protocol.NewSecret }) (protocol.Data[protocol.Secret], error) {
	n := in.Body
	e, err := s.putSecret(ctx, vault.Draft{Kind: vault.Kind(n.Kind), Name: n.Name, Value: n.Value, Username: n.Username, Label: n.Label})
	return data(secretOf(e)), err
}

// errNoProvider does not repeat the name, which may be the key.
var errNoProvider = invalid(protocol.KindPayload, "The host knows no such provider; GET /api/integration and /connect in OpenCode list them")

func (s *Server) putSecret(ctx context.Context, d vault.Draft) (vault.Entry, error) {
	if d.Value == protocol.RedactedKey {
		return vault.Entry{}, invalid(protocol.KindPayload, "This is no key, but what a Troupe host exports in the place of one")
	}
	if d.Kind == vault.Key {
		_, err := s.integration(ctx, d.Name)
		if errors.Is(err, session.ErrNoEntry) {
			return vault.Entry{}, errNoProvider
		}
		if err != nil {
			return vault.Entry{}, err
		}
	}
	return s.changeSecret(ctx, "key.set", func(owner string) (vault.Entry, error) { return s.host.Vault.Put(ctx, owner, d) })
}

type inSecret struct {
	ID string `path:"secretID"`
}

func (s *Server) removeSecret(ctx context.Context, in inSecret) error {
	_, err := s.changeSecret(ctx, "key.remove", func(owner string) (vault.Entry, error) { return s.host.Vault.Remove(ctx, owner, in.ID) })
	return err
}

var errNoSecret = refusal(http.StatusNotFound, protocol.TagCredentialNotFound, "You have no secret with this id")

// changeSecret changes one of the caller's secrets, and returns once every node that is up uses the result.
func (s *Server) changeSecret(ctx context.Context, action string, change func(owner string) (vault.Entry, error)) (vault.Entry, error) {
	owner := identity.From(ctx).Owner()
	before, err := s.secretsOf(ctx)
	if err != nil {
		return vault.Entry{}, err
	}
	e, err := change(owner)
	if errors.Is(err, session.ErrNoEntry) {
		return e, errNoSecret
	}
	if err != nil {
		return e, err
	}
	s.host.Audit.Record(ctx, audit.Entry{Action: action, Subject: identity.UserOf(owner), Target: e.ID, Detail: e.String()})
	// A node that does not answer learns of it from the journal, before anything that follows there.
	asking, cancel := context.WithTimeout(context.WithoutCancel(ctx), peerTimeout)
	defer cancel()
	askPeers[bool](asking, s, peerMessage{ReloadSecrets: &owner})
	if e.Kind == vault.Key {
		s.announceKeys(owner, e, before)
	}
	return e, nil
}

// reloadSecrets answers another node's changeSecret.
func (s *Server) reloadSecrets(owner string) (done bool) {
	_, err := s.host.Vault.Reload(owner)
	s.announceModels(owner)
	return err == nil
}

// announceKeys has a user's clients read their integrations, providers and models again.
func (s *Server) announceKeys(owner string, changed vault.Entry, before []vault.Entry) {
	provider := changed.Name
	at := identity.Scope{User: owner}
	updated := protocol.CredentialData{IntegrationID: provider, CredentialID: &changed.ID}
	batch := []liveEvent{newLiveEvent(at, protocol.EventCredentials, updated)}
	if set, err := s.host.Vault.Of(owner); err == nil {
		now := activeKey(set.Entries(), provider)
		switched := protocol.CredentialData{IntegrationID: provider}
		if now.ID != "" {
			switched.CredentialID = &now.ID
		}
		if was := activeKey(before, provider); was.ID != now.ID || was.Updated != now.Updated {
			batch = append(batch, newLiveEvent(at, protocol.EventCredentialSwitched, switched))
		}
	}
	s.broadcast(batch)
	s.announceModels(owner)
}

// activeKey returns the zero value if the provider has none.
func activeKey(entries []vault.Entry, provider string) vault.Entry {
	i := slices.IndexFunc(entries, func(e vault.Entry) bool { return e.Kind == vault.Key && e.Name == provider && e.Active })
	if i < 0 {
		return vault.Entry{}
	}
	return entries[i]
}
