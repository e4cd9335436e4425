package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
	"github.com/troupe/troupe/internal/identity/token"
)

const usersPath = "/api/troupe/user"

func userPath(name string) string { return usersPath + "/" + url.PathEscape(name) }

// Me returns the user whom the client's password or token stands for. Only Troupe has users.
func (c *Client) Me(ctx context.Context) (Me, error) { return get[Me](ctx, c.read, "/api/troupe/me") }

// AddUser adds a user, who has no token yet. It is for admins, as are the next three methods.
func (c *Client) AddUser(ctx context.Context, n NewUser) (UserInfo, error) {
	return sendOnce[UserInfo](ctx, c, http.MethodPost, usersPath, n)
}

// Users returns the present users by name, and with removed also those who have been removed.
func (c *Client) Users(ctx context.Context, removed bool) ([]UserInfo, error) {
	return get[[]UserInfo](ctx, c.read, usersPath+"?removed="+strconv.FormatBool(removed))
}

// User returns the user who has a name.
func (c *Client) User(ctx context.Context, name string) (UserInfo, error) {
	return get[UserInfo](ctx, c.read, userPath(name))
}

// UpdateUser changes a user's settings, which hold for their work under way too.
func (c *Client) UpdateUser(ctx context.Context, name string, change UserChange) (UserInfo, error) {
	return sendOnce[UserInfo](ctx, c, http.MethodPatch, userPath(name), change)
}

// RemoveUser revokes a user's tokens, forgets their secrets and stops their work. With erase,
// it erases their data too. It waits for a while, and the result says what is still under way.
func (c *Client) RemoveUser(ctx context.Context, name string, erase bool) (UserInfo, error) {
	return sendOnce[UserInfo](ctx, c, http.MethodDelete, userPath(name)+"?erase="+strconv.FormatBool(erase), nil)
}

// EraseUser erases the data of a user who has been removed, and waits as [Client.RemoveUser] does.
func (c *Client) EraseUser(ctx context.Context, id string) (UserInfo, error) {
	return sendOnce[UserInfo](ctx, c, http.MethodDelete, userPath(id)+"/data", nil)
}

// CreateToken makes a token, which can be a client's [Options.Password]. Its secret cannot be
// read again. A member can make only their own, and those end with the token in use.
func (c *Client) CreateToken(ctx context.Context, user string, n NewToken) (Token, error) {
	return sendOnce[Token](ctx, c, http.MethodPost, userPath(user)+"/token", n)
}

// Tokens returns a user's tokens without their secrets, the oldest first.
func (c *Client) Tokens(ctx context.Context, user string) ([]Token, error) {
	return get[[]Token](ctx, c.read, userPath(user)+"/token")
}

// RevokeToken ends a token with its streams, given its id or its secret.
func (c *Client) RevokeToken(ctx context.Context, user, id string) error {
	path := userPath(user) + "/token/" + url.PathEscape(token.ID(id))
	return c.do(ctx, rest.Request{Method: http.MethodDelete, Path: path, Once: true, Timeout: c.requestTimeout()}, nil)
}

// sendOnce makes a request that must not go to a second node, and returns the data of its reply.
func sendOnce[T any](ctx context.Context, c *Client, method, path string, body any) (T, error) {
	var reply protocol.Data[T]
	err := c.do(ctx, rest.Request{Method: method, Path: path, Body: body, Once: true, Timeout: c.requestTimeout()}, &reply)
	return reply.Data, err
}
