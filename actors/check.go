package actors

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/session"
)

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
