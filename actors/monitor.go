package actors

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
)

// monitor tells a server of the host's work.
type monitor struct {
	service.Set
	journal  port.Journal
	resident atomic.Int64
	cancels  sync.Map // when each cancel under way began, by session
}

func (m *monitor) attach(server *service.Set, journal port.Journal) {
	if m.journal = journal; server != nil {
		m.Set = *server
	}
}

func (m *monitor) Resident() int { return int(m.resident.Load()) }

func (m *monitor) Cancels() map[string]session.Millis {
	cancels := map[string]session.Millis{}
	for id, since := range m.cancels.Range {
		cancels[id.(string)] = since.(session.Millis)
	}
	return cancels
}

func (m *monitor) prompted(start time.Time, refusal error) {
	for _, o := range m.Observers {
		o.Prompted(time.Since(start), refusal)
	}
}

// observe takes a synced decision, before its state replaces the coordinator's.
func (c *coordinator) observe(d lifecycle.Decision) {
	m, id, info := &c.host.monitor, c.owner.Session, &c.state.Info
	if cancel := d.After.Cancel; cancel != nil {
		m.cancels.Store(id, cancel.Since)
	} else if c.state.Cancel != nil {
		m.cancels.Delete(id)
	}
	start := info.Busy
	for _, e := range d.Events {
		switch data := e.Data.(type) {
		case session.ExecutionStarted:
			start = e.Time
		case session.ExecutionEnded:
			work := port.Work{Session: id, Execution: data.Execution, Start: start.Time(), End: e.Time.Time(), Outcome: data.Outcome}
			if data.Failure != nil && data.Outcome == session.Failed {
				work.Failure = data.Failure.Type
			}
			for _, o := range m.Observers {
				o.Turn(port.Turn{Work: work, Parent: info.Parent, Agent: info.Agent})
			}
		}
	}
}
