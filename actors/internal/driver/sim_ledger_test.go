package driver_test

import (
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// ledger is the oracle's own account of the journal. It never looks at the core's
// State, and checks each event against the world as it enters it.
type ledger struct {
	next uint64
	last session.Millis

	items []*item
	inbox []*item
	// treeSteps counts the steps since the last prompt, those of subagents too.
	treeSteps int

	execution string
	// unanswered says that the history ends in something for the model to answer,
	// and cutShort that a hold has stopped a turn there.
	unanswered, cutShort, owed bool
	steps, crashes             int
	open                       *step
	spent                      int64

	cancelling, cancelled, all bool
	suspended, deleting        bool
	held                       session.State
	jobs                       []string

	// delegations holds all that there have been, and children the open ones.
	delegations, children []*delegation
	// stopped says that a person has to ask before the session works again.
	stopped bool

	// order is the delivered item that the next event must carry out.
	order *item
	// due is a compaction that comes before all else.
	due       *lifecycle.Compact
	overflows int
	tokens    int64
	// futile counts the latest compactions after which the first step was full again.
	futile    int
	compacted bool

	seeding, staged, reverting bool
	title                      string
	selected                   lifecycle.Switch
	// revertFrom is where the revert that changes files would cut the history, and stagedAt where the staged one would.
	revertFrom, stagedAt uint64
	told                 []lifecycle.Told

	meter
	queued bool
	lapsed
}

type item struct {
	session.Admitted
	parked, dropped bool
	deliveries      int
}

type step struct {
	session.StepStarted
	retryAt              session.Millis
	streamed, compaction bool
	cut, silent          bool
	// kept says that a person or a child has put work into the step.
	kept             bool
	snapshot         *session.Snapshot
	cost             int64
	openParts, texts int
	calls            []*call
}

type call struct {
	session.ToolCalled
	hooked                      bool
	marker                      string
	reattaches, unreported      int
	request                     *session.Request
	refused, delegated, settled bool
}

func is[T session.Data](e session.Event) bool {
	_, ok := e.Data.(T)
	return ok
}

func first[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

func (l *ledger) item(id string) *item {
	return first(l.items, func(it *item) bool { return it.Item == id })
}

func (l *ledger) findCall(match func(*call) bool) *call {
	if l.open == nil {
		return nil
	}
	return first(l.open.calls, match)
}

func (l *ledger) call(id string) *call {
	return l.findCall(func(c *call) bool { return c.Call.ID == id })
}

func (l *ledger) inDoubt() *call {
	return l.findCall(func(c *call) bool { return c.marker != "" && !c.settled })
}

func (l *ledger) request() *session.Request {
	if c := l.findCall(func(c *call) bool { return c.request != nil }); c != nil {
		return c.request
	}
	return nil
}

func (l *ledger) retryAt() session.Millis {
	if l.open == nil {
		return 0
	}
	return l.open.retryAt
}

func (l *ledger) woken() bool {
	return l.owed || first(l.inbox, func(it *item) bool { return it.Wake }) != nil
}

// ready reports whether the calls before c let it run.
func (l *ledger) ready(c *call) bool {
	before := l.open.calls[:slices.Index(l.open.calls, c)]
	return !c.settled && !c.refused && !c.delegated && c.request == nil &&
		first(before, func(b *call) bool { return !b.settled && (!b.Repeatable || !c.Repeatable) }) == nil
}

// waits reports whether a call waits for a person or a child.
func (l *ledger) waits() bool {
	return l.findCall(func(c *call) bool { return c.request != nil || c.delegated && !c.settled }) != nil
}

// listed reports whether the session belongs in the recovery index.
func (l *ledger) listed() bool {
	return l.phase().Busy() || l.deleting || l.seeding || l.reverting || len(l.jobs)+len(l.children)+len(l.unbilled) > 0
}

func (l *ledger) phase() session.State {
	switch {
	case l.cancelling:
		return session.Cancelling
	case l.held != "":
		return l.held
	case l.paused, l.queued, l.retryAt() != 0, l.waits() && l.findCall(l.ready) == nil:
		return session.Waiting
	case l.execution != "" || l.woken():
		return session.Running
	}
	return session.Idle
}
