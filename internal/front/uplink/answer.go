package uplink

import (
	"context"
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

func (u *uplink) respondToPermission(ctx context.Context, c *command) error {
	var in wire.PermissionReply
	if err := c.decode(&in); err != nil {
		return err
	}
	decision := session.Decision(in.Reply)
	if !slices.Contains([]session.Decision{session.Once, session.Always, session.Reject}, decision) {
		return c.invalidData("reply must be once, always or reject")
	}
	return u.answer(ctx, c, in.RequestID, session.Answer{Decision: decision, Feedback: in.Message})
}

func (u *uplink) replyToQuestion(ctx context.Context, c *command) error {
	var in wire.Answers
	if err := c.decode(&in); err != nil {
		return err
	}
	if in.Answers == nil {
		return c.invalidData("answers is missing")
	}
	return u.answer(ctx, c, in.RequestID, session.Answer{Decision: session.Once, Choices: in.Answers})
}

func (u *uplink) rejectQuestion(ctx context.Context, c *command) error {
	var in wire.Answers
	if err := c.decode(&in); err != nil {
		return err
	}
	return u.answer(ctx, c, in.RequestID, session.Answer{Decision: session.Reject})
}

// answer answers an approval or a question.
func (u *uplink) answer(ctx context.Context, c *command, requestID string, a session.Answer) error {
	if requestID == "" {
		return c.invalidData("requestID is missing")
	}
	r, err := u.findRequest(ctx, c.SessionID, requestID)
	if err != nil {
		return err
	}
	if _, _, err := u.owned(ctx, r.Session); err != nil {
		return err
	}
	isApproval := len(r.Questions) == 0
	answersApproval := c.Command == wire.PermissionRespond
	if isApproval != answersApproval {
		return c.invalidData("the request is of another kind")
	}
	return u.host.Answer(ctx, r.Session, requestID, a)
}

// findRequest looks for an approval or a question in the given session, and then among the
// open ones of all sessions, because a viewer need not name the session.
func (u *uplink) findRequest(ctx context.Context, sessionID, requestID string) (session.Request, error) {
	if r, _, err := u.host.Request(ctx, sessionID, requestID); err == nil {
		return r, nil
	}
	open, err := u.host.Requests(ctx, "")
	if err != nil {
		return session.Request{}, err
	}
	i := slices.IndexFunc(open, func(r session.Request) bool { return r.ID == requestID })
	if i < 0 {
		return session.Request{}, fmt.Errorf("request %.200s is not pending", requestID)
	}
	return open[i], nil
}
