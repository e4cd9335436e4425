package client

import (
	"cmp"
	"context"
	"encoding/json"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

// maxPage is the largest page size that both Troupe and OpenCode accept.
const maxPage = 200

func sessionPath(id string) string      { return "/api/session/" + url.PathEscape(id) }
func troupePath(id string) string       { return "/api/troupe/session/" + url.PathEscape(id) }
func experimentalPath(id string) string { return "/api/experimental/session/" + url.PathEscape(id) }

// Create makes a session, or returns the one that has s.ID. It generates an id if s has none.
func (c *Client) Create(ctx context.Context, s CreateSession) (Session, error) {
	s.ID = cmp.Or(s.ID, ids.NewSession())
	var reply protocol.Data[Session]
	err := c.call(ctx, http.MethodPost, "/api/session", s, &reply)
	return reply.Data, err
}

// Session returns one session.
func (c *Client) Session(ctx context.Context, id string) (Session, error) {
	return get[Session](ctx, c.read, sessionPath(id))
}

// Filter selects sessions. Its zero value matches all.
type Filter struct {
	// Directory is an absolute path on the server.
	Directory string
	// Search is a part of the title.
	Search string
	// Roots leaves out the sessions of subagents.
	Roots bool
	// User selects the sessions of the user with this id, and Own those of the client's user.
	// An admin's list otherwise has everybody's. Only Troupe has users.
	User string
	Own  bool
}

func (f Filter) query() url.Values {
	query := url.Values{}
	if f.Directory != "" {
		query.Set("directory", f.Directory)
	}
	if f.Search != "" {
		query.Set("search", f.Search)
	}
	if f.Roots {
		query.Set("parentID", "null")
	}
	if f.User != "" || f.Own {
		query.Set("user", f.User)
	}
	return query
}

// Sessions returns up to limit sessions, the latest updated first.
func (c *Client) Sessions(ctx context.Context, f Filter, limit int) ([]Session, error) {
	return list[Session](ctx, c.read, "/api/session", f.query(), limit)
}

// Totals is [Client.Sessions] with each session's total. That is zero on OpenCode, which has none.
func (c *Client) Totals(ctx context.Context, f Filter, limit int) ([]TotalledSession, error) {
	sessions, err := list[TotalledSession](ctx, c.read, "/api/troupe/session", f.query(), limit)
	if notFound(err) {
		return list[TotalledSession](ctx, c.read, "/api/session", f.query(), limit)
	}
	return sessions, err
}

// Changes returns what a session and its subagents have changed, over all turns. With
// patches, each file has one that "git apply" takes. Only Troupe has it.
func (c *Client) Changes(ctx context.Context, id string, patches bool) (session.Changes, error) {
	// It has no timeout, since a managed workspace may have to be made again first.
	r := rest.Request{Method: http.MethodGet, Path: troupePath(id) + "/changes?patches=" + strconv.FormatBool(patches)}
	var reply protocol.Data[session.Changes]
	err := c.do(ctx, r, &reply)
	return reply.Data, err
}

// Messages returns the last messages of a session, up to limit, oldest first.
func (c *Client) Messages(ctx context.Context, id string, limit int) ([]Message, error) {
	messages, err := list[Message](ctx, c.read, sessionPath(id)+"/message", url.Values{}, limit)
	slices.Reverse(messages)
	return messages, err
}

func list[T any](ctx context.Context, read reader, path string, query url.Values, limit int) ([]T, error) {
	items := []T{}
	if limit <= 0 {
		return items, nil
	}
	for item, err := range paged[T](ctx, read, path, query, min(limit, maxPage)) {
		if err != nil {
			return nil, err
		}
		items = append(items, item)
		if len(items) == limit {
			break
		}
	}
	return items, nil
}

// paged yields the items of a list, newest first. An error is the last value.
func paged[T any](ctx context.Context, read reader, path string, query url.Values, size int) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		query.Set("limit", strconv.Itoa(size))
		for {
			var page protocol.Page[T]
			if err := read(ctx, path+"?"+query.Encode(), &page); err != nil {
				var none T
				yield(none, err)
				return
			}
			for _, item := range page.Data {
				if !yield(item, nil) {
					return
				}
			}
			if len(page.Data) < size || page.Cursor.Next == nil {
				return
			}
			query.Set("cursor", *page.Cursor.Next)
		}
	}
}

// Update changes a session's settings. Nil fields stay as they are.
func (c *Client) Update(ctx context.Context, id string, u UpdateSession) error {
	return c.call(ctx, http.MethodPatch, sessionPath(id), u, nil)
}

// SetModel sets the model of a session's next steps.
func (c *Client) SetModel(ctx context.Context, id string, model Model) error {
	body := protocol.SwitchModel{Model: protocol.Model(model)}
	return c.call(ctx, http.MethodPost, sessionPath(id)+"/model", body, nil)
}

// SetAgent sets the agent of a session's next steps.
func (c *Client) SetAgent(ctx context.Context, id, agent string) error {
	return c.call(ctx, http.MethodPost, sessionPath(id)+"/agent", protocol.SwitchAgent{Agent: agent}, nil)
}

// Delete stops a session's work, and erases it with its subagents.
func (c *Client) Delete(ctx context.Context, id string) error {
	return c.do(ctx, rest.Request{Method: http.MethodDelete, Path: sessionPath(id)}, nil)
}

// Export returns a session with its transcript, as Troupe and OpenCode import it.
// sanitize replaces its texts, files and paths with placeholders.
func (c *Client) Export(ctx context.Context, id string, sanitize bool) (json.RawMessage, error) {
	var reply protocol.Data[json.RawMessage]
	path := experimentalPath(id) + "/export?sanitize=" + strconv.FormatBool(sanitize)
	err := c.do(ctx, rest.Request{Method: http.MethodGet, Path: path, MaxReplyBytes: rest.Unlimited}, &reply)
	return reply.Data, err
}

// Import makes a session from what [Client.Export] has returned.
func (c *Client) Import(ctx context.Context, exported json.RawMessage) (Session, error) {
	var reply protocol.Data[Session]
	r := rest.Request{Method: http.MethodPost, Path: "/api/experimental/session/import", Body: exported}
	err := c.do(ctx, r, &reply)
	return reply.Data, err
}

// Active returns the ids of the busy sessions, sorted.
func (c *Client) Active(ctx context.Context) ([]string, error) { return active(ctx, c.read) }

func active(ctx context.Context, read reader) ([]string, error) {
	busy, err := get[map[string]protocol.Active](ctx, read, "/api/session/active")
	return slices.Sorted(maps.Keys(busy)), err
}

// Status says where a session stands, why, and what to do next. Only Troupe has it.
func (c *Client) Status(ctx context.Context, id string) (session.Status, error) {
	return get[session.Status](ctx, c.read, troupePath(id))
}
