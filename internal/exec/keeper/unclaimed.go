package keeper

import "context"

// Unclaimed returns the markers that the keeper may hold, and that no handle follows. After a
// start, those are the earlier host's until their sessions have reattached.
func (c *Client) Unclaimed(ctx context.Context) (markers []string) {
	l, _ := c.current(ctx) // Without a link, nothing can be done about them.
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for marker := range l.durable {
		if len(l.roots[marker]) == 0 {
			markers = append(markers, marker)
		}
	}
	return markers
}

// ReapUnclaimed is Reap for those markers.
func (c *Client) ReapUnclaimed(ctx context.Context) error {
	_, err := c.Reap(ctx, c.Unclaimed(ctx)...)
	return err
}
