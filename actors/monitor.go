package actors

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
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

// worked describes a runner's work that has just ended, perhaps with err.
func (s scene) worked(ctx context.Context, start time.Time, err error) port.Work {
	w := port.Work{Session: s.owner.Session, Start: start, End: time.Now(), Outcome: session.Succeeded}
	if s.state.Exec != nil {
		w.Execution = s.state.Exec.ID
	}
	switch {
	case err == nil:
		return w
	case ctx.Err() != nil:
		w.Outcome = session.Interrupted
		return w
	}
	w.Outcome, w.Failure = session.Failed, session.FailureUnknown
	if failed, ok := errors.AsType[*model.Error](err); ok {
		w.Failure = failed.Failure.Type
	} else if failure, ok := errors.AsType[*session.Failure](err); ok {
		w.Failure = failure.Type
	}
	return w
}

// request is [model.Conversation.Stream], observed.
func (s scene) request(ctx context.Context, c *model.Conversation, p *model.Prompt, onDelta func(model.Delta)) (model.Reply, error) {
	start, first := time.Now(), time.Time{}
	reply, err := c.Stream(ctx, p, func(delta model.Delta) {
		if first.IsZero() {
			first = time.Now()
		}
		onDelta(delta)
	})
	for _, o := range s.host.monitor.Observers {
		o.Request(port.Request{Work: s.worked(ctx, start, err), Model: c.Model(), First: first, Finish: reply.Finish, Usage: reply.Usage})
	}
	return reply, err
}

// observe takes the report on a stretch of the call, which may be its last.
func (c *call) observe(ctx context.Context, start time.Time, report any) {
	var err error
	switch r := report.(type) {
	case lifecycle.CallFinished:
		if r.Result.Failure != nil {
			err = r.Result.Failure
		}
	case cut:
		err = context.Canceled
	default:
		return
	}
	for _, o := range c.host.monitor.Observers {
		o.Call(port.Call{Work: c.worked(ctx, start, err), ID: c.Call.ID, Tool: c.found})
	}
}
