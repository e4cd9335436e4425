package lifecycle

import (
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
)

// Providers seldom say which attachment they refuse, and often not even that it is one.
// So the step is tried without some of them, from the smallest loss to the largest. A
// refused request is not billed, and only what the first accepted one lacks is withheld.

const (
	// maxSuspects bounds the groups of new attachments that are left out one at a time.
	maxSuspects = 8
	// maxNamed bounds the attachments that a note names.
	maxNamed = 4
)

// Refusal describes a failure that attachments may have caused.
type Refusal struct {
	// Attachments are the context's images and PDFs, oldest first, except for those of
	// [State.Withheld]. They include those that a trial has left out.
	Attachments []Attachment
	// Blamed says that the provider spoke of an attachment, or of the request's size.
	Blamed bool
}

// Attachment is an image or a PDF in a prompt or in a call's result.
type Attachment struct {
	session.FilePosition
	Name string
}

// nextTrial returns the trial that follows a failed attempt, or nil.
func (d *decision) nextTrial(c StreamFailed) *session.Trial {
	if len(c.Refusal.Attachments) == 0 || c.Verdict != nil {
		return nil
	}
	trial := session.Trial{Refusal: c.Failure.Message, Blamed: c.Refusal.Blamed, Retryable: c.Retryable}
	if d.Exec.Trial != nil {
		trial = *d.Exec.Trial
	}
	retested := filesOf(d.Media.Retested, d.Step().Model)
	suspected := trial.Blamed || len(retested) > 0
	if !suspected && d.shouldRetry(c) {
		return nil // An outage is likelier, so the ordinary retries come first.
	}
	plan := d.planTrials(c.Refusal.Attachments, retested)
	switch {
	case !suspected && !trial.Retryable:
		plan = slices.Insert(plan, 0, nil) // The refusal may have been a fluke.
	case d.shouldRetry(c):
		plan = append(plan, nil) // The remaining retries are of the whole request.
	}
	if trial.Number >= len(plan) {
		return nil
	}
	trial.Without = plan[trial.Number]
	trial.Names = namesOf(c.Refusal.Attachments, trial.Without)
	trial.Number++
	return &trial
}

// planTrials returns what each trial leaves out. All of them leave out what was refused before.
func (d *decision) planTrials(all []Attachment, retested []session.FileRange) (plan [][]session.FileRange) {
	others := without(all, func(a Attachment) bool { return a.In(retested) })
	if len(others) < len(all) {
		plan = append(plan, retested)
	}
	for _, group := range d.suspects(others) {
		left := session.FileRange{First: group[0].FilePosition, Last: group[len(group)-1].FilePosition}
		files := append(slices.Clip(retested), left)
		if !slices.ContainsFunc(plan, func(planned []session.FileRange) bool { return slices.Equal(planned, files) }) {
			plan = append(plan, files)
		}
	}
	return plan
}

// suspects returns the runs of attachments to leave out, in the order of their trials:
//
//  1. Those that the model has accepted before. If there are merely too many, it needs those least.
//  2. Each group of new ones, the newest first.
//  3. All but those of the last message that has any.
//  4. All the new ones.
//  5. All.
func (d *decision) suspects(all []Attachment) [][]Attachment {
	sameModel := d.Media.Model == d.Step().Model
	fresh := without(all, func(a Attachment) bool { return sameModel && a.Seq < d.Media.Accepted })
	accepted := all[:len(all)-len(fresh)]
	groupSize := max(1, (len(fresh)+maxSuspects-1)/maxSuspects)
	groups := slices.Collect(slices.Chunk(fresh, groupSize))
	slices.Reverse(groups)
	earlier := without(all, func(a Attachment) bool { return a.Seq == all[len(all)-1].Seq })
	runs := slices.Concat([][]Attachment{accepted}, groups, [][]Attachment{earlier, fresh, all})
	return slices.DeleteFunc(runs, func(run []Attachment) bool { return len(run) == 0 })
}

func namesOf(all []Attachment, files []session.FileRange) string {
	var names []string
	for _, a := range all {
		if a.In(files) {
			names = append(names, fmt.Sprintf("%.80q", a.Name))
		}
	}
	if more := len(names) - maxNamed; more > 0 {
		names = append(names[:maxNamed], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

// startTrial repeats a refused step at once.
func (d *decision) startTrial(trial *session.Trial, c StreamFailed) {
	f := c.Failure
	if trial.Names != "" {
		f.Message = fmt.Sprintf("Trying without the attached %s, after: %s", trial.Names, f.Message)
	}
	d.retractParts()
	d.emit(session.RetryScheduled{Message: c.Message, Attempt: c.Attempt + 1, At: d.env.Now, Failure: f, Trial: trial})
}

// withholdRefused goes on leaving out what an accepted trial has left out, and says so.
func (d *decision) withholdRefused() {
	trial := d.Exec.Trial
	if trial == nil || len(trial.Without) == 0 {
		return
	}
	model := d.Step().Model
	plain := trial.Blamed && !trial.Retryable
	refusedAgain := slices.Equal(trial.Without, filesOf(d.Media.Retested, model))
	d.emit(session.Withheld{Model: model, Files: trial.Without, Unsure: !plain && !refusedAgain})
	description := fmt.Sprintf("The provider refused the request, and accepted it without the attached %s.", trial.Names)
	d.note(session.CauseRefused, description+" It said: "+trial.Refusal, description)
}
