package uplink

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/relay/wire"
)

func (u *uplink) createSession(ctx context.Context, c *command) (wire.Created, error) {
	n, ok := readCreation(c.Data)
	if !ok {
		return wire.Created{}, errors.New("invalid create_session command")
	}
	n.ID = ids.NewSession()
	if err := u.create(ctx, n, c.SessionID); err != nil {
		// Clean up even if the command has timed out.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
		defer cancel()
		err = errors.Join(err, u.undoCreate(ctx, n.ID))
		// The exit of the last session may have left the uplink running only for this creation.
		c.endsUplink = u.interactive() && !u.anyAttached(ctx)
		return wire.Created{}, u.failure("failed to create session", err)
	}
	return wire.Created{ProtocolVersion: wire.Version, SessionID: n.ID}, nil
}

// undoCreate deletes whatever a failed create has left of a session.
func (u *uplink) undoCreate(ctx context.Context, id string) error {
	u.attached.Delete(id)
	err := u.host.Delete(ctx, id)
	// A heartbeat that is being built may have listed the session, so hide it until that is sent.
	u.heartbeats.mu.Lock()
	u.creating.Delete(id)
	u.heartbeats.mu.Unlock()
	if errors.Is(err, session.ErrNotFound) {
		return nil
	}
	return err
}

func readCreation(data json.RawMessage) (n session.NewSession, ok bool) {
	// The pointers tell an absent key from an empty value, which is invalid.
	type creation struct {
		Agent *string
		OrgID *string
		Model json.RawMessage
	}
	in, ok := decodeStrict[creation](data, "agent", "model", "orgId")
	if !ok {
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
		n.Model, ok = readModel(in.Model)
	}
	return n, ok
}

func readModel(data json.RawMessage) (model session.ModelRef, ok bool) {
	if !hasOnly(data, "providerID", "modelID", "variant") {
		return model, false
	}
	var m wire.ModelVariant
	if err := json.Unmarshal(data, &m); err != nil {
		return model, false
	}
	model = session.ModelRef{Provider: m.ProviderID, ID: m.ModelID, Variant: m.Variant}
	return model, m.ProviderID != "" && m.ModelID != ""
}

// create makes a session. If sibling is set, the new session uses that session's directory. It
// is claimed only after the relay has had the chance to refuse its organization.
func (u *uplink) create(ctx context.Context, n session.NewSession, sibling string) error {
	u.creating.Store(n.ID, nil)
	n.Directory = u.Directory
	if sibling != "" {
		other, _, err := u.owned(ctx, sibling)
		if err != nil {
			return err
		}
		n.Directory = other.Directory
	}
	info, err := u.host.Create(ctx, n)
	if err != nil {
		return err
	}
	// Any other failure is not fatal: a claimed session that is not registered is tried again.
	if err := u.register(ctx, info); errors.Is(err, errOrgRefused) {
		return err
	}
	if u.interactive() {
		u.attached.Store(n.ID, nil)
	}
	u.creating.Delete(n.ID)
	return u.announce(ctx, n.ID)
}
