package task

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/answer"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/persistence"
)

// maxSleep bounds the time between two looks at a task, since a timer does not follow a clock
// that is set. It leaves a waiting session time to passivate.
const maxSleep = 5 * time.Minute

// watch answers the session's requests until there is a verdict or a correction.
func (d driver) watch(ctx context.Context) error {
	schema, err := d.schema()
	if errors.Is(err, persistence.ErrCorrupt) {
		return d.conclude(ctx, failed(session.FailureStorage, d.describe(err)))
	}
	if err != nil {
		return err
	}
	changed, stopWatching := d.tasks.Watch(d.key)
	defer stopWatching()
	tree := &treeListener{hub: d.o.Hub, changed: await.NewFlag(), stops: map[string]func(){}}
	defer tree.close()
	for {
		r, err := d.tasks.Get(d.key)
		if err != nil || r.Value.movedOn(d.t) {
			return err
		}
		seen, err := d.observe(ctx, tree)
		if errors.Is(err, persistence.ErrCorrupt) {
			return d.conclude(ctx, failed(session.FailureStorage, d.describe(err)))
		}
		if err != nil {
			return err
		}
		decided := d.t.judge(seen, schema, d.now())
		switch {
		case decided.verdict != nil:
			return d.conclude(ctx, *decided.verdict)
		case decided.correction != "":
			return d.correct(ctx, decided.correction)
		}
		if err := d.reply(ctx, decided.replies); err != nil {
			return err
		}
		asking := len(seen.requests) > len(decided.replies)
		if d.t.User != "" && asking != r.Value.Asking {
			if err := d.update(ctx, func(t *task) { t.Asking = asking }); err != nil {
				return err
			}
		}
		stopTimer := d.raiseAfter(d.t.timeLeft(d.now(), maxSleep), tree.changed)
		err = sleep(ctx, changed, tree.changed)
		stopTimer()
		if err != nil {
			return err
		}
	}
}

// timeLeft returns the time until the task's deadline, or limit if that is less.
func (t *task) timeLeft(now session.Millis, limit time.Duration) time.Duration {
	if t.Deadline == 0 {
		return limit
	}
	return min(limit, t.Deadline.Time().Sub(now.Time()))
}

// schema returns nil if the task has none.
func (d driver) schema() (*answer.Schema, error) {
	if !d.t.HasSchema {
		return nil, nil
	}
	c, err := d.contentOf(d.t)
	if err != nil {
		return nil, err
	}
	return answer.Compile(c.Schema)
}

func (d driver) correct(ctx context.Context, text string) error {
	now := d.now()
	return d.update(ctx, func(t *task) {
		t.Corrections++
		t.queueInput(now, text)
	})
}

func (d driver) reply(ctx context.Context, replies []reply) error {
	for _, r := range replies {
		_, err := op.Ask(ctx, d.o.Sessions, r.request.Session, op.Answer{Request: r.request.ID, Answer: r.answer})
		tooLate := errors.Is(err, session.ErrSettled) || errors.Is(err, session.ErrNoEntry) || errors.Is(err, session.ErrNotFound)
		if err != nil && !tooLate {
			return err
		}
	}
	return nil
}

// observe reads each session before its subagents. One that is idle with no subagent at work
// stays so, and so a tree that is seen at rest is at rest.
func (d driver) observe(ctx context.Context, tree *treeListener) (o observation, err error) {
	var root *lifecycle.State
	err = d.visitTree(ctx, d.t.Session, tree.add, func(state *lifecycle.State) error {
		if root == nil {
			root = state
		}
		o.busy = o.busy || state.Phase().Busy() || len(state.Children) > 0
		o.requests = append(o.requests, state.Requests()...)
		if paused := state.Paused(); paused != nil && state.Cancel == nil {
			o.paused = paused
		}
		return nil
	})
	if err != nil {
		return o, err
	}
	if root == nil || root.Deleting {
		return observation{gone: true}, nil
	}
	o.hold = root.Hold
	if root.Phase() != session.Idle {
		return o, nil
	}
	err = d.observeEnd(root, &o)
	return o, err
}

// observeEnd reads what an idle session has made of the task's latest input.
func (d driver) observeEnd(root *lifecycle.State, o *observation) error {
	o.ended = root.Info.Idle
	if root.Info.Outcome == session.Failed {
		idle, err := d.o.Store.Last(root, session.IdleMessage, root.Next)
		if err != nil {
			return err
		}
		o.failure = &session.Failure{Type: session.FailureUnknown, Message: "The session's turn has failed."}
		if idle != nil && idle.Failure != nil {
			o.failure = idle.Failure
		}
		return nil
	}
	admitted, err := d.o.Store.Admission(d.t.Session, d.t.Prompt)
	if err != nil {
		return err
	}
	delivered, err := d.o.Store.DeliverySeq(d.t.Session, d.t.Prompt)
	if err != nil {
		return err
	}
	// A plugin's command admits nothing, and so has nothing to deliver.
	discarded := admitted != nil && delivered == nil
	o.stopped = root.Muted || root.Info.Outcome == session.Interrupted || discarded
	if o.stopped || o.busy {
		return nil
	}
	var from uint64
	if delivered != nil {
		from = *delivered
	}
	o.answer, err = history.Reader{Source: d.o.Store, State: root}.Answer(from)
	return err
}

// visitTree visits a session and then its descendants, and skips those that are gone. It calls
// before with each id ahead of the read, also for a subagent that is yet to be made.
func (s *Service) visitTree(ctx context.Context, id string, before func(string), visit func(*lifecycle.State) error) error {
	seen := map[string]bool{id: true}
	for queue := []string{id}; len(queue) > 0; queue = queue[1:] {
		before(queue[0])
		view, err := s.o.Reader.View(ctx, queue[0])
		if errors.Is(err, session.ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		if err := visit(view.State); err != nil {
			return err
		}
		children := view.State.Dependents(true)
		err = s.o.Store.List(persistence.ListQuery{Scope: store.ChildrenOf(queue[0])}, func(child session.Info) bool {
			children = append(children, child.ID)
			return true
		})
		if err != nil {
			return err
		}
		for _, child := range children {
			if !seen[child] {
				seen[child] = true
				queue = append(queue, child)
			}
		}
	}
	return nil
}

// treeListener raises a flag when something has happened in its sessions that a task cares about.
type treeListener struct {
	hub     *feed.Hub
	changed await.Flag
	stops   map[string]func()
}

func (l *treeListener) add(id string) {
	if l.stops[id] != nil {
		return
	}
	onGap := func(string) { l.changed.Raise() }
	l.stops[id] = l.hub.Listen(id, feed.Listener{Gap: onGap, Events: func(events []session.Event, busy bool) {
		if !busy || slices.ContainsFunc(events, matters) {
			l.changed.Raise()
		}
	}})
}

// matters reports whether an event of a busy session calls for another look.
func matters(e session.Event) bool {
	switch e.Data.(type) {
	case session.Asked, session.Answered, session.Paused, session.Delegated, session.DeleteRequested:
		return true
	}
	return false
}

func (l *treeListener) close() {
	for _, stop := range l.stops {
		stop()
	}
}
