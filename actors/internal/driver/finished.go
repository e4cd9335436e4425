package driver

import (
	"errors"
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// errCancelledFromOutside is why a call was cut that nobody here has told to stop.
var errCancelledFromOutside = errors.New("its context was cancelled from outside")

func (d *Driver) finished(f Finished) {
	r := d.remove(f.Runner)
	if _, left := f.Outcome.(Left); left {
		d.leave(r.Work)
		return
	}
	reported, _ := f.Outcome.(Reported)
	failed, _ := f.Outcome.(Failed)
	switch work := r.Work.(type) {
	case AskModel:
		if d.stream != nil && d.stream.Ticket == work.Ticket {
			d.stream.Parts = f.Parts
		}
		d.turnWorkFinished(r, f)
	case Summarise, RunCall:
		d.turnWorkFinished(r, f)
	case Prepare:
		if r.stopping && d.join != nil {
			d.join.Prompts++
		}
	case FindRoute:
		if !r.stopping {
			d.report(lifecycle.Wake{})
		}
	case WriteTitle:
		d.titleWritten(r, reported.Command)
	case Bill:
		d.billed(reported.Command)
	case RestoreFiles:
		d.filesRestored(failed.Err)
	case SaveFiles:
		if d.saveAgain && !r.stopping {
			d.saveFiles()
		}
	case WatchJob:
		d.jobGone(r, f)
	case EndStrayJob:
		if failed.Err == nil {
			d.strayJobEnded(r, f)
		}
	case PollChild:
		d.childPolled(f.Outcome)
	case StopChildren:
		d.childrenStopped(work, f.Outcome)
	case EraseChildren:
		d.childrenErased(failed.Err)
	case EndLeftovers:
		found, _ := f.Outcome.(Leftovers)
		d.finishRecovery(lifecycle.Recover(found))
	}
}

func (d *Driver) turnWorkFinished(r *runner, f Finished) {
	switch outcome := f.Outcome.(type) {
	case Reported:
		if cleared, _ := outcome.Command.(lifecycle.CallCleared); cleared.Reserved != "" {
			d.trees = append(d.trees, cleared.Reserved)
		}
		if call, _ := outcome.Command.(lifecycle.CallFinished); call.Job != nil {
			d.watchJob(*call.Job, r.ID)
		}
		if d.join == nil {
			d.report(outcome.Command)
		}
	case Failed:
		d.lose(r, d.markUnsaved(r, outcome))
	case Cut:
		d.lose(r, Failed{Err: errCancelledFromOutside})
	}
	if d.join != nil {
		d.join.collect(f)
	}
}

// markUnsaved marks a stopped call of a managed workspace as unsaved if its runner has made no
// report, as after a panic. The checkpoint is the last part of a report.
func (d *Driver) markUnsaved(r *runner, f Failed) Failed {
	if r.stopping && r.hasEffects() && len(f.Cut) == 0 && d.env.Reroute(&d.state.Info).CheckedOut {
		f.Err = fmt.Errorf("its runner has failed before the checkpoint: %w", f.Err)
		f.Unsaved = true
	}
	return f
}

// lose takes a runner that has ended without a report. Unless it was told to stop, nobody
// knows what became of its work, so the rest is stopped and the session becomes unknown. It does
// so too if the call's files may not outlast this node, since they and the transcript must agree.
func (d *Driver) lose(r *runner, cause Failed) {
	switch {
	case cause.Unsaved:
		if d.join == nil || !r.stopping {
			d.stop(false)
		}
		d.join.Lost = "A call has run, but " + cause.Err.Error() + "."
		d.join.Ended = false
	case !r.stopping:
		d.stop(false)
		d.join.Lost = "A runner stopped without being asked to: " + cause.Err.Error() + "."
		d.join.Ended = cause.Ended
	}
}

// watchJob makes the processes that a call has left running the session's own.
func (d *Driver) watchJob(job session.Job, call RunnerID) {
	watcher := d.start(WatchJob{Job: job, Call: call})
	if d.joinEnds(watcher.Work) {
		d.cancel(watcher)
	}
}

func (d *Driver) jobGone(r *runner, f Finished) {
	gone := lifecycle.JobGone{Job: r.job()}
	if ended, ok := f.Outcome.(JobEnded); ok && (!r.stopping || r.leaving) {
		gone.News = ended.News
	}
	if d.join == nil {
		d.report(gone)
		return
	}
	// The report that started the job may itself be waiting in the join.
	d.join.collect(f)
	d.join.Gone = append(d.join.Gone, gone)
}

func (d *Driver) titleWritten(r *runner, report lifecycle.Command) {
	written, ok := report.(lifecycle.TitleWritten)
	if !ok {
		return
	}
	if r.stopping {
		written.Title = "" // The tokens are paid for all the same.
	}
	d.report(written)
}

// billed takes no report from a bill that has failed. The charges keep the session in the
// recovery index, so the sweep sends them again.
func (d *Driver) billed(report lifecycle.Command) {
	d.billing = billing{recheck: d.billing.again}
	if report != nil {
		d.report(report)
	}
}

func (d *Driver) childPolled(outcome Outcome) {
	if d.join != nil {
		return // The children that are left after the join are polled again.
	}
	switch outcome := outcome.(type) {
	case Reported:
		d.report(outcome.Command)
	case ChildInDoubt:
		if d.state.Awaits(outcome.Prompt) {
			d.stop(false)
			d.join.Lost = outcome.Text
		} else {
			d.report(lifecycle.ChildEnded(outcome))
		}
	}
}

func (d *Driver) filesRestored(err error) {
	var restored lifecycle.FilesRestored
	if err != nil {
		restored.Failure = &session.Failure{Type: session.FailureWorkspace, Message: err.Error()}
	}
	d.report(restored)
	d.restored = &Reply{Err: err}
}

// answerRevert follows the first attempt to journal the end of a revert.
func (d *Driver) answerRevert() {
	reply := d.restored
	d.restored = nil
	reply.State = d.state
	if reply.Err == nil && d.state.Reverting != nil {
		reply.Err = fmt.Errorf("%w: the revert will be finished once the journal takes it", session.ErrUnavailable)
	}
	d.ready.Reverted = reply
}
