package actors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/tool/permission"
)

// These are rewritten with a session's listing, so they stay small.
const (
	maxTitleBytes    = 4 << 10
	maxMetadataBytes = 32 << 10
	maxRulesBytes    = 64 << 10
	maxModelBytes    = 1 << 10
)

func checkID(prefix, id string) error {
	if !ids.Valid(prefix, id) {
		return fmt.Errorf("%w: the id %.300q must begin with %q, and have at most %d letters, digits and _-:.@+=,%%",
			session.ErrInvalid, id, prefix, ids.MaxLength)
	}
	return nil
}

func (h *Host) checkModel(ref session.ModelRef) error {
	if ref == (session.ModelRef{}) {
		return nil
	}
	if err := checkSize("the model's name", len(ref.String())+len(ref.Variant), maxModelBytes); err != nil {
		return err
	}
	if _, err := h.config.Endpoint(ref); err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return nil
}

func checkChange(c session.Changed) error {
	if c.Title != nil {
		if err := checkSize("the title", len(*c.Title), maxTitleBytes); err != nil {
			return err
		}
	}
	if c.Rules != nil {
		text, _ := json.Marshal(*c.Rules) // strings always encode
		if err := cmp.Or(checkSize("the permission rules", len(text), maxRulesBytes), permission.Validate(*c.Rules)); err != nil {
			return err
		}
	}
	return cmp.Or(checkSize("the metadata", len(c.Metadata), maxMetadataBytes), checkMetadata(c.Metadata))
}

func checkSize(what string, size, limit int) error {
	if size > limit {
		return fmt.Errorf("%w: %s: %d bytes is over the limit of %d", session.ErrInvalid, what, size, limit)
	}
	return nil
}

func checkMetadata(metadata json.RawMessage) error {
	if metadata != nil && !isObject(metadata) {
		return fmt.Errorf("%w: the metadata is not a JSON object", session.ErrInvalid)
	}
	return nil
}

func isObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text)
}

func (h *Host) checkAgent(ctx context.Context, directory, agent string) error {
	if agent == "" {
		return nil
	}
	if _, err := h.offer.Plugins.At(ctx, directory); err != nil {
		return err
	}
	_, _, err := h.agent(directory, agent)
	if failure, ok := errors.AsType[*session.Failure](err); ok && failure.Type == session.FailureConfig {
		return nil // The turn says so, and its prompt is kept until the file is mended.
	}
	if err != nil {
		return fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	return nil
}
