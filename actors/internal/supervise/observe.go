package supervise

import (
	"github.com/troupe/troupe/actors/internal/driver"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// observe tells the host's metrics of the cancels and the turns in a commit.
func (c *coordinator) observe(commit driver.Commit) {
	id := c.owner.Session
	if cancel := commit.After.Cancel; cancel != nil {
		c.host.cancels.Store(id, cancel.Since)
	} else if commit.Before.Cancel != nil {
		c.host.cancels.Delete(id)
	}

	info := &commit.Before.Info
	start := info.Busy
	for _, e := range commit.Events {
		switch data := e.Data.(type) {
		case session.ExecutionStarted:
			start = e.Time
		case session.ExecutionEnded:
			work := port.Work{
				Session:   id,
				Execution: data.Execution,
				Start:     start.Time(),
				End:       e.Time.Time(),
				Outcome:   data.Outcome,
			}
			if data.Failure != nil && data.Outcome == session.Failed {
				work.Failure = data.Failure.Type
			}
			for _, o := range c.host.Observers {
				o.Turn(port.Turn{Work: work, Parent: info.Parent, Agent: info.Agent})
			}
		}
	}
}
