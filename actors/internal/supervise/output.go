package supervise

import (
	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/secret"
)

// outputDue says that a command has printed more, and that it is time to publish that.
type outputDue struct{ output *feed.Output }

// newOutput returns the live output of a call that is about to run. Calls with effects run
// one at a time, so a session has one.
func (c *coordinator) newOutput(ticket lifecycle.Ticket) *feed.Output {
	root, self := c.host.system.Root, c.actor.Self()
	var output *feed.Output
	output = c.host.outputs.New(c.owner.Session, ticket, c.secrets(), func() { root.Send(self, outputDue{output}) })
	c.output = output
	return output
}

func (c *coordinator) secrets() *secret.List { return c.host.Agent.Secrets(&c.state().Info) }

func (c *coordinator) publishOutput(output *feed.Output) {
	if output == c.output {
		c.host.Publisher.Output(c.state(), output.Take())
	}
}

// endOutput ends the live output, if events settle its call.
func (c *coordinator) endOutput(events []session.Event) {
	for _, e := range events {
		settled, ok := e.Data.(session.ToolSettled)
		if !ok || c.output == nil || settled.Call != c.output.Ticket.Call {
			continue
		}
		if last, announced := c.output.Last(settled.Result.Metadata); announced {
			c.host.Publisher.Output(c.state(), last)
		}
		c.output = nil
	}
}
