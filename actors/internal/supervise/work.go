package supervise

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/identity"
)

// task is all that a runner's work may use. It has no way back to the coordinator.
type task struct {
	*Options
	scope agent.Scope
	work  driver.Work

	tree agent.Tree
	// step is for [driver.AskModel], and news for [driver.WatchJob].
	step agent.StepInput
	news agent.News
}

// start spawns a runner that the driver has asked for, and lends it what its work needs.
func (c *coordinator) start(r driver.Runner) {
	t := &task{Options: &c.host.Options, scope: c.scope(r), work: r.Work}
	spawned := &runner{id: r.ID, kind: r.Work}
	switch work := r.Work.(type) {
	case driver.AskModel:
		t.step = c.stepInput(work.Ticket, r.State)
	case driver.RunCall:
		c.calling = c.calling || !work.Repeatable
		if work.Marker != "" {
			spawned.hold(c.host.Agent.Tree(t.scope, work.Marker))
			t.scope.Live = c.newOutput(work.Ticket)
		}
	case driver.WatchJob:
		if work.Call == 0 {
			spawned.hold(c.host.Agent.Tree(t.scope, work.Job.ID))
			t.tree.Reattach = true
			break
		}
		call := c.runner(work.Call)
		spawned.tree, spawned.leaving, spawned.leave = call.tree, call.leaving, call.leave
		t.news = call.result.news
	}
	t.tree.Tree = spawned.tree
	t.tree.Leaving = spawned.leaving
	t.tree.Durable = r.Durable
	caller := identity.Caller{Kind: identity.Session, Session: c.owner.Session}
	c.spawn(spawned, caller, t.run)
}

func (c *coordinator) scope(r driver.Runner) agent.Scope {
	if c.shared == nil {
		c.shared = &agent.Shared{}
	}
	return agent.Scope{Owner: c.owner, State: r.State, Shared: c.shared}
}

func (c *coordinator) stepInput(ticket lifecycle.Ticket, state *lifecycle.State) agent.StepInput {
	if c.history == nil {
		c.history = &agent.History{}
	}
	root, self := c.host.system.Root, c.actor.Self()
	var draft *feed.Draft
	draft = feed.NewDraft(ticket, func() { root.Send(self, draftChanged{draft}) })
	c.draft = draft
	input := agent.StepInput{History: c.history, Recent: c.recent, Draft: draft}
	c.recent = c.recent.from(state.Step().Seq)
	return input
}

func (t *task) run(ctx context.Context) result {
	switch work := t.work.(type) {
	case driver.AskModel:
		// Below the large frame of outcome, every step would outgrow its stack.
		return result{outcome: reported(t.Agent.AskModel(ctx, t.scope, lifecycle.AskModel(work), t.step))}
	case driver.RunCall:
		return t.runCall(ctx, work)
	case driver.FindRoute:
		routing, err := t.Agent.FindRoute(ctx, t.scope)
		return result{outcome: failedOr(nil, err), routing: routing}
	}
	return result{outcome: t.outcome(ctx)}
}

