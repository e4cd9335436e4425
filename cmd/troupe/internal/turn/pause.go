package turn

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// quietPatience is how long a turn may be silent before the server is asked whether
// a budget has paused it, for which OpenCode's protocol has no event.
const quietPatience = time.Second

var errPaused = errors.New("the turn is not over")

// watchPauses sends the session's status for each quietPatience with nothing from
// active, until ctx ends.
func (f *follower) watchPauses(ctx context.Context, active <-chan struct{}, statuses chan<- session.Status) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-active:
			continue
		case <-time.After(quietPatience):
		}
		status, err := f.client.Status(ctx, f.session)
		if HasStatus(err, http.StatusNotFound) {
			return // OpenCode has no budgets.
		}
		if err != nil {
			continue // The turn's own events tell of a server that is gone.
		}
		select {
		case statuses <- status:
		case <-ctx.Done():
		}
	}
}

// notePause tells of a pause once. With nobody to raise the budget, it ends the
// run, and leaves the turn to go on when someone does.
func (f *follower) notePause(status session.Status) error {
	was := f.paused
	if f.paused = status.Paused; f.paused == nil || len(status.Requests) > 0 {
		f.paused = nil
		return nil
	}
	if was == nil || *was != *f.paused {
		f.print(entry{Type: pausedEntry, Paused: f.paused, Text: status.Reason + " " + status.Next})
	}
	if !f.keyboard.present() {
		return errPaused
	}
	return nil
}
