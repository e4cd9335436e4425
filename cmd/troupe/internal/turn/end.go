package turn

import (
	"context"
	"fmt"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cmd/troupe/internal/report"
)

// maxWarnings bounds what the last line says of changes that its files lack.
const maxWarnings = 20

// end prints what is left of a turn that is not a task's, and returns the run's error.
func (f *follower) end(ctx context.Context, err error) error {
	last := report.End{Session: f.session, Receipt: f.receipt}
	last.Outcome = f.outcome
	last.Failure = f.failure
	last.Result = f.result
	if f.outcome != "" { // Otherwise the step may yet be repeated.
		f.flush()
	}
	if f.out.json && f.out.err == nil && (f.outcome != "" || f.blocked) {
		if sumErr := f.sumUp(ctx, &last); sumErr != nil && !HasStatus(sumErr, http.StatusNotFound) { // OpenCode has none of it.
			last.Warnings = append(last.Warnings, "This line is not complete: "+sumErr.Error())
		}
	}
	if err != nil {
		last.Error = err.Error()
	}
	return f.printEnd(last, err)
}

// printEnd prints the last line. It returns err, or else the failure to print.
func (f *follower) printEnd(last report.End, err error) error {
	f.out.end(last)
	if err == nil {
		err = f.out.err
	}
	return err
}

// sumUp adds to last what the session has spent, had rejected and changed, with its subagents.
func (f *follower) sumUp(ctx context.Context, last *report.End) error {
	account, err := f.client.Budget(ctx, f.session)
	if err != nil {
		return err
	}
	last.SetSpent(account.Spent)
	rejected, err := f.client.Rejected(ctx, f.session)
	if err != nil {
		return err
	}
	last.Rejected = append([]session.RejectedCall{}, rejected.Calls...)
	last.MoreRejected = rejected.More
	changes, err := f.client.Changes(ctx, f.session, false)
	if err != nil {
		return err
	}
	last.Files = []session.ChangedFile{}
	for _, d := range changes.Files {
		last.Files = append(last.Files, session.ChangedFile{File: d.File, Status: d.Status, Additions: d.Additions, Deletions: d.Deletions})
	}
	for i, u := range changes.Omitted {
		if i == maxWarnings {
			last.Warnings = append(last.Warnings, "More is not among the files. `troupe session diff` names it.")
			break
		}
		last.Warnings = append(last.Warnings, fmt.Sprintf("Not among the files: %s (%s).", u.Name, u.Reason))
	}
	return nil
}
