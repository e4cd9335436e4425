package client

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

// InterruptOptions say how far an interrupt goes. By default, pending prompts
// are parked and background work goes on.
type InterruptOptions struct {
	// Resume goes on with pending steering prompts once the work has stopped.
	Resume bool
	// Drop discards pending prompts, and All ends background work. Only Troupe knows them.
	Drop, All bool
}

// Interrupt cancels a session's work, and reports whether it had any. It does
// not wait for the work to stop.
func (c *Client) Interrupt(ctx context.Context, id string, how InterruptOptions) (bool, error) {
	query := url.Values{}
	for name, set := range map[string]bool{"resume": how.Resume, "drop": how.Drop, "all": how.All} {
		if set {
			query.Set(name, "true")
		}
	}
	var reply protocol.Interrupted
	err := c.call(ctx, http.MethodPost, sessionPath(id)+"/interrupt?"+query.Encode(), nil, &reply)
	if err == nil {
		c.markUnsettled(id, nil)
	}
	return reply.Interrupted, err
}

// Wait returns once a session is not busy.
func (c *Client) Wait(ctx context.Context, id string) error {
	return c.do(ctx, rest.Request{Method: http.MethodPost, Path: experimentalPath(id) + "/wait"}, nil)
}

// Cancel interrupts a session and waits until its work has stopped. It returns the
// receipt, or nil if there was nothing to stop. Only Troupe has it.
func (c *Client) Cancel(ctx context.Context, id string, how InterruptOptions) (*session.Receipt, error) {
	// The journal tells of this very cancel, even if another turn follows at once.
	before, err := c.Status(ctx, id)
	if err != nil {
		return nil, err
	}
	if interrupted, err := c.Interrupt(ctx, id, how); err != nil || !interrupted {
		return nil, err
	}
	after, err := c.Status(ctx, id)
	if err != nil {
		return nil, notSeenToStop(err)
	}
	var receipt *session.Receipt
	for entry, err := range c.Log(ctx, id, before.Seq+1, true) {
		var cancelled session.Cancelled
		var held session.Held
		switch {
		case err != nil:
			return nil, notSeenToStop(err)
		case entry.Type == session.CancelRequested{}.EventType():
			receipt = nil // It was that of a cancel which ended just before this one.
		case entry.Type == cancelled.EventType():
			if err := json.Unmarshal(entry.Data, &cancelled); err != nil {
				return nil, err
			}
			receipt = &cancelled.Receipt
		case receipt == nil && entry.Type == held.EventType() && json.Unmarshal(entry.Data, &held) == nil:
			return nil, fmt.Errorf("session %s is %s. %s", id, held.State, held.Reason)
		}
		if receipt != nil && entry.Seq >= after.Seq {
			return receipt, nil
		}
	}
	return nil, ErrDeleted
}

func notSeenToStop(err error) error {
	return fmt.Errorf("the cancel is on disk, but the work was not seen to stop: %w", err)
}

// Resume goes on with a session that is in the state [session.Unknown] or has parked
// prompts, and reports whether it did. release also lifts a quarantine. Only Troupe has it.
func (c *Client) Resume(ctx context.Context, id string, release bool) (bool, error) {
	var reply protocol.Resumed
	err := c.call(ctx, http.MethodPost, troupePath(id)+"/resume", protocol.Resume{Release: release}, &reply)
	return reply.Resumed, err
}

// Log yields a session's journal from the sequence number from, with no gap and no
// repeat. It ends when it has caught up or, with follow, when the session is
// deleted. It recovers as a turn does, and an error is its last value. Only Troupe has it.
func (c *Client) Log(ctx context.Context, id string, from uint64, follow bool) iter.Seq2[LogEntry, error] {
	return func(yield func(LogEntry, error) bool) {
		ctx, done := bind(ctx, c.life)
		defer done()
		next, begun, attempt := from, false, 0
		for {
			query := url.Values{"follow": {strconv.FormatBool(follow)}}
			if next > 0 {
				query.Set("after", strconv.FormatUint(next-1, 10))
			}
			over := false
			err := c.frames(ctx, troupePath(id)+"/log?"+query.Encode(), func(frame []byte) bool {
				var entry LogEntry
				if json.Unmarshal(frame, &entry) != nil {
					return true
				}
				if begun, attempt = true, 0; entry.Type == protocol.EventLogSynced {
					over = !follow
				} else {
					next, over = entry.Seq+1, !yield(entry, nil) || entry.Type == session.Deleted{}.EventType()
				}
				return !over
			})
			if over || begun && follow && sessionGone(err) {
				return
			}
			if attempt++; !begun || final(err) || !c.backOff(ctx, attempt) {
				yield(LogEntry{}, causeOr(ctx, err))
				return
			}
		}
	}
}

// frames calls each with the frames of a stream, until it returns false.
func (c *Client) frames(ctx context.Context, path string, each func(frame []byte) bool) error {
	stream, err := c.api.Open(ctx, path, readPatience)
	if err != nil {
		return public(err)
	}
	defer stream.Close()
	for {
		if frame, err := stream.Next(); err != nil || !each(frame) {
			return err
		}
	}
}

// causeOr prefers the reason why ctx has ended, if it has, to what followed from that.
func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
