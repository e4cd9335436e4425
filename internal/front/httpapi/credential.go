package httpapi

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/secret/vault"
	"github.com/troupe/troupe/internal/workspace"
)

const (
	integrationPath = "/api/integration/{integrationID}"
	credentialPath  = "/api/credential/{credentialID}"

	// keyMethod is the one way to connect.
	keyMethod = "key"
	// hostConnection is shown where OpenCode names the variable that a key is from.
	hostConnection = "HOST_KEY"
	// providersTimeout bounds a list's wait for the catalogue, since the terminal UI asks for it as it starts.
	providersTimeout = 3 * time.Second
)

// credentialRoutes are OpenCode's view of the caller's keys for providers.
func credentialRoutes() []route {
	return append([]route{
		jsonRoute(ownOnly, "GET /api/integration", "integration.list", "List the providers that take a key", (*Server).listIntegrations),
		jsonRoute(ownOnly, "GET "+integrationPath, "integration.get", "Get a provider that takes a key", (*Server).getIntegration),
		noContentRoute(ownOnly, "POST "+integrationPath+"/connect/key", "integration.connect.key",
			"Store a key for a provider, and use it", (*Server).connectKey),
		jsonRoute(ownOnly, "GET /api/credential", "credential.list", "List the caller's keys, without their values", (*Server).listCredentials),
		jsonRoute(ownOnly, "POST /api/credential", "credential.create", "Store a key for a provider", (*Server).createCredential),
		noContentRoute(ownOnly, "PATCH "+credentialPath, "credential.update", "Change a key's label", (*Server).labelCredential),
		noContentRoute(ownOnly, "DELETE "+credentialPath, "credential.remove", "Remove a key", (*Server).removeCredential),
		noContentRoute(ownOnly, "POST "+credentialPath+"/activate", "credential.activate",
			"Call a provider with this key", (*Server).activateCredential),
	}, unbuiltSignInRoutes()...)
}

var errOnlyKeys = invalid(protocol.KindPayload, "This way to sign in to a provider is not built: Troupe takes only API keys")

// unbuiltSignInRoutes say why they refuse, in an error that OpenCode's clients show.
func unbuiltSignInRoutes() []route {
	const summary = "Refuse a way to sign in that is not built"
	type inAttempt struct {
		inIntegration
		Attempt string `path:"attemptID"`
	}
	begin := func(*Server, context.Context, inIntegration) error { return errOnlyKeys }
	follow := func(*Server, context.Context, inAttempt) error { return errOnlyKeys }
	connect := integrationPath + "/connect/"
	return []route{
		noContentRoute(anyUser, "POST /api/experimental/integration/wellknown", "experimental.integration.wellknown.add", summary,
			func(*Server, context.Context, none) error { return errOnlyKeys }),
		noContentRoute(anyUser, "POST "+connect+"external", "integration.connect.external", summary, begin),
		noContentRoute(anyUser, "POST "+connect+"oauth", "integration.oauth.connect", summary, begin),
		noContentRoute(anyUser, "GET "+connect+"oauth/{attemptID}", "integration.oauth.status", summary, follow),
		noContentRoute(anyUser, "DELETE "+connect+"oauth/{attemptID}", "integration.oauth.cancel", summary, follow),
		noContentRoute(anyUser, "POST "+connect+"oauth/{attemptID}/complete", "integration.oauth.complete", summary, follow),
		noContentRoute(anyUser, "POST "+connect+"command", "integration.command.connect", summary, begin),
		noContentRoute(anyUser, "GET "+connect+"command/{attemptID}", "integration.command.status", summary, follow),
		noContentRoute(anyUser, "DELETE "+connect+"command/{attemptID}", "integration.command.cancel", summary, follow),
	}
}

type inIntegration struct {
	atLocation
	ID string `path:"integrationID"`
}

// anyLocation returns the location to answer with. Keys are the same everywhere, and OpenCode's
// auth commands name the directory that they run in, which may be on another machine.
func (s *Server) anyLocation(ctx context.Context, in atLocation) workspace.Location {
	location, err := s.resolve(ctx, in)
	if err != nil {
		return workspace.Location{Directory: cmp.Or(in.named(), "/")}
	}
	return location
}

// integration returns a provider as it is for the caller.
func (s *Server) integration(ctx context.Context, id string) (config.Integration, error) {
	cfg := s.configOf(ctx)
	cfg.AwaitProvider(ctx, id)
	return cfg.Integration(id)
}

func (s *Server) listIntegrations(ctx context.Context, in atLocation) (protocol.Located[[]protocol.Integration], error) {
	cfg := s.configOf(ctx)
	waiting, cancel := context.WithTimeout(ctx, providersTimeout)
	defer cancel()
	cfg.AwaitProvider(waiting, "")
	entries, err := s.secretsOf(ctx)
	offered := cfg.Integrations()
	for _, e := range entries {
		// A key must stay in sight after its provider has gone, so that it can be removed.
		if e.Kind == vault.Key && !slices.ContainsFunc(offered, func(i config.Integration) bool { return i.ID == e.Name }) {
			offered = append(offered, config.Integration{ID: e.Name, Name: e.Name})
		}
	}
	list := each(offered, func(i config.Integration) protocol.Integration { return integrationOf(i, entries) })
	return located(s.anyLocation(ctx, in), orEmpty(list)), err
}

