package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

const (
	secretsPath = "/api/troupe/secret"
	sealPath    = "/api/troupe/seal"
)

// Secrets lists the caller's provider keys, git credentials, git author and variables, without
// their values. Only Troupe has them.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	return get[[]Secret](ctx, c.read, secretsPath)
}

// SetSecret stores a secret of the caller's, in the place of the one with its kind and name.
func (c *Client) SetSecret(ctx context.Context, n NewSecret) (Secret, error) {
	var reply protocol.Data[Secret]
	err := c.call(ctx, http.MethodPost, secretsPath, n, &reply)
	return reply.Data, err
}

// RemoveSecret removes the caller's secret with an id.
func (c *Client) RemoveSecret(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodDelete, secretsPath+"/"+url.PathEscape(id), nil, nil)
}

// Seal checks the key that seals all users' secrets. It is for admins.
func (c *Client) Seal(ctx context.Context) (Seal, error) { return get[Seal](ctx, c.read, sealPath) }

// RotateSeal seals all secrets with a new key. It is for admins, and safe to repeat.
func (c *Client) RotateSeal(ctx context.Context) (Seal, error) {
	var reply protocol.Data[Seal]
	err := c.do(ctx, rest.Request{Method: http.MethodPost, Path: sealPath + "/rotate"}, &reply)
	return reply.Data, err
}
