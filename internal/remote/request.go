package remote

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
)

// FromPermission returns the request that a permission stands for.
func FromPermission(p protocol.Permission) session.Request {
	return session.Request{
		ID: p.ID, Session: p.SessionID, Message: p.Source.MessageID, Call: p.Source.ID,
		Action: p.Action, Resources: p.Resources, Save: p.Save,
	}
}

// FromForm returns the request that a form stands for.
func FromForm(f protocol.Form) session.Request {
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

// Requests returns a session's open requests. On Troupe, they include those of its
// subagents at any depth.
func (c *Client) Requests(ctx context.Context, id string) ([]session.Request, error) {
	if status, err := c.Status(ctx, id); !HasStatus(err, http.StatusNotFound) {
		return status.Requests, err
	}
	permissions, err := get[[]protocol.Permission](ctx, c, sessionPath(id)+"/permission")
	if err != nil {
		return nil, err
	}
	forms, err := get[[]protocol.Form](ctx, c, sessionPath(id)+"/form")
	if err != nil {
		return nil, err
	}
	var requests []session.Request
	for _, p := range permissions {
		requests = append(requests, FromPermission(p))
	}
	for _, f := range forms {
		requests = append(requests, FromForm(f))
	}
	return requests, nil
}

// Answer settles a request.
func (c *Client) Answer(ctx context.Context, r session.Request, a session.Answer) error {
	if len(r.Questions) == 0 {
		path := sessionPath(r.Session) + "/permission/" + url.PathEscape(r.ID) + "/reply"
		return c.call(ctx, http.MethodPost, path, protocol.PermissionReply{Decision: a.Decision, Message: a.Feedback}, nil)
	}
	path := sessionPath(r.Session) + "/form/" + url.PathEscape(r.ID)
	if a.Decision == session.Reject {
		if a.Feedback != "" {
			path += "?message=" + url.QueryEscape(a.Feedback)
		}
		return c.call(ctx, http.MethodDelete, path, nil, nil)
	}
	answer := protocol.FormAnswer{}
	for i, choice := range a.Choices {
		if key := fmt.Sprintf("q%d", i); r.Questions[i].Multiple {
			answer[key] = choice
		} else {
			answer[key] = choice[0]
		}
	}
	return c.call(ctx, http.MethodPost, path+"/reply", protocol.FormReply{Answer: answer}, nil)
}