func (s *Server) getIntegration(ctx context.Context, in inIntegration) (reply protocol.Located[protocol.Integration], err error) {
	found, err := s.integration(ctx, in.ID)
	if err != nil {
		return reply, noIntegration(in.ID)
	}
	entries, err := s.secretsOf(ctx)
	return located(s.anyLocation(ctx, in.atLocation), integrationOf(found, entries)), err
}

func noIntegration(id string) *protocol.Error {
	e := notFound(protocol.TagIntegrationNotFound, "Integration", id)
	e.IntegrationID = id
	return e
}

func integrationOf(i config.Integration, entries []vault.Entry) protocol.Integration {
	connections := []protocol.Connection{}
	for _, e := range entries {
		if e.Kind != vault.Key || e.Name != i.ID {
			continue
		}
		c := protocol.Connection{Type: "credential", ID: e.ID, Label: labelOf(e), Method: keyMethod}
		if e.Locked {
			c.Status = &protocol.ConnectionStatus{Status: "needs_auth", Message: "The host cannot unseal this key. Enter it again."}
		}
		at := len(connections)
		if e.Active {
			at = 0
		}
		connections = slices.Insert(connections, at, c)
	}
	if i.HostKey {
		connections = append(connections, protocol.Connection{Type: "env", Name: hostConnection})
	}
	return protocol.Integration{ID: i.ID, Name: i.Name, Methods: []protocol.IntegrationMethod{{Type: keyMethod}}, Connections: connections}
}

// labelOf tells a provider's keys apart, since OpenCode shows nothing else of them.
func labelOf(e vault.Entry) string {
	return cmp.Or(e.Label, "key "+e.ID[max(0, len(e.ID)-4):])
}

type keyConnection struct {
	inIntegration
	Body protocol.KeyConnection
}

func (s *Server) connectKey(ctx context.Context, in keyConnection) error {
	if _, err := s.integration(ctx, in.ID); errors.Is(err, session.ErrNoEntry) {
		return noIntegration(in.ID)
	}
	entries, err := s.secretsOf(ctx)
	if err != nil {
		return err
	}
	// A key that is entered again takes the place of the one that does not open.
	another := !activeKey(entries, in.ID).Locked
	_, err = s.putSecret(ctx, vault.Draft{Kind: vault.Key, Name: in.ID, Value: in.Body.Key, Label: in.Body.Label, Another: another})
	return err
}

func (s *Server) listCredentials(ctx context.Context, _ none) (protocol.Data[[]protocol.Credential], error) {
	entries, err := s.secretsOf(ctx)
	keys := slices.DeleteFunc(entries, func(e vault.Entry) bool { return e.Kind != vault.Key })
	return data(orEmpty(each(keys, credentialOf))), err
}

func credentialOf(e vault.Entry) protocol.Credential {
	value := protocol.CredentialValue{Type: keyMethod, Key: protocol.RedactedKey}
	return protocol.Credential{ID: e.ID, IntegrationID: e.Name, Label: labelOf(e), Active: e.Active, Value: value}
}

func (s *Server) createCredential(ctx context.Context, in struct{ Body protocol.NewCredential }) (protocol.Data[protocol.Credential], error) {
	n := in.Body
	if n.Value.Type != keyMethod {
		return protocol.Data[protocol.Credential]{}, errOnlyKeys
	}
	e, err := s.putSecret(ctx, vault.Draft{
		Kind: vault.Key, Name: n.IntegrationID, Value: n.Value.Key, ID: n.ID, Label: n.Label,
		Another: true, Spare: n.Activate != nil && !*n.Activate,
	})
	return data(credentialOf(e)), err
}

type inCredential struct {
	ID string `path:"credentialID"`
}

type credentialChange struct {
	inCredential
	Body protocol.CredentialChange
}

func (s *Server) labelCredential(ctx context.Context, in credentialChange) error {
	_, err := s.changeSecret(ctx, "key.label", func(owner string) (vault.Entry, error) {
		return s.host.Vault.SetLabel(ctx, owner, in.ID, in.Body.Label)
	})
	return err
}

func (s *Server) removeCredential(ctx context.Context, in inCredential) error {
	return s.removeSecret(ctx, inSecret(in))
}

func (s *Server) activateCredential(ctx context.Context, in inCredential) error {
	_, err := s.changeSecret(ctx, "key.activate", func(owner string) (vault.Entry, error) { return s.host.Vault.Activate(ctx, owner, in.ID) })
	return err
}
