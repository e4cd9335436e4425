package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
)

// Log calls each with a session's journaled events from the sequence number
// from, for as long as it returns true. It ends when it has caught up or, with
// follow, when the session is deleted. Only Troupe has it.
func (c *Client) Log(ctx context.Context, id string, from uint64, follow bool, each func(protocol.LogEntry) bool) error {
	query := url.Values{"follow": {strconv.FormatBool(follow)}}
	if from > 0 {
		query.Set("after", strconv.FormatUint(from-1, 10))
	}
	log, err := open[protocol.LogEntry](ctx, c, troupePath(id)+"/log?"+query.Encode())
	if err != nil {
		return err
	}
	defer log.Close()
	for {
		entry, err := log.Next()
		switch {
		case errors.Is(err, io.EOF):
			if _, err := c.Session(ctx, id); follow && HasStatus(err, http.StatusNotFound) {
				return nil
			}
			return errors.New("the server closed the log")
		case err != nil:
			return fmt.Errorf("read the log: %w", err)
		case entry.Type == protocol.EventLogSynced:
			if !follow {
				return nil
			}
		case !each(entry):
			return nil
		}
	}
}

// As returns the data of an entry, if it is a T.
func As[T session.Data](entry protocol.LogEntry) (data T, ok bool) {
	ok = entry.Type == data.EventType() && json.Unmarshal(entry.Data, &data) == nil
	return data, ok
}

// Stop interrupts a session and waits until its work has stopped. It returns the
// receipt, or nil if there was nothing to stop. Only Troupe has it.
func (c *Client) Stop(ctx context.Context, id string, how Interrupt) (*session.Receipt, error) {
	// The journal tells of this very cancel, even if another turn follows at once.
	before, err := c.Status(ctx, id)
	if err != nil {
		return nil, err
	}
	if interrupted, err := c.Interrupt(ctx, id, how); err != nil || !interrupted {
		return nil, err
	}
	var receipt *session.Receipt
	outcome := fmt.Errorf("session %s was deleted", id)
	err = c.Log(ctx, id, before.Seq+1, true, func(entry protocol.LogEntry) bool {
		if cancelled, ok := As[session.Cancelled](entry); ok {
			receipt, outcome = &cancelled.Receipt, nil
			return false
		}
		held, ok := As[session.Held](entry)
		if ok {
			outcome = fmt.Errorf("session %s is %s. %s", id, held.State, held.Reason)
		}
		return !ok
	})
	if err != nil {
		return nil, fmt.Errorf("the cancel is on disk, but the work was not seen to stop: %w", err)
	}
	return receipt, outcome
}
