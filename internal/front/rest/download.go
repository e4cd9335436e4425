package rest

import (
	"context"
	"io"
	"net/http"
	"time"
)

// Download hands the file at a path to use, from the first node that begins to
// answer. It may take any time, as long as the node is never silent for long.
func (c *Client) Download(ctx context.Context, path string, use func(io.Reader) error) error {
	var used error
	err := c.around(ctx, false, func(node int) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		silence := time.AfterFunc(maxSilence, func() { cancel(errSilent) })
		defer silence.Stop()
		response, err := c.send(ctx, node, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		used = use(&watchedBody{response.Body, ctx, cancel, silence})
		return nil
	})
	if err != nil {
		return err
	}
	return used
}
