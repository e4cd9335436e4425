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
		c.setUntracked(id, nil)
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
	// Take the receipt from the journal: the status could show a later cancel's.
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
		if err != nil {
			return nil, notSeenToStop(err)
		}
		switch entry.Type {
		case session.CancelRequested{}.EventType():
			receipt = nil // Any receipt so far was that of an earlier cancel.
		case session.Cancelled{}.EventType():
			var cancelled session.Cancelled
			if err := json.Unmarshal(entry.Data, &cancelled); err != nil {
				return nil, err
			}
			receipt = &cancelled.Receipt
		case session.Held{}.EventType():
			var held session.Held
			if err := json.Unmarshal(entry.Data, &held); err == nil && receipt == nil {
				return nil, fmt.Errorf("session %s is %s. %s", id, held.State, held.Reason)
			}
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
		ctx, done := withCancelFrom(ctx, c.life)
		defer done()
		next := from
		connected := false // whether any connection has delivered a frame
		attempt := 0
		for {
			query := url.Values{"follow": {strconv.FormatBool(follow)}}
			if next > 0 {
				query.Set("after", strconv.FormatUint(next-1, 10))
			}
			more := true
			err := c.frames(ctx, troupePath(id)+"/log?"+query.Encode(), func(frame []byte) bool {
				var entry LogEntry
				if err := json.Unmarshal(frame, &entry); err != nil {
					return true
				}
				connected = true
				attempt = 0
				if entry.Type == protocol.EventLogSynced {
					more = follow
					return more
				}
				next = entry.Seq + 1
				more = yield(entry, nil)
				if entry.Type == (session.Deleted{}).EventType() {
					more = false
				}
				return more
			})
			deleted := connected && follow && sessionGone(err)
			if !more || deleted {
				return
			}
			attempt++
			if connected && !permanent(err) {
				if c.backOff(ctx, attempt) {
					continue
				}
			}
			yield(LogEntry{}, causeOrErr(ctx, err))
			return
		}
	}
}

// frames calls each with the frames of a stream, until it returns false.
func (c *Client) frames(ctx context.Context, path string, each func(frame []byte) bool) error {
	stream, err := c.api.Open(ctx, path, readTimeout)
	if err != nil {
		return publicError(err)
	}
	defer stream.Close()
	for {
		frame, err := stream.Next()
		if err != nil {
			return err
		}
		if !each(frame) {
			return nil
		}
	}
}

// causeOrErr returns the cause of ctx if that has ended, and otherwise err.
func causeOrErr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
