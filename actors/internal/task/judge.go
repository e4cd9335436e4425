package task

import (
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/internal/agent/history"
	"github.com/troupe/troupe/actors/internal/explain"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/answer"
)

const (
	// maxCorrections bounds how often the model is asked, in one run, to mend its answer.
	maxCorrections = 3
	// maxAnswerBytes and maxCauseBytes bound the texts of a result.
	maxAnswerBytes = 16 << 10
	maxCauseBytes  = 8 << 10
)

// verdict is how a task's work has ended.
type verdict struct {
	session.TaskResult
	// requeue says that its batch has stopped it, and will go on with it.
	requeue bool
	// by is the person who has asked for this end, if anyone has.
	by string
}

func ending(outcome session.Outcome, kind, message string) verdict {
	cause := &session.Failure{Type: kind, Message: history.Clip(message, maxCauseBytes)}
	return verdict{TaskResult: session.TaskResult{Outcome: outcome, Failure: cause}}
}

func failed(kind, message string) verdict      { return ending(session.Failed, kind, message) }
func interrupted(kind, message string) verdict { return ending(session.Interrupted, kind, message) }

func deleted() verdict { return interrupted(session.FailureDeleted, "The task's session was deleted.") }

func stoppedByBatch(kind, message string) verdict {
	v := interrupted(kind, message)
	v.requeue = true
	return v
}

func (t *task) overdue(now session.Millis) bool { return t.Deadline != 0 && now >= t.Deadline }

func (t *task) timedOut() verdict {
	limit := time.Duration(t.Spec.TimeoutMs) * time.Millisecond
	return failed(session.FailureTimeout, fmt.Sprintf("The task did not end within its timeout of %v. %s", limit, t.howToGoOn()))
}

// observation is a task's session with its subagents, as they were seen.
type observation struct {
	gone bool
	// busy says that the session or a subagent is at work, or that a result is on its way.
	busy     bool
	hold     *session.Held
	paused   *session.Paused
	requests []session.Request

	// The rest is set if the session itself is idle. ended is when it became so.
	ended session.Millis
	// stopped says that someone has interrupted it, or discarded the task's input.
	stopped bool
	failure *session.Failure
	answer  string
}

// decision is what to do about an observation. The zero value is to wait.
type decision struct {
	verdict *verdict
	// correction asks the model for another answer.
	correction string
	replies    []reply
}

type reply struct {
	request session.Request
	answer  session.Answer
}

// judge decides about a task whose session has its latest input. schema may be nil.
func (t *task) judge(o observation, schema *answer.Schema, now session.Millis) decision {
	// Work that was done in time counts, however late a host comes to look at it.
	doneInTime := !o.busy && !t.overdue(o.ended)
	switch {
	case o.gone:
		return decision{verdict: new(deleted())}
	case o.hold != nil && o.hold.State == session.Quarantined:
		message := o.hold.Reason + " " + lifecycle.HoldAdvice(o.hold.State, t.Session)
		return decision{verdict: new(failed(session.FailureQuarantined, message))}
	case o.hold != nil:
		message := o.hold.Reason + " Check the workspace. " + t.howToGoOn()
		return decision{verdict: new(failed(session.FailureUnknown, message))}
	case o.failure != nil:
		v := failed(o.failure.Type, o.failure.Message)
		v.Failure.Status = o.failure.Status
		return decision{verdict: &v}
	case o.stopped:
		return decision{verdict: new(interrupted(session.FailureAborted, "The task's session was interrupted. "+t.howToGoOn()))}
	case t.overdue(now) && !doneInTime:
		return decision{verdict: new(t.timedOut())}
	case o.paused != nil:
		return decision{verdict: new(t.outOfBudget(o.paused))}
	case o.busy:
		return decision{replies: t.repliesTo(o.requests)}
	}
	return t.judgeAnswer(o.answer, schema)
}

func (t *task) judgeAnswer(text string, schema *answer.Schema) decision {
	v := verdict{TaskResult: session.TaskResult{Outcome: session.Succeeded}}
	if schema != nil {
		result, err := schema.Check(text)
		switch {
		case err == nil:
			v.Result = result
		case t.Corrections < maxCorrections:
			return decision{correction: fmt.Sprintf("Your final message %v\n\nReply again, with only JSON that passes the schema.", err)}
		default:
			v = failed(session.FailureSchema, fmt.Sprintf("After %d corrections, the model's answer still %v", maxCorrections, err))
		}
	}
	v.Answer = history.Clip(text, maxAnswerBytes)
	return decision{verdict: &v}
}

func (t *task) outOfBudget(p *session.Paused) verdict {
	reason, next := explain.Pause(p)
	spent := p.Limit != session.DamageLimit && p.Unpriced.ID == ""
	switch {
	case !spent || p.User != "":
		return failed(session.FailureBudget, reason+" "+next+" "+t.howToGoOn())
	case p.Batch != "":
		return stoppedByBatch(session.FailureBudget, explain.Spent(p)+" Send the batch again with a larger budget to go on.")
	case p.Session == t.Session:
		return failed(session.FailureBudget, fmt.Sprintf("%s To go on, raise it with `troupe session budget %s --%s LIMIT`.",
			explain.Spent(p), t.Session, p.Limit))
	}
	return failed(session.FailureBudget, explain.Spent(p)+" Raise it first. "+t.howToGoOn())
}

// repliesTo answers requests in a person's place. A rejection has feedback, so the turn goes on.
func (t *task) repliesTo(requests []session.Request) (replies []reply) {
	if t.Approvals == session.AwaitPerson {
		return nil
	}
	for _, r := range requests {
		a := session.Answer{Decision: session.Reject}
		switch {
		case len(r.Questions) > 0:
			a.Feedback = "This task runs unattended, so nobody can answer. Use your own judgement, and say what you assumed."
		case t.Approvals == session.ApproveRequests:
			a.Decision = session.Once
		default:
			a.Feedback = "This task runs unattended, so nobody can approve the call. Go on without it, and say what was left undone."
		}
		replies = append(replies, reply{r, a})
	}
	return replies
}
