package agent

import (
	"context"
	"errors"
	"time"

	"github.com/troupe/troupe/internal/base/fair"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/internal/model/slots"
)

const (
	// maxPause bounds how long one refusal holds other sessions back. The refused one waits as
	// long as the provider has asked.
	maxPause = time.Minute
	// titleLag puts a title behind the step that began with it, for which a person is waiting.
	titleLag = 5 * time.Second
)

// awaitSlot waits until a call to endpoint may begin. A session shares its turns with its subagents.
func (r *runner) awaitSlot(ctx context.Context, endpoint *model.Endpoint) (slots.Slot, error) {
	return r.Slots.Acquire(ctx, slots.Request{
		Provider:    endpoint.Ref.Provider,
		Concurrency: r.Config.Sharing[endpoint.Ref.Provider].Concurrency,
		Account:     endpoint.Account,
		Claim: func() fair.Claim {
			return fair.Claim{User: r.State.Info.User, Group: r.rootSession(ctx), Order: r.Clock.Now().Add(r.slotLag).UnixMicro()}
		},
	})
}

// pauseAfter returns how long all who share the call's account should leave its provider alone
// after err. An account with no credit gives another kind of failure, and so no pause.
func (r *runner) pauseAfter(err error) time.Duration {
	failed, ok := errors.AsType[*model.Error](err)
	if !ok || failed.Failure.Type != model.FailureRateLimit {
		return 0
	}
	askedMs := failed.Failure.RetryAfterMs
	if askedMs > max(r.Policy.MaxAskedDelay, r.Policy.MaxRetryDelay).Milliseconds() {
		askedMs = 0 // Nobody will wait that out, and each session must find that for itself.
	}
	return min(max(time.Duration(askedMs)*time.Millisecond, r.Policy.MinRetryDelay), maxPause)
}
