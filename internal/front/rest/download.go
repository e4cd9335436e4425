package rest

import (
	"context"
	"io"
	"net/http"
	"time"
)

// Download passes the file at a path to use, from the first node that begins to answer. There
// is no overall time limit, but the node may not be silent for longer than maxSilence.
func (c *Client) Download(ctx context.Context, path string, use func(io.Reader) error) error {
	var useErr error // Kept apart, so that a failure of use does not try another node.
	err := c.tryNodes(ctx, false, func(node int) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		silence := time.AfterFunc(maxSilence, func() { cancel(errSilent) })
		defer silence.Stop()
		response, err := c.send(ctx, node, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		useErr = use(&timeoutBody{ReadCloser: response.Body, ctx: ctx, cancel: cancel, silence: silence})
		return nil
	})
	if err != nil {
		return err
	}
	return useErr
}
