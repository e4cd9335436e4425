package turn

import (
	"context"
	"errors"
	"fmt"

	"github.com/troupe/troupe/client"
)

// Watch shows the turn that a session is at work on, or else its last one, as [Run] would
// have. It sends nothing, and when stop ends it leaves the turn running.
func Watch(ctx, stop context.Context, c *client.Client, id string, d Display) error {
	d.Watch = true
	f := newFollower(c, Options{Display: d}, id)
	t, err := c.Follow(stop, id)
	if errors.Is(err, client.ErrNoTurn) {
		f.out.note("The session has had no turn.")
		return f.end(ctx, nil)
	}
	if err != nil {
		return err
	}
	defer t.Detach()
	f.print(entry{Type: startEntry})
	err = f.pump(ctx, stop, t)
	if stop.Err() != nil {
		return f.end(ctx, fmt.Errorf("%w\nThe turn is not over. %s", context.Cause(stop), f.hint()))
	}
	return f.end(ctx, f.finishWith(err))
}
