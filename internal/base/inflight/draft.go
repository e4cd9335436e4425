package inflight

import "context"

// Draft is a reply that is being put together, whose size is not yet known. Only one
// at a time grows past [SmallBytes]. It belongs to one goroutine.
type Draft struct {
	budget *Budget
	size   int
	// large is its turn to grow past SmallBytes, or nil.
	large *Claim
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
	if d.large != nil || d.size <= SmallBytes {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, ErrFull)
	defer cancel()
	var err error
	d.large, err = d.budget.largeDraft.claim(ctx, 1)
	return err
}

// Done lets the next draft grow. A second call does nothing.
func (d *Draft) Done() {
	if d.large != nil {
		d.large.giveBack()
		d.large = nil
	}
}
