package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
)

// reportReply returns the report on a reply that has arrived.
func (s *step) reportReply(reply model.Reply) lifecycle.Command {
	parts := s.Draft.Parts()
	failure := checkFinish(reply)
	if s.Last && len(reply.Calls) > 0 {
		message := fmt.Sprintf("The agent %s reached its limit on steps.", s.Agent)
		failure = &session.Failure{Type: session.FailureStepLimit, Message: message}
	}
	if failure != nil {
		report := lifecycle.StreamFailed{Ticket: s.Ticket, Parts: parts, Failure: *failure, Usage: reply.Usage}
		// A filter that stops a reply before it begins has objected to the request.
		if failure.Type == model.FailureContentFilter && len(parts)+len(reply.Calls) == 0 {
			report.Refusal = s.refusalOf(&model.Error{Failure: *failure})
		}
		return report
	}
	ended := lifecycle.StreamEnded{
		Ticket:       s.Ticket,
		Parts:        parts,
		Finish:       reply.Finish,
		RawFinish:    reply.RawFinish,
		Usage:        reply.Usage,
		ToolsLeftOut: s.newToolsNote(),
		Silent:       !slices.ContainsFunc(parts, hasText),
	}
	for _, call := range reply.Calls {
		ended.Calls = append(ended.Calls, lifecycle.Call{Call: call, Repeatable: s.repeatable(call.Tool)})
	}
	return ended
}

// newToolsNote returns the note on the tools that were left out, unless the session has it already.
func (s *step) newToolsNote() string {
	if s.toolsNote == "" || s.toolsNote == s.History.toolsNote {
		return ""
	}
	if s.reader().HasNote(s.toolsNote) {
		s.History.toolsNote = s.toolsNote
		return ""
	}
	return s.toolsNote
}

func hasText(p lifecycle.Part) bool {
	return p.Kind == session.TextPart && strings.TrimSpace(p.Text) != ""
}

// checkFinish returns why a reply that has arrived is a failure all the same, or nil.
func checkFinish(reply model.Reply) *session.Failure {
	switch {
	case reply.Overflowed():
		return &session.Failure{Type: session.FailureOverflow, Message: "The model's context filled up during its reply."}
	case reply.Finish == session.FinishContentFilter:
		message := fmt.Sprintf("The provider stopped the reply (%s).", reply.RawFinish)
		return &session.Failure{Type: model.FailureContentFilter, Message: message}
	}
	return nil
}

// reportFailure returns the report on an attempt that err has ended, or an error if the runner is lost.
func (s *step) reportFailure(ctx context.Context, reply model.Reply, err error) (lifecycle.Command, error) {
	report := lifecycle.StreamFailed{Ticket: s.Ticket, Parts: s.Draft.Parts(), Usage: reply.Usage}
	// A model that has begun to reply has accepted the attachments.
	if failed, ok := errors.AsType[*model.Error](err); ok && len(report.Parts) == 0 {
		report.Refusal = s.refusalOf(failed)
	}
	return s.streamFailed(ctx, s.header(primaryKind, s.Agent, s.Model), report, err)
}

// refusalOf lists the attachments that may have caused a failure.
func (s *step) refusalOf(failed *model.Error) lifecycle.Refusal {
	suspected, blamed := failed.SuspectsMedia()
	if !suspected {
		return lifecycle.Refusal{}
	}
	reader := s.reader()
	reader.LeftOut = s.State.Withheld()
	attachments, err := reader.Attachments()
	if err != nil {
		return lifecycle.Refusal{} // The provider's failure is the one to report.
	}
	return lifecycle.Refusal{Attachments: attachments, Blamed: blamed}
}
