package actors

import (
	"github.com/troupe/troupe/actors/internal/lifecycle"
)

// start hands an effect of a synced decision to what carries it out.
func (c *coordinator) start(effect lifecycle.Effect) {
	switch e := effect.(type) {
	case lifecycle.AskModel:
		if c.join == nil {
			c.askModel(e)
			c.writeTitle(e)
		}
	case lifecycle.Summarise:
		if c.join == nil {
			c.summarise(e)
		}
	case lifecycle.FindRoute:
		if c.join == nil {
			c.findRoute()
		}
	case lifecycle.PollChild:
		if c.join == nil {
			c.pollChild(e.Delegated)
		}
	case lifecycle.RestoreFiles:
		c.restoreFiles(e)
	case lifecycle.RunCall:
		if c.join == nil {
			c.runCall(e)
		}
	case lifecycle.Bill:
		c.bill(e)
	case lifecycle.Stop:
		c.stop(e.All)
	case lifecycle.WakeAt:
		// The timer holds no coordinator, so the session may leave memory.
		h, id := c.host, c.owner.Session
		h.clock.AfterFunc(e.At.Time().Sub(h.clock.Now()), func() { h.wake(id) })
	case lifecycle.Erase:
		c.eraseChildren()
	}
}
