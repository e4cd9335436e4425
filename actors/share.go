package actors

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/slots"
)

// newPools returns the slots of the providers that limit their concurrency.
func (h *Host) newPools() map[string]*slots.Pool {
	pools := map[string]*slots.Pool{}
	for id, sharing := range h.config.Sharing {
		if sharing.Concurrency > 0 {
			pools[id] = slots.New(sharing.Concurrency, h.clock.AfterFunc)
		}
	}
	return pools
}

// stream is the one way to a model. A slot is held for the request alone, whose
// timeouts start only once it has one.
func (s scene) stream(
	ctx context.Context, provider string, c *model.Conversation, p *model.Prompt, onDelta func(model.Delta),
) (reply model.Reply, err error) {
	if pool := s.host.pools[provider]; pool != nil {
		var slot slots.Slot
		if slot, err = pool.Acquire(ctx, s.root(ctx)); err != nil {
			return reply, err
		}
		defer func() { slot.Release(s.host.pauseAfter(err)) }()
	}
	if err := s.host.store.Check(s.owner); err != nil {
		return reply, err
	}
	return s.request(ctx, c, p, onDelta)
}

// root names the session's tree. If an ancestor cannot be read, that one stands for it.
func (s scene) root(ctx context.Context) string {
	info := s.state.Info
	for depth := info.Depth; depth > 1; depth-- {
		parent, err := s.host.Info(ctx, info.Parent)
		if err != nil {
			break
		}
		info = parent
	}
	if info.Parent != "" {
		return info.Parent
	}
	return info.ID
}

// pauseAfter returns how long everyone should leave a provider alone after err.
func (h *Host) pauseAfter(err error) time.Duration {
	failed, ok := errors.AsType[*model.Error](err)
	if !ok || failed.Failure.Type != model.FailureRateLimit {
		return 0
	}
	asked := time.Duration(failed.Failure.RetryAfterMs) * time.Millisecond
	return min(max(asked, h.policy.MinRetryDelay), h.policy.MaxRetryDelay)
}

// fallbacks returns the usable models that may take over from one, within a directory's policies.
func (h *Host) fallbacks(from session.ModelRef, policies config.Policies) (refs []session.ModelRef) {
	for _, ref := range h.config.Sharing[from.Provider].Fallbacks {
		if ref == from || policies.Model(ref) != nil {
			continue
		}
		if _, err := h.config.Endpoint(ref); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}
