package client

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

const workspacesPath = "/api/troupe/workspace"

func workspacePath(id string) string { return workspacesPath + "/" + url.PathEscape(id) }

// CreateWorkspace clones a repository into a managed workspace, and returns once its setup has
// run. Sessions work in it by taking its Directory as theirs. Only Troupe has workspaces.
func (c *Client) CreateWorkspace(ctx context.Context, n session.NewWorkspace) (session.Workspace, error) {
	// With an id, the request can go to a second node and still make one workspace.
	n.ID = cmp.Or(n.ID, ids.New("wsp_"))
	var reply protocol.Data[session.Workspace]
	err := c.do(ctx, rest.Request{Method: http.MethodPost, Path: workspacesPath, Body: n}, &reply)
	return reply.Data, err
}

// Workspace returns a managed workspace.
func (c *Client) Workspace(ctx context.Context, id string) (session.Workspace, error) {
	return get[session.Workspace](ctx, c.read, workspacePath(id))
}

// Workspaces returns up to limit managed workspaces, newest first.
func (c *Client) Workspaces(ctx context.Context, limit int) ([]session.Workspace, error) {
	return list[session.Workspace](ctx, c.read, workspacesPath, url.Values{}, limit)
}

// DeleteWorkspace erases a managed workspace with its files. Unless force is set, it gets an
// [*Error] of status 409 while a session is at work there, or has left work that is not pushed.
func (c *Client) DeleteWorkspace(ctx context.Context, id string, force bool) error {
	path := workspacePath(id) + "?force=" + strconv.FormatBool(force)
	return c.do(ctx, rest.Request{Method: http.MethodDelete, Path: path}, nil)
}

// PushWorkspace commits what is uncommitted in a managed workspace, and pushes it to a branch
// of its repository. It never pushes over someone else's commits.
func (c *Client) PushWorkspace(ctx context.Context, id string, n session.NewPush) (session.Push, error) {
	var reply protocol.Data[session.Push]
	err := c.do(ctx, rest.Request{Method: http.MethodPost, Path: workspacePath(id) + "/push", Body: n}, &reply)
	return reply.Data, err
}
