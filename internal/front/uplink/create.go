package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/relay/wire"
)

func (u *uplink) createSession(ctx context.Context, c *command) (any, error) {
	n, ok := readCreation(c.Data)
	if !ok {
		return nil, errors.New("invalid create_session command")
	}
	n.ID = ids.NewSession()
	if err := u.create(ctx, n, c.SessionID); err != nil {
		u.attached.Delete(n.ID)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		if orphan := u.host.Delete(ctx, n.ID); !errors.Is(orphan, session.ErrNotFound) {
			err = errors.Join(err, orphan)
		}
		u.heartbeats.mu.Lock() // A heartbeat in the making may have listed it.
		u.creating.Delete(n.ID)
		u.heartbeats.mu.Unlock()
		c.last = u.interactive() && !u.anyAttached(ctx) // The last exit may have waited for this.
		return nil, u.failure("failed to create session", err)
	}
	return wire.Created{ProtocolVersion: wire.Version, SessionID: n.ID}, nil
}

func readCreation(data json.RawMessage) (n session.NewSession, ok bool) {
	var in struct {
		Agent, OrgID *string
		Model        json.RawMessage
	}
	if !strict(data, &in, "agent", "model", "orgId") {
		return n, false
	}
	if in.Agent != nil {
		n.Agent = *in.Agent
		if n.Agent == "" {
			return n, false
		}
	}
	if in.OrgID != nil {
		n.Metadata = wire.JSON(wire.Meta{OrgID: *in.OrgID})
		if !isUUID(*in.OrgID) {
			return n, false
		}
	}
	if in.Model != nil {
		var m wire.ModelVariant
		if !hasOnly(in.Model, "providerID", "modelID", "variant") || json.Unmarshal(in.Model, &m) != nil || m.ProviderID == "" || m.ModelID == "" {
			return n, false
		}
		n.Model = session.ModelRef{Provider: m.ProviderID, ID: m.ModelID, Variant: m.Variant}
	}
	return n, true
}

// create makes a session, in the directory of the session beside if that is set. It
// claims the session only after the relay has had the chance to refuse its organization.
func (u *uplink) create(ctx context.Context, n session.NewSession, beside string) error {
	u.creating.Store(n.ID, nil)
	n.Directory = u.Directory
	if beside != "" {
		other, _, err := u.owned(ctx, beside)
		if err != nil {
			return err
		}
		n.Directory = other.Directory
	}
	info, err := u.host.Create(ctx, n)
	if err != nil {
		return err
	}
	// After any other failure, the claim leads to another try.
	if err := u.register(ctx, info); errors.Is(err, errOrgRefused) {
		return err
	}
	if u.interactive() {
		u.attached.Store(n.ID, nil)
	}
	u.creating.Delete(n.ID)
	return u.announce(ctx, n.ID)
}

func isUUID(text string) bool {
	return len(text) == len(uuid.Nil.String()) && uuid.Validate(text) == nil
}

// firstOrg returns the first of the candidates that can name an organization.
func firstOrg(candidates ...string) string {
	for _, org := range candidates {
		if isUUID(org) {
			return org
		}
	}
	return ""
}

// registration is what a session's journal says once the relay is up to date.
func (u *uplink) registration(info session.Info) session.Registered {
	var metadata map[string]any
	_ = json.Unmarshal(info.Metadata, &metadata) // What is unreadable falls through.
	named, _ := metadata["orgId"].(string)
	return session.Registered{Relay: u.URL, Org: firstOrg(named, u.Org)}
}

var errOrgRefused = errors.New("the relay refuses the session's organization")

// register tells the relay of a session and its organization, and journals that.
func (u *uplink) register(ctx context.Context, info session.Info) error {
	var known wire.Registered
	if err := u.relay.post(ctx, wire.PathRegister, wire.Register{SessionID: info.ID}, &known); err != nil {
		return err
	}
	registered := u.registration(info)
	meta := wire.Meta{OrgID: firstOrg(registered.Org, known.AccountID)}
	err := u.relay.post(ctx, known.IngestPath, wire.Ingest{Data: []wire.Item{{Type: wire.ItemMeta, Data: wire.JSON(meta)}}}, nil)
	switch {
	case statusOf(err) == http.StatusForbidden:
		// Titles can be synced all the same, and the organization is tried again.
		registered.Org = ""
		err = errors.Join(errOrgRefused, err)
	case err != nil:
		return err
	}
	return errors.Join(err, u.relayed.Register(ctx, info.ID, registered))
}
