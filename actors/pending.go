package actors

import (
	"fmt"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

// pendingPrompt is a prompt in preparation. Retries that come meanwhile wait for it,
// so that its hooks and its command run once.
type pendingPrompt struct {
	op      promptOp
	request *request
	retries []*request
	// spared is set while the command's own interrupt is carried out.
	spared bool
}

// finish answers the prompt and its retries, with no item.
func (p *pendingPrompt) finish(err error) {
	if p == nil {
		return
	}
	p.request.finish(op.Admitted{}, err)
	for _, retry := range p.retries {
		retry.finish(op.Admitted{}, err)
	}
}

// awaitFirstTry reports whether r has been left to a preparation under the same id.
func (c *coordinator) awaitFirstTry(o promptOp, r *request) bool {
	for runner := range c.runners {
		first := runner.prompt
		if first == nil || first.op.Item != o.Item {
			continue
		}
		if runner.asked && !first.op.Started {
			continue // It will come to nothing, and r has come after the interrupt.
		}
		if first.op.Digest == o.Digest {
			first.retries = append(first.retries, r)
			return true
		}
		// A plugin's command may admit a prompt under its own id.
		if first.op.Command != "" && o.Command != "" {
			r.finish(nil, fmt.Errorf("%w: %s was used for other content", session.ErrConflict, o.Item))
			return true
		}
	}
	return false
}

func (c *coordinator) prepared(r *runner, report any) {
	if r.asked && c.join != nil {
		c.join.Prompts++
	}
	pending := r.prompt
	started := pending.op.Started
	o, ready := report.(promptOp)
	effects, unjournaled := report.(commandHasEffects)
	// A cluster's next owner goes on with a prompt that is ready.
	handedOver := ready && !r.asked && c.host.cluster.Ownership.Transferable()
	switch {
	case c.state.Deleting || c.state.Next == 0:
		pending.finish(c.notFound())
	case report == commandRan{}:
		c.endCommand(pending.op.Item, nil)
		pending.finish(nil)
	case c.host.leaving() && !handedOver:
		pending.finish(op.ErrClosing)
	case r.asked && started:
		pending.finish(errCommandInterrupted)
	case r.asked:
		pending.finish(op.ErrNotAdmitted)
	case unjournaled:
		if err := c.startCommand(pending, effects); err != nil {
			pending.finish(err)
		}
	case ready:
		o.perform(c, pending.request)
		for _, retry := range pending.retries {
			c.perform(retry) // It finds the admission, and may ask for a wake.
		}
	default:
		err, failed := report.(error)
		if !failed {
			err = fmt.Errorf("cannot prepare the prompt: %v", report)
		}
		if started && failed {
			c.endCommand(pending.op.Item, err)
		}
		pending.finish(err)
	}
}
