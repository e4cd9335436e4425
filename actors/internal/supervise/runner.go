package supervise

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/internal/exec"
	"github.com/troupe/troupe/internal/identity"
)

var errGoexit = errors.New("its goroutine exited")

// runner is a coordinator's child that does one stretch of slow work, and then its finalizer.
// The coordinator hears of it exactly once: by a [runnerDone], or by a supervision event if
// the work has panicked. That is the join. Proto.Actor's notices of termination can come early.
type runner struct {
	id     driver.RunnerID
	kind   driver.Work
	pid    *actor.PID
	ctx    context.Context
	cancel context.CancelFunc
	gate   Gate
	user   string
	// work must not touch the coordinator.
	work func(context.Context) result
	// tree holds the work's processes, if it may have any. The finalizer stops them.
	tree exec.Tree
	// leaving ends when the runner is to leave that tree to the keeper. A job has its call's.
	leaving context.Context
	leave   context.CancelFunc
	// jobAtRisk is set by the runner when it leaves a job, and by the coordinator when it
	// abandons the runner. Whichever comes second stops the job, which nothing would watch.
	jobAtRisk atomic.Bool

	// These are the coordinator's to read once it has heard of the runner.
	result result
	ended  exec.Ended
	stack  []byte
}

// result is what a runner's work has come to.
type result struct {
	outcome  driver.Outcome
	panicked bool

	// The rest is for the coordinator, from the kinds of work that have it.
	prepared *agent.Prepared
	routing  *agent.Routing
	// leavesJob says that the tree goes on as a job, and news is for the runner that watches it.
	leavesJob bool
	news      agent.News
}

type (
	runnerDone struct{ runner *runner }
	// workCutShort is a runner's message to itself, when its work has not returned.
	workCutShort struct{}
)

func (c *coordinator) spawn(r *runner, caller identity.Caller, work func(context.Context) result) {
	r.work = work
	r.gate = c.host.Gate
	r.user = c.state().Info.User
	r.ctx, r.cancel = context.WithCancel(identity.With(context.Background(), caller))
	c.runners = append(c.runners, r)
	c.host.runners.Add(1)
	r.pid = c.actor.Spawn(actor.PropsFromFunc(r.receive, actor.WithDispatcher(dispatcher{})))
}

// hold makes tree the runner's to stop or to leave.
func (r *runner) hold(tree exec.Tree) {
	r.tree = tree
	r.leaving, r.leave = context.WithCancel(context.Background())
}

// receive does the work while it handles its first message. So a panic is the actor's
// failure, and a stop waits for the work.
func (r *runner) receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		r.run(ctx)
		ctx.Send(ctx.Parent(), runnerDone{r})
		ctx.Stop(ctx.Self())
	case workCutShort:
		// A panic suspends the mailbox, so this arrives only after a runtime.Goexit.
		panic(errGoexit)
	}
}

func (r *runner) run(ctx actor.Context) {
	r.gate.RunnerStarted(r.user)
	returned := false
	defer func() {
		r.finalize()
		r.gate.RunnerEnded(r.user)
		if !returned {
			r.stack = debug.Stack()
			ctx.Send(ctx.Self(), workCutShort{})
		}
	}()
	r.result = r.work(r.ctx)
	returned = true
}

// finalize stops the work's processes, unless they go on as a job or have been left to the keeper.
func (r *runner) finalize() {
	defer r.cancel()
	if r.result.leavesJob {
		abandoned := r.jobAtRisk.Swap(true)
		if !abandoned {
			return
		}
	}
	if r.tree != nil {
		r.ended = r.tree.Stop()
	}
}

// abandon stops a runner whose report nobody will read. Recovery deals with its call.
func (r *runner) abandon() {
	r.cancel()
	leftJob := r.jobAtRisk.Swap(true)
	if leftJob {
		go r.tree.Stop()
	}
}

// HandleFailure is called by Proto.Actor when a runner has panicked. Work is never
// restarted, since it may have had effects. The driver decides what its loss means.
func (c *coordinator) HandleFailure(
	_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, cause, _ any,
) {
	supervisor.StopChildren(child)
	i := slices.IndexFunc(c.runners, func(r *runner) bool { return r.pid.Equal(child) })
	if i < 0 {
		return // It was abandoned, and recovery deals with its work.
	}
	r := c.runners[i]
	c.log().Error("a runner panicked", zap.Any("cause", cause), zap.ByteString("stack", r.stack))
	r.result = result{outcome: driver.Failed{Err: fmt.Errorf("panic: %.200s", fmt.Sprint(cause))}, panicked: true}
	c.handle(func() { c.finishRunner(r) })
}

func (c *coordinator) runnerDone(msg runnerDone) {
	r := msg.runner
	if slices.Contains(c.runners, r) {
		c.handle(func() { c.finishRunner(r) })
	}
}

func (c *coordinator) finishRunner(r *runner) {
	// The driver still counts the runner here, so no join can end before its prompt is answered.
	if i := slices.IndexFunc(c.preparations, func(p *preparation) bool { return p.runner == r.id }); i >= 0 {
		c.finishPreparation(c.preparations[i], r.result)
	}
	finished := driver.Finished{
		Runner:    r.id,
		Outcome:   r.result.outcome,
		Processes: r.ended.Processes,
		Killed:    r.ended.Killed,
	}
	_, failed := r.result.outcome.(driver.Failed)
	switch r.kind.(type) {
	case driver.AskModel:
		if failed {
			c.history = nil // It may be half updated.
		}
		if c.draft != nil {
			finished.Parts = c.draft.Parts()
		}
	case driver.FindRoute:
		c.keepRouting(r)
	}
	// The runner stays in the list during the step, which may hand its tree to a job's watcher.
	c.step(finished)
	c.runners = slices.DeleteFunc(c.runners, func(other *runner) bool { return other == r })
	c.host.runners.Add(-1)
}

func (c *coordinator) keepRouting(r *runner) {
	switch {
	case c.driver.Stopping(r.id):
	case r.result.routing != nil:
		c.routing = r.result.routing
	default:
		// The step starts without the files, and fails where the user sees it.
		c.routing = &agent.Routing{Directory: c.state().Info.Directory}
	}
}

func (c *coordinator) runner(id driver.RunnerID) *runner {
	return c.runners[slices.IndexFunc(c.runners, func(r *runner) bool { return r.id == id })]
}
