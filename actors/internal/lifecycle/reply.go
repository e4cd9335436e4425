package lifecycle

import "github.com/troupe/troupe/actors/session"

const (
	// maxReminders bounds how often in a row a model is asked again after a reply that was
	// cut off or empty.
	maxReminders = 3
	// maxCutCalls bounds [Execution.CutCalls], since each such call costs a whole output limit.
	maxCutCalls = 8
)

// What the model is told of such a reply.
const (
	cutAnswerNote = "Your reply reached the output token limit and was cut off. Continue exactly where it stopped, " +
		"even in the middle of a word. Do not repeat anything, and add no introduction. " +
		"If the user says something after this note, follow that instead."
	cutReasoningNote = "Your reasoning reached the output token limit and was cut off before you said anything. " +
		"Think less this time, and continue with your answer or with one small step."
	cutCallNote = "This call did not run: your reply reached the output token limit, and the call was cut off. " +
		"The same call would be cut off again, so do the work in smaller parts. " +
		"To write a long file, write its first part, and add the rest with further calls."
	emptyNote = "Your reply was empty. Continue with the task. If it is done, say briefly what the outcome is."
)

// cut reports whether the reply has reached the model's output limit.
func (step *Step) cut() bool { return step.Streamed.Finish == session.FinishLength }

// empty reports whether the reply has neither text nor a call.
func (step *Step) empty() bool { return step.Streamed.Silent && len(step.Calls) == 0 }

// countReply notes whether a step that has ended without a failure was whole, and whether it has
// answered. What a model says beside a call is no answer: it mostly announces the call.
func (x *Execution) countReply() {
	switch step := x.Step; {
	case step.cut():
		x.Lapses++
		x.OwesAnswer = true
	case step.empty():
		x.Lapses++
	default:
		x.Lapses = 0
		x.OwesAnswer = len(step.Calls) > 0
	}
}

// countCutCalls keeps track of a model that does other things between its cut calls, but
// never makes them smaller.
func (x *Execution) countCutCalls() {
	for i, c := range x.Step.Calls {
		switch tool := digestOf(c.Tool); {
		case x.Step.cut() && i == len(x.Step.Calls)-1:
			x.CutCalls = x.CutCalls.extend(tool)
		case tool == x.CutCalls.Digest:
			x.CutCalls = Streak{}
		}
	}
}

// settleCutCall fails the last call of a reply that was cut off. Its arguments prove
// nothing even if they are valid, since some servers close the JSON themselves.
func (d *decision) settleCutCall() {
	if calls := d.calls(); len(calls) > 0 && d.Step().cut() {
		d.settle(calls[len(calls)-1].ID, failed(session.FailureToolCut, cutCallNote))
	}
}

// finishStep ends a step that is done. If its reply was cut off or empty, the model is
// asked again, or the turn fails.
func (d *decision) finishStep() {
	step := d.Step()
	d.endStep(nil, false)
	if !step.cut() && !step.empty() {
		return
	}
	const advice = "Ask for less at a time, or raise the model's limit.output."
	lapses := d.Exec.Lapses
	switch {
	case !d.Exec.OwesAnswer && lapses > 1:
		// The model has answered the prompt, and has shown twice that it has nothing to add.
	case lapses > maxReminders && step.cut():
		d.endExecution(session.Failed, failure(session.FailureOutputLimit,
			"The reply was cut off at the model's output limit, and was still incomplete after %d more tries. %s",
			maxReminders, advice))
	case d.Exec.CutCalls.Length >= maxCutCalls:
		d.endExecution(session.Failed, failure(session.FailureOutputLimit,
			"The model's last %d calls of one tool were all cut off at its output limit. %s", maxCutCalls, advice))
	case lapses > maxReminders:
		d.endExecution(session.Failed, failure(session.FailureEmptyReply,
			"The model's reply was empty, although it was asked %d more times for a whole answer.", maxReminders))
	default:
		d.remind(step)
	}
}

// remind asks the model to go on after a reply that was cut off or empty.
func (d *decision) remind(step *Step) {
	switch {
	case len(step.Calls) > 0: // The cut call's result tells the model.
	case !step.cut():
		d.note(session.CauseEmpty, emptyNote, "The reply was empty, so the model is asked again.")
	case step.empty():
		d.note(session.CauseCut, cutReasoningNote, "The reasoning reached the output limit, so the model is asked again.")
	default:
		d.note(session.CauseCut, cutAnswerNote, "The reply reached the output limit, so the model is asked to go on.")
	}
}

func (d *decision) note(cause session.Cause, text, description string) {
	d.emit(session.Noted{Message: d.newID("msg_"), Cause: cause, Text: text, Description: description})
}
