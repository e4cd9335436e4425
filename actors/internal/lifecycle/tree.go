package lifecycle

import (
	"cmp"

	"github.com/troupe/troupe/actors/session"
)

// Tree bounds the work that one prompt causes, in subagents at every depth. Limits on each
// session alone would multiply with the number of subagents.
//
// The session that the person prompted is the root, and keeps the counts. Every other
// asks it with [UseTree] before it starts something. A request that is repeated after
// a crash counts twice, which errs on the safe side.
type Tree struct {
	// Root is empty in the root itself.
	Root string `json:",omitempty"`
	// Used is zero in all but the root. A person's next prompt resets it.
	Used Totals `json:",omitzero"`
}

// Totals are a tree's counts, or the limits on them.
type Totals struct {
	Subagents, Steps, Jobs int
}

func (t *Totals) of(total session.TreeTotal) *int {
	switch total {
	case session.TreeSubagents:
		return &t.Subagents
	case session.TreeJobs:
		return &t.Jobs
	default:
		return &t.Steps
	}
}

// TreeRoot returns the session that keeps the counts for this one's work.
func (s *State) TreeRoot() string { return cmp.Or(s.Tree.Root, s.Info.ID) }

// UseTree asks a root for one more of something. Past the limit its error is a
// [*session.Failure].
type UseTree session.TreeUsed

func (c UseTree) decide(d *decision) error {
	if spent := d.treeLimitFailure(c.Total); spent != nil {
		return spent
	}
	d.emit(session.TreeUsed(c))
	return nil
}

// treeLimitFailure returns why there can be no more of something, or nil.
func (d *decision) treeLimitFailure(total session.TreeTotal) *session.Failure {
	limit := *d.env.MaxTree.of(total)
	if *d.Tree.Used.of(total) < limit {
		return nil
	}
	kind := session.FailureTool
	if total == session.TreeSteps {
		kind = session.FailureStepLimit
	}
	return failure(kind,
		"The prompt has reached its limit of %d %s, which it shares with all its subagents (limits.tree_%[2]s).", limit, total)
}
