package op

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/tool/permission"
)

// A session's settings are written again with each change to its list entry, so they stay small.
const (
	MaxTitleBytes    = 4 << 10
	MaxModelBytes    = 1 << 10
	maxMetadataBytes = 32 << 10
	maxRulesBytes    = 64 << 10
)

// CheckID refuses an id that is malformed or lacks the prefix. Like every check here,
// it wraps [session.ErrInvalid].
func CheckID(prefix, id string) error {
	if !ids.Valid(prefix, id) {
		return fmt.Errorf("%w: the id %.300q must begin with %q, and have at most %d letters, digits and _-:.@+=,%%",
			session.ErrInvalid, id, prefix, ids.MaxLength)
	}
	return nil
}

// CheckSize refuses a size over the limit. The error calls the value what.
func CheckSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: %s: %d bytes is over the limit of %d", session.ErrInvalid, what, size, limit)
	}
	return nil
}

// Endpoints resolves the names of models.
type Endpoints interface {
	// Endpoint returns where a model is, with its key. It returns the same pointer for as
	// long as nothing changes, and does not block.
	Endpoint(ref session.ModelRef) (*model.Endpoint, error)
	// AwaitCatalog waits for one fetch of the catalogue of models, if the copy lacks ref.
	AwaitCatalog(ctx context.Context, ref session.ModelRef)
}

// CheckModel refuses a model that cannot be reached. It may wait for the catalogue first.
// The zero value, which means the default, passes.
func CheckModel(ctx context.Context, models Endpoints, ref session.ModelRef) error {
	models.AwaitCatalog(ctx, ref)
	if ref == (session.ModelRef{}) {
		return nil
	}
	if err := CheckSize("the model's name", len(ref.String())+len(ref.Variant), MaxModelBytes); err != nil {
		return err
	}
	if _, err := models.Endpoint(ref); err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return nil
}

// CheckChange refuses settings that are malformed or too large.
func CheckChange(c session.Changed) error {
	if c.Title != nil {
		if err := CheckSize("the title", len(*c.Title), MaxTitleBytes); err != nil {
			return err
		}
	}
	if c.Rules != nil {
		text, _ := json.Marshal(*c.Rules) // Strings always encode.
		if err := CheckSize("the permission rules", len(text), maxRulesBytes); err != nil {
			return err
		}
		if err := permission.Validate(*c.Rules); err != nil {
			return err
		}
	}
	if err := CheckSize("the metadata", len(c.Metadata), maxMetadataBytes); err != nil {
		return err
	}
	return CheckMetadata(c.Metadata)
}

// CheckMetadata refuses metadata that is neither nil nor a JSON object.
func CheckMetadata(metadata json.RawMessage) error {
	if metadata != nil && !IsObject(metadata) {
		return fmt.Errorf("%w: the metadata is not a JSON object", session.ErrInvalid)
	}
	return nil
}

// CheckDelivery refuses an unknown delivery.
func CheckDelivery(d session.Delivery) error {
	if d != session.Steer && d != session.Queue {
		return fmt.Errorf("%w: the delivery is %.100q, not %q or %q", session.ErrInvalid, d, session.Steer, session.Queue)
	}
	return nil
}

// IsObject reports whether text is a JSON object.
func IsObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text)
}

// NoEntry is the error for a message, an inbox item or the like that a session does not have.
func NoEntry(what, id string) error { return fmt.Errorf("%s %.300s: %w", what, id, session.ErrNoEntry) }

// CheckSetup checks the id and the settings of a new session.
func CheckSetup(id string, s session.Setup) error {
	if err := CheckID("ses", id); err != nil {
		return err
	}
	return CheckChange(session.Changed{Title: &s.Title, Metadata: s.Metadata, Rules: &s.Rules})
}

// CheckImport checks the description of a session that is imported.
func CheckImport(info session.Info) error {
	if err := CheckSetup(info.ID, info.Setup); err != nil {
		return err
	}
	names := info.Agent + info.Model.String() + info.Model.Variant
	if err := CheckSize("the names of the agent and the model", len(names), MaxModelBytes); err != nil {
		return err
	}
	if info.Fork == nil {
		return nil
	}
	if err := CheckID("ses", info.Fork.Session); err != nil {
		return err
	}
	return CheckID("msg_", info.Fork.Message)
}
