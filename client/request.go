package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

// Requests returns a session's open requests. On Troupe, they include those of its
// subagents at any depth.
func (c *Client) Requests(ctx context.Context, id string) ([]session.Request, error) {
	status, err := c.Status(ctx, id)
	if notFound(err) { // OpenCode has no status.
		return listRequests(ctx, c.read, id)
	}
	return status.Requests, err
}

func listRequests(ctx context.Context, read reader, id string) ([]session.Request, error) {
	permissions, err := get[[]protocol.Permission](ctx, read, sessionPath(id)+"/permission")
	if err != nil {
		return nil, err
	}
	forms, err := get[[]protocol.Form](ctx, read, sessionPath(id)+"/form")
	if err != nil {
		return nil, err
	}
	var requests []session.Request
	for _, p := range permissions {
		requests = append(requests, fromPermission(p))
	}
	for _, f := range forms {
		requests = append(requests, fromForm(f))
	}
	return requests, nil
}

func fromPermission(p protocol.Permission) session.Request {
	r := session.Request{
		ID:        p.ID,
		Session:   p.SessionID,
		Message:   p.Source.MessageID,
		Call:      p.Source.ID,
		Action:    p.Action,
		Resources: p.Resources,
		Save:      p.Save,
	}
	// Troupe's metadata is a preview. OpenCode's is not, and names no tool.
	var preview session.Preview
	if err := json.Unmarshal(p.Metadata, &preview); err != nil || preview.Tool == "" {
		return r
	}
	r.Preview = &preview
	// Troupe adds the command line as a last resource, for clients that show no preview.
	if last := len(r.Resources) - 1; last > 0 && r.Resources[last] == preview.Command {
		r.Resources = r.Resources[:last]
	}
	return r
}

func fromForm(f protocol.Form) session.Request {
	r := session.Request{ID: f.ID, Session: f.SessionID, Message: f.Metadata.Tool.MessageID, Call: f.Metadata.Tool.ID}
	for _, field := range f.Fields {
		q := session.Question{
			Header:   field.Title,
			Text:     cmp.Or(field.Description, field.Title),
			Multiple: field.Type == "multiselect",
		}
		for _, o := range field.Options {
			q.Options = append(q.Options, session.Option{Label: o.Value, Description: o.Description})
		}
		r.Questions = append(r.Questions, q)
	}
	return r
}

// Answer answers an approval or a question. It retries for as long as a turn would try to
// reconnect. If the request is already settled, it returns an [*Error] of status 404 or 409.
func (c *Client) Answer(ctx context.Context, r session.Request, a session.Answer) error {
	method, path, body, err := replyTo(r, a)
	if err != nil {
		return err
	}
	ctx, done := withCancelFrom(ctx, c.life)
	defer done()
	for attempt := 1; ; attempt++ {
		err = c.call(ctx, method, sessionPath(r.Session)+path, body, nil)
		if err == nil {
			break
		}
		if permanent(err) {
			return causeOrErr(ctx, err)
		}
		if !c.backOff(ctx, attempt) {
			return causeOrErr(ctx, err)
		}
	}
	// Tell the turns now, since a catch-up in progress may still list the request as open.
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.feed != nil {
		for t := range c.feed.turns {
			t.settle(r.ID)
		}
	}
	return nil
}

func replyTo(r session.Request, a session.Answer) (method, path string, body any, err error) {
	if len(r.Questions) == 0 {
		body = protocol.PermissionReply{Decision: a.Decision, Message: a.Feedback}
		return http.MethodPost, "/permission/" + url.PathEscape(r.ID) + "/reply", body, nil
	}
	path = "/form/" + url.PathEscape(r.ID)
	if a.Decision == session.Reject {
		if a.Feedback != "" {
			path += "?message=" + url.QueryEscape(a.Feedback)
		}
		return http.MethodDelete, path, nil, nil
	}
	if len(a.Choices) != len(r.Questions) {
		return "", "", nil, fmt.Errorf("the request has %d questions, but the answer has choices for %d",
			len(r.Questions), len(a.Choices))
	}
	answer := protocol.FormAnswer{}
	for i, choice := range a.Choices {
		switch key := fmt.Sprintf("q%d", i); {
		case r.Questions[i].Multiple:
			answer[key] = append([]string{}, choice...)
		case len(choice) == 1:
			answer[key] = choice[0]
		default:
			return "", "", nil, fmt.Errorf("question %d takes one choice, not %d", i+1, len(choice))
		}
	}
	return http.MethodPost, path + "/reply", protocol.FormReply{Answer: answer}, nil
}
