package uplink

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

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

// registration returns what a session's journal holds once it is fully registered with the
// relay.
func (u *uplink) registration(info session.Info) session.Registered {
	var metadata map[string]any
	_ = json.Unmarshal(info.Metadata, &metadata) // Unreadable metadata names no organization.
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
	ingest := wire.Ingest{Data: []wire.Item{{Type: wire.ItemMeta, Data: wire.JSON(meta)}}}
	err := u.relay.post(ctx, known.IngestPath, ingest, nil)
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
