package lifecycle

import (
	"time"

	"github.com/troupe/troupe/actors/session"
)

// The limits on the retries that plugins ask for.
const (
	maxHookedAttempts = 100
	maxHookedDelay    = 24 * time.Hour
)

// CallHooked reports that the plugins have seen a call. Tool and Arguments are
// set if they have changed it.
type CallHooked struct {
	Ticket
	Tool, Arguments string
	// Unguarded says why one that should have seen it has not.
	Unguarded string
}

func (c CallHooked) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.emit(session.ToolHooked{Message: c.Message, Call: c.Call, Tool: c.Tool, Arguments: c.Arguments, Unguarded: c.Unguarded})
	return nil
}

// Unguarded says why a plugin that checks calls has not seen a call, or returns "".
func (s *State) Unguarded(call string) string { return s.call(call).Unguarded }

// Verdict is the plugins' say on a failed attempt.
type Verdict struct {
	Retry bool
	Delay time.Duration
}

// retries reports whether a failed attempt is made again.
func (d *decision) retries(c StreamFailed) bool {
	if c.Verdict != nil {
		return c.Verdict.Retry && c.Attempt < max(d.env.MaxAttempts, maxHookedAttempts)
	}
	return c.Passing && d.Tries(c.Ticket) < d.env.MaxAttempts
}

// pause is the time until then.
func (d *decision) pause(c StreamFailed) time.Duration {
	if c.Verdict != nil {
		return min(max(c.Verdict.Delay, 0), maxHookedDelay)
	}
	return d.retryDelay(d.Tries(c.Ticket), c.Failure.RetryAfterMs)
}

func (d *decision) autoCompacts() bool { return d.env.AutoCompact && !d.env.Route.NoAutoCompact }
