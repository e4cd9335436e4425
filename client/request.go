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
	if status, err := c.Status(ctx, id); !notFound(err) {
		return status.Requests, err
	}
	return listRequests(ctx, c.read, id)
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
		ID: p.ID, Session: p.SessionID, Message: p.Source.MessageID, Call: p.Source.ID,
		Action: p.Action, Resources: p.Resources, Save: p.Save,
	}
	// OpenCode's own metadata names no tool, and is no whole preview.
	var preview session.Preview
	if json.Unmarshal(p.Metadata, &preview) != nil || preview.Tool == "" {
		return r
	}
	r.Preview = &preview
	// The host repeats a command line there, for clients that show nothing else.
	if last := len(r.Resources) - 1; last > 0 && r.Resources[last] == preview.Command {
		r.Resources = r.Resources[:last]
	}
	return r
}

func fromForm(f protocol.Form) session.Request {
	r := session.Request{ID: f.ID, Session: f.SessionID, Message: f.Metadata.Tool.MessageID, Call: f.Metadata.Tool.ID}
	for _, field := range f.Fields {
		q := session.Question{Header: field.Title, Text: cmp.Or(field.Description, field.Title), Multiple: field.Type == "multiselect"}
		for _, o := range field.Options {
			q.Options = append(q.Options, session.Option{Label: o.Value, Description: o.Description})
		}
		r.Questions = append(r.Questions, q)
	}
	return r
}

// Answer settles a request. Since a turn waits for it, it keeps trying for as long
// as a turn would. A request that is settled already gives an [*Error] of status 404 or 409.
func (c *Client) Answer(ctx context.Context, r session.Request, a session.Answer) error {
	method, path, body, err := replyTo(r, a)
	if err != nil {
		return err
	}
	ctx, done := bind(ctx, c.life)
	defer done()
	for attempt := 1; ; attempt++ {
		if err = c.call(ctx, method, sessionPath(r.Session)+path, body, nil); err == nil {
			break
		}
		if final(err) || !c.backOff(ctx, attempt) {
			return causeOr(ctx, err)
		}
	}
	// A list that is being read may still have it.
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
		return http.MethodPost, "/permission/" + url.PathEscape(r.ID) + "/reply", protocol.PermissionReply{Decision: a.Decision, Message: a.Feedback}, nil
	}
	path = "/form/" + url.PathEscape(r.ID)
	if a.Decision == session.Reject {
		if a.Feedback != "" {
			path += "?message=" + url.QueryEscape(a.Feedback)
		}
		return http.MethodDelete, path, nil, nil
	}
	if len(a.Choices) != len(r.Questions) {
		return "", "", nil, fmt.Errorf("the request has %d questions, but the answer has choices for %d", len(r.Questions), len(a.Choices))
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
