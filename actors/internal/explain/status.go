// Package explain puts a session's status into words for a person.
//
// It guarantees that every status has a reason and a next step. Nothing here is stored,
// so the wording can change freely.
package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Status is [lifecycle.State.Status] with its Reason and Next.
func Status(s *lifecycle.State, stuck bool, requests []session.Request) session.Status {
	status := s.Status(stuck, requests)
	status.Reason, status.Next = explain(s, status)
	return status
}

func explain(s *lifecycle.State, status session.Status) (reason, next string) {
	id := s.Info.ID
	switch {
	case status.Stuck:
		return "The work was told to stop and has not ended yet.",
			"Look for a process that cannot be killed, or a tool that ignores its cancel. A restart quarantines the session."
	case s.Deleting:
		return "The session is being deleted.", "Wait for the deletion to finish."
	case status.State == session.Cancelling:
		return "The work was told to stop.", "Wait for it to end."
	case s.Hold != nil:
		return s.Hold.Reason, lifecycle.HoldAdvice(s.Hold.State, id)
	case len(status.Requests) > 0:
		return request(status.Requests[0], id)
	case s.Paused() != nil:
		return Pause(s.Paused())
	case s.Queued() != nil:
		return fmt.Sprintf("Queued: the user's limit on running sessions, which is %d, has been reached.", s.Queued().Limit),
			fmt.Sprintf("It goes on by itself when its turn comes. To give that up, run `troupe session interrupt %s`.", id)
	case status.State == session.Waiting:
		return waiting(s)
	case status.State == session.Running:
		return activity(s), fmt.Sprintf("Wait, or stop it with `troupe session interrupt %s`.", id)
	case s.Misconfigured != "":
		return "The last turn failed: " + s.Misconfigured,
			fmt.Sprintf("Fix the config, then send a prompt or run `troupe session resume %s`.", id)
	case status.Pending > 0:
		return queued(s)
	case s.Info.Outcome == session.Interrupted:
		return "The last turn was interrupted.", "Send a prompt."
	case s.Info.Outcome != "":
		return fmt.Sprintf("The last turn %s.", s.Info.Outcome), "Send a prompt."
	}
	return "No turn has run yet.", "Send a prompt."
}

func request(r session.Request, id string) (reason, next string) {
	if len(r.Questions) > 0 {
		return "The model asks: " + r.Questions[0].Text,
			fmt.Sprintf("Answer with `troupe session approve %s --answer TEXT`, or add --reject.", id)
	}
	return fmt.Sprintf("A call needs the permission %s for: %s", r.Action, r.Subject()),
		fmt.Sprintf("Allow it with `troupe session approve %s`, or add --always or --reject.", id)
}

// waiting explains a session that waits for a retry or for its subagents.
func waiting(s *lifecycle.State) (reason, next string) {
	retry := s.Step().Retry
	if retry == nil {
		return "Subagents are at work.", fmt.Sprintf("Wait, or stop them with `troupe session interrupt %s`.", s.Info.ID)
	}
	return "The provider failed: " + retry.Failure.Message,
		fmt.Sprintf("Wait for attempt %d at %s.", retry.Attempt, retry.At.Time().UTC().Format(time.RFC3339))
}

func activity(s *lifecycle.State) string {
	call, active := s.Activity()
	switch {
	case !active:
		return "The turn is waiting for a host to run it."
	case s.Step().Compaction:
		return "The context is being compacted."
	case call == nil:
		return "The model is answering."
	}
	return fmt.Sprintf("The %s call %s is running.", call.Tool, call.ID)
}

// queued explains an idle session with input in its inbox. That is not always a prompt:
// it may be a note about background work, for instance.
func queued(s *lifecycle.State) (reason, next string) {
	noun := "prompt"
	if slices.ContainsFunc(s.Inbox, func(it lifecycle.Item) bool { return it.Kind != session.PromptItem }) {
		noun = "message"
	}
	const advice = "Resume to run %s: `troupe session resume %s`. A new prompt does that too."
	if len(s.Inbox) == 1 {
		return fmt.Sprintf("1 %s is queued.", noun), fmt.Sprintf(advice, "it", s.Info.ID)
	}
	return fmt.Sprintf("%d %ss are queued.", len(s.Inbox), noun), fmt.Sprintf(advice, "them", s.Info.ID)
}
