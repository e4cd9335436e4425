package supervise

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// admission is a prompt's event in the journal.
type admission = store.Found[session.Admitted]

// prompt admits a prompt, after a runner has prepared it if it needs that.
func (c *coordinator) prompt(r *request, p op.Prompt) {
	if c.sentByStoppedCommand(r) {
		r.fail(op.ErrNotAdmitted)
		return
	}
	if first := c.firstTry(p); first != nil {
		first.addRetry(r, p)
		return
	}
	prior, err := c.priorAdmission(p)
	if err != nil {
		r.fail(err)
		return
	}
	if p.Command != "" && !p.Fresh {
		ran, err := c.host.Store.PriorRun(c.owner.Session, &p.Admitted, p.Command, prior)
		if ran || err != nil {
			r.answer(op.Admitted{}, err)
			return
		}
	}
	if prior == nil && c.host.Agent.NeedsPreparing(&c.state().Info, p) {
		c.prepare(&preparation{request: r, prompt: p})
		return
	}
	r.answer(c.admit(r, lifecycle.Admit{Admitted: p.Admitted, Firing: p.Firing}, prior))
}

// priorAdmission returns what was admitted under the prompt's id before, or nil.
func (c *coordinator) priorAdmission(p op.Prompt) (*admission, error) {
	if p.Fresh {
		return nil, nil
	}
	// An append in doubt may be this very prompt's first try.
	if err := c.flush(); err != nil {
		return nil, err
	}
	return c.host.Store.PriorAdmission(c.owner.Session, p.Item)
}

// admit journals a prompt and returns its item. For a retry, that is the original item.
func (c *coordinator) admit(r *request, cmd lifecycle.Admit, prior *admission) (op.Admitted, error) {
	cmd.By = r.Caller.Person()
	if prior != nil {
		cmd = lifecycle.Admit{Admitted: cmd.Admitted, Prior: prior.Data.Digest}
	}
	if cmd.Wake && c.state().Exec == nil {
		c.host.Seats.Reserve(&c.state().Info, c.host.now())
	}
	reply := c.submit(cmd)
	if reply.Err != nil {
		return op.Admitted{}, reply.Err
	}
	if prior == nil {
		prior = &admission{Data: cmd.Admitted, Time: reply.State.Last}
	}
	item, err := c.host.Store.Item(c.state(), &prior.Data, prior.Time, reply.Events)
	return op.Admitted{Item: item}, err
}
