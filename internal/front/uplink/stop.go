package uplink

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
)

var errStillStopping = errors.New("the work was told to stop, and has not ended yet")

func (u *uplink) interrupt(ctx context.Context, c *command) error {
	if c.SessionID == "" {
		return errors.New("invalid interrupt command")
	}
	if _, _, err := u.owned(ctx, c.SessionID); err != nil {
		return err
	}
	if err := u.cancel(ctx, c, session.Interrupt{Drop: true}); err != nil {
		return fmt.Errorf("failed to interrupt: %w", err)
	}
	return nil
}

// cancel stops the session's work, including what earlier commands in c's lane start. It
// returns an error unless that work has ended.
func (u *uplink) cancel(ctx context.Context, c *command, how session.Interrupt) error {
	if err := u.interruptPrevious(ctx, c, how); err != nil {
		return err
	}
	if _, err := u.host.Interrupt(ctx, c.SessionID, how); err != nil {
		return err
	}
	joining, cancel := context.WithTimeout(ctx, u.Timing.Stop)
	defer cancel()
	if err := u.host.Wait(joining, c.SessionID); err == nil {
		return nil
	}
	// The session may be busy with someone else's next prompt.
	status, err := u.host.Status(ctx, c.SessionID)
	if err == nil && status.State == session.Cancelling {
		return errStillStopping
	}
	return err
}

// interruptPrevious waits for the earlier commands in c's lane. One of them may be stuck
// while its prompt is admitted, which only an interrupt ends, so it keeps interrupting.
func (u *uplink) interruptPrevious(ctx context.Context, c *command, how session.Interrupt) error {
	if c.previous == nil {
		return nil
	}
	for {
		select {
		case <-c.previous:
			return nil
		case <-time.After(u.Timing.InterruptRepeat):
			if _, err := u.host.Interrupt(ctx, c.SessionID, how); err != nil {
				return err
			}
		}
	}
}

// exit cancels and detaches a session, and answers once the relay knows of that.
func (u *uplink) exit(ctx context.Context, c *command) error {
	if c.SessionID == "" || !isBare(c.Data) {
		return errors.New("invalid exit_cli command")
	}
	_, root, err := u.owned(ctx, c.SessionID)
	if err != nil {
		return err
	}
	if root != c.SessionID {
		return errNotOwned // Only roots are claimed.
	}
	if err := u.cancelAndDetach(ctx, c); err != nil {
		return fmt.Errorf("failed to exit session: %w", err)
	}
	return nil
}

func (u *uplink) cancelAndDetach(ctx context.Context, c *command) error {
	if err := u.cancel(ctx, c, session.Interrupt{Drop: true, All: true}); err != nil {
		return err
	}
	if err := u.relayed.Detach(ctx, c.SessionID); err != nil {
		return err
	}
	err := u.announce(ctx, c.SessionID)
	// The session is detached even if the relay has not heard of it.
	u.attached.Delete(c.SessionID)
	c.endsUplink = u.interactive() && !u.anyAttached(ctx)
	return err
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
