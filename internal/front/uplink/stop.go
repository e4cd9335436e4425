package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/relay/wire"
)

var errStillStopping = errors.New("the work was told to stop, and has not ended yet")

func (u *uplink) interrupt(ctx context.Context, c *command) (any, error) {
	if c.SessionID == "" {
		return nil, errors.New("invalid interrupt command")
	}
	if _, _, err := u.owned(ctx, c.SessionID); err != nil {
		return nil, err
	}
	if err := u.cancel(ctx, c, session.Interrupt{Drop: true}); err != nil {
		return nil, fmt.Errorf("failed to interrupt: %w", err)
	}
	return done, nil
}

// cancel stops the session's work, that of the commands ahead included, and returns
// an error unless that work has ended.
func (u *uplink) cancel(ctx context.Context, c *command, how session.Interrupt) error {
	for ahead := c.ahead; ahead != nil; {
		select {
		case <-ahead:
			ahead = nil
		case <-time.After(u.timing.overtake):
			// One of them is slow to be admitted, and only an interrupt ends that.
			if _, err := u.host.Interrupt(ctx, c.SessionID, how); err != nil {
				return err
			}
		}
	}
	if _, err := u.host.Interrupt(ctx, c.SessionID, how); err != nil {
		return err
	}
	joining, cancel := context.WithTimeout(ctx, u.timing.join)
	defer cancel()
	if u.host.Wait(joining, c.SessionID) == nil {
		return nil
	}
	// The session may be busy with someone else's next prompt.
	status, err := u.host.Status(ctx, c.SessionID)
	if err == nil && status.State == session.Cancelling {
		return errStillStopping
	}
	return err
}

// exit cancels and detaches a session, and answers once the relay knows of that.
func (u *uplink) exit(ctx context.Context, c *command) (any, error) {
	if c.SessionID == "" || !strict(c.Data, new(wire.Bare)) {
		return nil, errors.New("invalid exit_cli command")
	}
	_, root, err := u.owned(ctx, c.SessionID)
	if err != nil {
		return nil, err
	}
	if root != c.SessionID {
		return nil, errNotOwned // Only roots are claimed.
	}
	if err = u.cancel(ctx, c, session.Interrupt{Drop: true, All: true}); err == nil {
		err = u.relayed.Detach(ctx, root)
	}
	if err == nil {
		err = u.announce(ctx, root)
		u.attached.Delete(root)
		c.last = u.interactive() && !u.anyAttached(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("failed to exit session: %w", err)
	}
	return done, nil
}

// anyAttached reports whether an interactive host has a session left, or is
// creating one.
func (u *uplink) anyAttached(ctx context.Context) (found bool) {
	for range u.creating.Range {
		found = true
	}
	for id := range u.attached.Range {
		// A session that is detached but still here has an exit under way.
		if _, err := u.host.Info(ctx, id.(string)); !errors.Is(err, session.ErrNotFound) {
			return true
		}
	}
	return found
}
