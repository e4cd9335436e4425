package lifecycle

import (
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// CallCleared reports that the rules let a call with effects start.
type CallCleared struct{ Ticket }

func (c CallCleared) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	if !d.env.Draining {
		d.emit(session.ToolStarted{Message: c.Message, Call: c.Call, Marker: d.newUUID().String()})
	}
	return nil
}

// CallFinished reports a call's result.
type CallFinished struct {
	Ticket
	Result session.Result
	// Job is set if the call has left processes running.
	Job *session.Job
}

func (c CallFinished) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.finishCall(c)
	return nil
}

func (d *decision) finishCall(c CallFinished) {
	if c.Job != nil {
		d.emit(session.JobStarted{Job: *c.Job})
	}
	d.settle(c.Call, c.Result)
}

func (d *decision) settle(call string, result session.Result) {
	d.emit(session.ToolSettled{Message: d.Step().Message, Call: call, Result: result})
}

// JobGone reports that the last process of a job has gone.
type JobGone struct{ Job string }

func (c JobGone) decide(d *decision) error {
	d.endJob(c.Job)
	return nil
}

func (d *decision) endJob(id string) {
	if slices.ContainsFunc(d.Jobs, func(job session.Job) bool { return job.ID == id }) {
		d.emit(session.JobEnded{Job: id})
	}
}
