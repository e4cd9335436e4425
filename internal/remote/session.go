package remote

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
)

// maxPage is the most items that every server gives at a time.
const maxPage = 200

func sessionPath(id string) string { return "/api/session/" + url.PathEscape(id) }
func troupePath(id string) string  { return "/api/troupe/session/" + url.PathEscape(id) }

// Create makes a session.
func (c *Client) Create(ctx context.Context, s protocol.CreateSession) (protocol.Session, error) {
	var reply protocol.Data[protocol.Session]
	err := c.call(ctx, http.MethodPost, "/api/session", s, &reply)
	return reply.Data, err
}

// Session returns one session.
func (c *Client) Session(ctx context.Context, id string) (protocol.Session, error) {
	return get[protocol.Session](ctx, c, sessionPath(id))
}

// Filter selects sessions. Its zero value matches all.
type Filter struct {
	Directory, Search string
	// Roots leaves out child sessions.
	Roots bool
}

// Sessions returns up to limit sessions, the latest updated first.
func (c *Client) Sessions(ctx context.Context, f Filter, limit int) ([]protocol.Session, error) {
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
	return list[protocol.Session](ctx, c, "/api/session", query, limit)
}

// Messages returns the last messages of a session, up to limit, oldest first.
func (c *Client) Messages(ctx context.Context, id string, limit int) ([]protocol.Message, error) {
	messages, err := list[protocol.Message](ctx, c, sessionPath(id)+"/message", url.Values{}, limit)
	slices.Reverse(messages)
	return messages, err
}

func list[T any](ctx context.Context, c *Client, path string, query url.Values, limit int) ([]T, error) {
	items := []T{}
	for len(items) < limit {
		size := min(limit-len(items), maxPage)
		query.Set("limit", strconv.Itoa(size))
		var page protocol.Page[T]
		if err := c.call(ctx, http.MethodGet, path+"?"+query.Encode(), nil, &page); err != nil {
			return nil, err
		}
		items = append(items, page.Data...)
		if len(page.Data) < size || page.Cursor.Next == nil {
			break
		}
		query.Set("cursor", *page.Cursor.Next)
	}
	return items, nil
}

// Rename sets a session's title.
func (c *Client) Rename(ctx context.Context, id, title string) error {
	return c.call(ctx, http.MethodPatch, sessionPath(id), protocol.UpdateSession{Title: &title}, nil)
}

// SetModel sets the model of a session's next steps.
func (c *Client) SetModel(ctx context.Context, id string, model protocol.Model) error {
	return c.call(ctx, http.MethodPost, sessionPath(id)+"/model", map[string]protocol.Model{"model": model}, nil)
}

// SetAgent sets the agent of a session's next steps.
func (c *Client) SetAgent(ctx context.Context, id, agent string) error {
	return c.call(ctx, http.MethodPost, sessionPath(id)+"/agent", map[string]string{"agent": agent}, nil)
}

// Delete stops a session's work and erases it.
func (c *Client) Delete(ctx context.Context, id string) error {
	return c.await(ctx, http.MethodDelete, sessionPath(id), nil, nil)
}

// Prompt admits a prompt.
func (c *Client) Prompt(ctx context.Context, id string, p protocol.Prompt) error {
	return c.call(ctx, http.MethodPost, sessionPath(id)+"/prompt", p, nil)
}

// Command admits the prompt that a slash command makes of p's text and files.
func (c *Client) Command(ctx context.Context, id, name string, p protocol.Prompt) error {
	// A command's template may run programs.
	return c.await(ctx, http.MethodPost, sessionPath(id)+"/command", struct {
		Name string `json:"name"`
		protocol.Prompt
	}{name, p}, nil)
}

// Export returns a session with its transcript, just as the server has put it.
func (c *Client) Export(ctx context.Context, id string, sanitize bool) (json.RawMessage, error) {
	var reply protocol.Data[json.RawMessage]
	path := "/api/experimental/session/" + url.PathEscape(id) + "/export?sanitize=" + strconv.FormatBool(sanitize)
	err := c.await(ctx, http.MethodGet, path, nil, &reply)
	return reply.Data, err
}

// Import makes a session from an exported one.
func (c *Client) Import(ctx context.Context, file protocol.TransferFile) (protocol.Session, error) {
	var reply protocol.Data[protocol.Session]
	err := c.await(ctx, http.MethodPost, "/api/experimental/session/import", file, &reply)
	return reply.Data, err
}

// Wait returns once a session is not busy.
func (c *Client) Wait(ctx context.Context, id string) error {
	return c.await(ctx, http.MethodPost, "/api/experimental/session/"+url.PathEscape(id)+"/wait", nil, nil)
}

// Interrupt says how far an interrupt goes. Only Troupe knows Drop and All.
type Interrupt struct{ Resume, Drop, All bool }

// Interrupt cancels a session's work, and reports whether it had any. It does
// not wait for the work to stop.
func (c *Client) Interrupt(ctx context.Context, id string, how Interrupt) (bool, error) {
	query := url.Values{}
	for name, set := range map[string]bool{"resume": how.Resume, "drop": how.Drop, "all": how.All} {
		if set {
			query.Set(name, "true")
		}
	}
	var reply protocol.Interrupted
	err := c.call(ctx, http.MethodPost, sessionPath(id)+"/interrupt?"+query.Encode(), nil, &reply)
	return reply.Interrupted, err
}

// Status returns where a session stands. Only Troupe has it.
func (c *Client) Status(ctx context.Context, id string) (session.Status, error) {
	return get[session.Status](ctx, c, troupePath(id))
}

// Inbox returns a session's undelivered prompts. Only Troupe has it.
func (c *Client) Inbox(ctx context.Context, id string) ([]session.Item, error) {
	return get[[]session.Item](ctx, c, troupePath(id)+"/inbox")
}

// Resume lifts a hold and wakes parked prompts, and reports whether there were
// any. Only Troupe has it.
func (c *Client) Resume(ctx context.Context, id string, release bool) (bool, error) {
	var reply protocol.Resumed
	err := c.call(ctx, http.MethodPost, troupePath(id)+"/resume", protocol.Resume{Release: release}, &reply)
	return reply.Resumed, err
}
