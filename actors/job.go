package actors

import (
	"context"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// watch makes the processes that a call has left behind the session's own.
func (c *coordinator) watch(job session.Job, from *runner) {
	rt := c.host.agent
	c.spawn(&runner{kind: watching, tree: from.tree, job: job.ID}, func(ctx context.Context) any {
		return rt.WatchJob(ctx, job, from.tree, from.news)
	})
	if c.join != nil && c.join.all {
		c.signal(true)
	}
}

// survived is the report on a job whose processes could not be ended.
type survived struct{}

// reapStrays tries again to end the jobs of a previous owner, which no runner watches.
func (c *coordinator) reapStrays() {
	for _, job := range c.state.Jobs {
		if c.join != nil || c.running(func(r *runner) bool { return r.job == job.ID }) {
			continue
		}
		h, log, scope := c.host, c.log(), c.scope()
		c.spawn(&runner{kind: watching, job: job.ID}, func(ctx context.Context) any {
			ctx, giveUp := context.WithTimeout(ctx, killPatience)
			defer giveUp()
			if _, err := h.agent.Reap(ctx, scope, job.ID); err != nil {
				log.Error("cannot end a job of a previous owner", zap.Error(err))
				return survived{}
			}
			return nil
		})
	}
}

func (c *coordinator) jobGone(f finished) {
	if _, alive := f.report.(survived); alive {
		return
	}
	gone := lifecycle.JobGone{Job: f.runner.job}
	if !f.runner.asked {
		gone.News, _ = f.report.(*session.Input)
	}
	if c.join == nil {
		c.report(gone)
		return
	}
	// The job's start may itself be waiting in the join.
	c.join.collect(f)
	c.join.Gone = append(c.join.Gone, gone)
}
