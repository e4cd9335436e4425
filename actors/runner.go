package actors

import (
	"context"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/process"
	"github.com/troupe/troupe/internal/identity"
)

type runnerKind int

const (
	streaming  runnerKind = iota // one attempt of a model's step
	calling                      // one stretch of a tool call
	preparing                    // a prompt's attachments and hooks, or a slash command
	routing                      // a look at the files that choose a step's agent and model
	titling                      // a request for a title
	polling                      // a look at a child
	stopping                     // children that are being cancelled
	dismissing                   // children that a hold has let go
	restoring                    // the files of a revert
	watching                     // a background job
	reaping                      // a previous owner's processes
	erasing                      // a deleted session's children
	billing                      // charges on their way to other accounts
)

// runner is a coordinator's child that does one stretch of slow work. It sends
// exactly one [finished], after its finalizer, and that message is the join:
// Proto.Actor's own notices of termination can come early.
type runner struct {
	kind   runnerKind
	cancel context.CancelFunc
	// asked is set when the coordinator has told it to stop.
	asked bool

	// tree holds the processes of a job, or of a call with effects.
	tree *process.Tree
	job  string
	// news waits for the end of a job that the model has asked to hear of.
	news   func(context.Context) string
	prompt *pendingPrompt // of a preparing runner
}

// finished is a runner's last word.
type finished struct {
	runner *runner
	report any
	ended  process.Ended
}

// Besides the core's commands, a runner may report one of these.
type (
	// cut is a call that was cancelled, with its output so far.
	cut lifecycle.CallFinished
	// lost is why a runner could not go on. Unless it was asked to stop, nobody
	// knows what became of its work.
	lost string
)

// spawn starts r. The work must not touch the coordinator.
func (c *coordinator) spawn(r *runner, work func(context.Context) any) {
	ctx, cancel := context.WithCancel(identity.With(context.Background(), identity.Caller{Kind: identity.Session, Session: c.owner.Session}))
	r.cancel = cancel
	c.runners[r] = struct{}{}
	log, gate, root, parent := c.log(), c.host.gate, c.host.system.Root, c.actor.Self()
	exited := make(chan struct{})
	run := func(self *actor.PID) {
		growStack(0)
		gate.RunnerStarted()
		done := finished{runner: r, report: lost("its goroutine exited")}
		defer func() {
			if cause := recover(); cause != nil {
				log.Error("a runner panicked", zap.Any("cause", cause), zap.Stack("stack"))
				done.report = lost(fmt.Sprintf("panic: %.200v", fmt.Sprint(cause)))
			}
			if r.tree != nil && jobOf(done.report) == nil {
				done.ended = r.tree.Stop()
			}
			cancel()
			gate.RunnerEnded()
			root.Send(parent, done)
			close(exited)
			root.Stop(self)
		}()
		done.report = work(ctx)
	}
	c.actor.Spawn(actor.PropsFromFunc(func(self actor.Context) {
		switch self.Message().(type) {
		case *actor.Started:
			// On the mailbox's goroutine, a runtime.Goexit would leave an actor
			// that can never stop.
			go run(self.Self())
		case *actor.Stopping:
			<-exited // A coordinator's restart waits for this.
		}
	}))
}

func jobOf(report any) *session.Job {
	call, _ := report.(lifecycle.CallFinished)
	return call.Job
}

func (c *coordinator) runnerFinished(f finished) {
	r := f.runner
	if _, ours := c.runners[r]; !ours {
		// It is from before a restart, and recovery deals with its call.
		if jobOf(f.report) != nil {
			go r.tree.Stop()
		}
		return
	}
	delete(c.runners, r)
	if job := jobOf(f.report); job != nil {
		c.watch(*job, r)
	}
	switch r.kind {
	case streaming, calling:
		c.workFinished(f)
	case preparing:
		c.prepared(r, f.report)
	case routing:
		c.routeFound(f)
	case titling:
		if title, ok := f.report.(lifecycle.TitleWritten); ok {
			if r.asked {
				title.Title = "" // It is paid for all the same.
			}
			c.report(title)
		}
	case billing:
		c.billed(f.report)
	case polling:
		c.childPolled(f)
	case stopping:
		c.join.childrenStopped(f.report)
	case restoring:
		c.filesRestored(f.report)
	case watching:
		c.jobGone(f)
	case reaping:
		c.finishRecovery(f.report == true)
	case erasing:
		c.erase(f.report)
	}
}

func (c *coordinator) workFinished(f finished) {
	if cause, ok := f.report.(lost); ok {
		c.history = nil // It may be half updated.
		if !f.runner.asked {
			c.stop(false)
			c.join.Lost = "A runner stopped without being asked to: " + string(cause) + "."
		}
	}
	if c.join != nil {
		c.join.collect(f)
		return
	}
	c.report(f.report.(lifecycle.Command))
}

// running reports whether any runner matches.
func (c *coordinator) running(match func(*runner) bool) bool {
	for r := range c.runners {
		if match(r) {
			return true
		}
	}
	return false
}
