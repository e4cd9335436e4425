package lifecycle

import (
	"cmp"

	"github.com/troupe/troupe/actors/session"
)

// CallCleared reports that the rules let a call with effects start.
type CallCleared struct {
	Ticket
	// Reserved is the marker that the keeper has reserved for the call's command, if it has one.
	Reserved string
	// Snapshot is the step's snapshot, extended by the workspace as it is before the call.
	Snapshot *session.Snapshot
	Target   session.Target
	Outside  []string
	Notice   *Notice
}

func (c CallCleared) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	if !d.env.Draining {
		d.tell(c.Notice)
		d.recordSnapshot(c.Snapshot)
		d.emit(session.ToolStarted{
			Message: c.Message,
			Call:    c.Call,
			Marker:  cmp.Or(c.Reserved, d.newUUID().String()),
			Target:  c.Target,
			Outside: c.Outside,
		})
	}
	return nil
}

// CallFinished reports a call's result.
type CallFinished struct {
	Ticket
	Result session.Result
	// Job is set if the call has left processes running.
	Job *session.Job
	// Snapshot is the step's snapshot, extended by the workspace as it is after the call.
	Snapshot *session.Snapshot
	Notice   *Notice
}

func (c CallFinished) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.finishCall(c)
	return nil
}

func (d *decision) recordSnapshot(s *session.Snapshot) {
	if s != nil && d.Step() != nil {
		d.emit(session.Snapshotted{Snapshot: *s})
	}
}

func (d *decision) finishCall(c CallFinished) {
	d.tell(c.Notice)
	d.recordSnapshot(c.Snapshot)
	if c.Job != nil {
		d.emit(session.JobStarted{Job: *c.Job})
	}
	d.settle(c.Call, c.Result)
}

func (d *decision) settle(call string, result session.Result) {
	d.emit(session.ToolSettled{Message: d.Step().Message, Call: call, Result: result})
}

// JobGone reports that the last process of a job has gone.
type JobGone struct {
	Job string
	// News is a note for the model, if it has asked to be told when the job ends.
	News *session.Input
}

func (c JobGone) decide(d *decision) error {
	d.endJob(c)
	return nil
}

func (d *decision) endJob(gone JobGone) {
	found := find(d.Jobs, func(job *session.Job) bool { return job.ID == gone.Job })
	if found == nil {
		return
	}
	job := *found
	d.emit(session.JobEnded{Job: job.ID})
	switch {
	case gone.News != nil:
		d.notify(*gone.News, true)
	case job.Awaited:
		// Without this note, the model would believe that the command still runs.
		d.notify(session.Input{
			Text:        "The background command of call " + job.Call + " was stopped by a cancel or a restart: " + job.Command,
			Description: "Background command stopped: " + job.Command,
		}, false)
	}
}
