package supervise

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/troupe/troupe/actors/internal/agent"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// check has a runner see to a schedule's condition. It counts as a preparation with no
// prompt, so an interrupt, a delete and a drain stop it, and wait for its processes.
func (c *coordinator) check(r *request, q op.Check) {
	if err := c.refusalOf(q); err != nil {
		r.fail(err)
		return
	}
	started := c.driver.StartPreparing()
	c.preparations = append(c.preparations, &preparation{request: r, runner: started.ID})

	runtime, scope := c.host.Agent, c.scope(started)
	tree := runtime.Tree(scope, uuid.NewString())
	c.spawn(&runner{id: started.ID, kind: started.Work, tree: tree}, r.Caller, func(ctx context.Context) result {
		checked, err := runtime.Check(ctx, scope, q, tree)
		return result{outcome: failedOr(nil, err), prepared: &agent.Prepared{Status: agent.ConditionRan, Checked: checked}}
	})
}

func (c *coordinator) refusalOf(q op.Check) error {
	state := c.state()
	switch {
	case state.Deleting || state.Seeding:
		return c.notFound()
	case c.noWorkspace:
		return fmt.Errorf("%w: no node has %s", session.ErrNoDirectory, state.Info.Directory)
	}
	return q.Firing.Check(state)
}
