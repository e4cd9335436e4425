package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// watch makes the processes that a call has left behind the session's own.
func (c *coordinator) watch(job session.Job, from *runner) {
	c.spawn(&runner{kind: watching, tree: from.tree, job: job.ID}, func(ctx context.Context) any {
		if from.news == nil {
			return from.tree.WaitGone(ctx)
		}
		return &session.Input{Text: from.news(ctx), Description: "Background command ended: " + job.Command}
	})
	if c.join != nil && c.join.all {
		c.signal(true)
	}
}

func (c *coordinator) jobGone(f finished) {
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