// outcome does the other kinds of work, whose result is all for the driver.
func (t *task) outcome(ctx context.Context) driver.Outcome {
	state := t.scope.State
	switch work := t.work.(type) {
	case driver.Summarise:
		return reported(t.Agent.Summarise(ctx, t.scope, lifecycle.Summarise(work)))
	case driver.WriteTitle:
		return driver.Reported{Command: t.Agent.Title(ctx, t.scope, work.Model)}
	case driver.WatchJob:
		return t.watchJob(ctx, work)
	case driver.Bill:
		return reported(t.Budgets.Bill(ctx, state.Info, work.Charges))
	case driver.RestoreFiles:
		return failedOr(nil, t.Undo.RestoreFiles(ctx, t.scope.Owner, state.Info.User, lifecycle.RestoreFiles(work)))
	case driver.SaveFiles:
		t.Agent.SaveFiles(ctx, t.scope)
		return nil
	case driver.PollChild:
		return t.pollChild(ctx, work)
	case driver.StopChildren:
		joined, err := t.Family.JoinChildren(ctx, work.Children, work.All)
		return failedOr(driver.ChildrenStopped{Receipt: joined.Receipt, InDoubt: joined.InDoubt}, err)
	case driver.DismissChildren:
		_, err := t.Family.StopChildren(ctx, work.Children, false)
		return failedOr(nil, err)
	case driver.EraseChildren:
		return failedOr(nil, t.Family.EraseChildren(ctx, state))
	case driver.EndLeftovers:
		found, _ := t.endLeftovers(ctx, work)
		return driver.Leftovers(found)
	case driver.EndStrayJob:
		_, err := t.endLeftovers(ctx, driver.EndLeftovers{Markers: []string{work.Job}})
		return failedOr(nil, err)
	}
	panic(fmt.Sprintf("supervise: nothing does the work %T", t.work))
}

func (t *task) runCall(ctx context.Context, work driver.RunCall) result {
	call, err := t.Agent.RunCall(ctx, t.scope, lifecycle.RunCall(work), t.tree)
	switch {
	case errors.Is(err, exec.ErrDetached):
		return result{outcome: driver.Left{}}
	case err != nil:
		return result{outcome: driver.Failed{Err: err}}
	case call.Lost != nil:
		cut := call.Command.(lifecycle.CallFinished)
		return result{outcome: driver.Failed{
			Err:     call.Lost,
			Cut:     []lifecycle.CallFinished{cut},
			Ended:   errors.Is(call.Lost, exec.ErrLost),
			Unsaved: errors.Is(call.Lost, agent.ErrUnsaved),
		}}
	case call.Cut:
		return result{outcome: driver.Cut(call.Command.(lifecycle.CallFinished))}
	}
	return result{outcome: driver.Reported{Command: call.Command}, leavesJob: call.Job() != nil, news: call.News}
}

func (t *task) watchJob(ctx context.Context, work driver.WatchJob) driver.Outcome {
	news, err := t.Agent.WatchJob(ctx, t.scope, work.Job, t.tree, t.news)
	if err != nil {
		return driver.Left{}
	}
	return driver.JobEnded{News: news}
}

func (t *task) pollChild(ctx context.Context, work driver.PollChild) driver.Outcome {
	poll := t.Family.PollChild(ctx, t.scope.Owner, t.scope.State, work.Delegated)
	switch {
	case poll.Ended == nil:
		return nil
	case poll.InDoubt:
		return driver.ChildInDoubt(*poll.Ended)
	}
	return driver.Reported{Command: *poll.Ended}
}

// endLeftovers fails unless the previous owner's work is seen to have ended, or goes on under the keeper.
func (t *task) endLeftovers(ctx context.Context, work driver.EndLeftovers) (lifecycle.Recover, error) {
	ctx, cancel := context.WithTimeout(ctx, KillTimeout)
	defer cancel()
	found, err := t.Agent.Recover(ctx, t.scope, work.Markers, work.Spare)
	if len(work.Children) > 0 {
		_, childErr := t.Family.StopChildren(ctx, work.Children, work.All)
		err = errors.Join(err, childErr)
	}
	if err != nil {
		t.Log.Error("cannot end the work of a previous owner", zap.String("session", t.scope.Owner.Session), zap.Error(err))
	}
	found.Ended = err == nil
	return found, err
}

func reported(cmd lifecycle.Command, err error) driver.Outcome {
	if stopped, ok := cmd.(lifecycle.StreamFailed); ok && err != nil {
		return driver.Failed{Err: err, Usage: stopped.Usage}
	}
	return failedOr(driver.Reported{Command: cmd}, err)
}

func failedOr(outcome driver.Outcome, err error) driver.Outcome {
	if err != nil {
		return driver.Failed{Err: err}
	}
	return outcome
}
