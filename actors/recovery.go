package actors

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// beginRecovery ends what a previous owner has left running, before anything is
// decided about it.
func (c *coordinator) beginRecovery() {
	markers := c.state.Markers()
	var children []string
	cancel := c.state.Cancel
	if cancel != nil {
		children = c.state.Dependents(cancel.All)
	}
	if len(markers)+len(children) == 0 {
		c.finishRecovery(true)
		return
	}
	h, log, scope := c.host, c.log(), c.scope()
	c.spawn(&runner{kind: reaping}, func(ctx context.Context) any {
		ctx, giveUp := context.WithTimeout(ctx, killPatience)
		defer giveUp()
		left, err := h.agent.Reap(ctx, scope, markers...)
		if left.Processes > 0 {
			log.Warn("ended processes that outlived the previous owner", zap.Int("processes", left.Processes))
		}
		if len(children) > 0 {
			_, childErr := h.family.StopChildren(ctx, children, cancel.All)
			err = errors.Join(err, childErr)
		}
		if err != nil {
			log.Error("cannot end the work of a previous owner", zap.Error(err))
		}
		return err == nil
	})
}

func (c *coordinator) finishRecovery(ended bool) {
	awaited := c.state.Dependents(false)
	c.report(lifecycle.Recover{Ended: ended && !c.foreign})
	if h := c.host; len(awaited) > 0 && c.state.Hold != nil {
		// The hold has given up on their results, so they must not work on.
		c.spawn(&runner{kind: dismissing}, func(ctx context.Context) any {
			_, err := h.family.StopChildren(ctx, awaited, false)
			return err
		})
	}
	c.recovered = true
	for ; len(c.recovering) > 0; c.recovering = c.recovering[1:] {
		c.serve(c.recovering[0])
	}
}

var errRestarted = fmt.Errorf("%w: the session's actor failed and is rebuilt from its journal", session.ErrUnavailable)

// reportPanic passes a panic on to the shard, which restarts the coordinator.
// Proto.Actor drops the failing message, so its sender is answered here.
func (c *coordinator) reportPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	c.log().Error("the session's actor panicked", zap.Any("cause", cause), zap.Stack("stack"))
	switch msg := c.actor.Message().(type) {
	case *request:
		msg.finish(nil, errRestarted)
	case finished:
		msg.runner.prompt.finish(errRestarted)
	}
	if c.recovered {
		// Recovery counts this as a crash, which ends a loop of them.
		c.host.wake(c.owner.Session)
	} else {
		c.actor.Send(c.actor.Parent(), atRest{c.owner.Session, c.seen, true})
	}
	panic(cause)
}

// abandon lets go of everything before a restart or a stop, which waits for the runners.
func (c *coordinator) abandon() {
	for r := range c.runners {
		r.cancel()
		r.prompt.finish(errRestarted)
	}
	clear(c.runners)
	c.abandoned = true
	c.reverter.finish(nil, errRestarted)
	for _, r := range append(c.recovering, c.deleters...) {
		r.finish(nil, errRestarted)
	}
}
