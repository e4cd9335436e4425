package inflight

import (
	"context"
	"time"
)

// Draft is a reply that is being put together, whose size is not yet known. Only one
// at a time grows past [SmallBytes]. It belongs to one goroutine.
type Draft struct {
	budget *Budget
	size   int
	large  bool
}

type draftKey struct{}

// Draft begins a reply, for which [Grow] counts under the returned context. The caller
// calls Done once the reply has a claim, or has failed.
func (b *Budget) Draft(ctx context.Context) (context.Context, *Draft) {
	d := &Draft{budget: b}
	return context.WithValue(ctx, draftKey{}, d), d
}

// Grow adds n bytes to the draft of ctx, if it has one. It waits a few seconds for
// another large draft to be done, and then returns [ErrFull].
func Grow(ctx context.Context, n int) error {
	d, drafting := ctx.Value(draftKey{}).(*Draft)
	if !drafting {
		return nil
	}
	d.size += n
	if d.large || d.size <= SmallBytes {
		return nil
	}
	timeout := time.NewTimer(maxWait)
	defer timeout.Stop()
	select {
	case d.budget.largeDraft <- struct{}{}:
		d.large = true
		return nil
	case <-timeout.C:
		return ErrFull
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Done lets the next draft grow. A second call does nothing.
func (d *Draft) Done() {
	if d.large {
		d.large = false
		<-d.budget.largeDraft
	}
}
