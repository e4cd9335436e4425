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
	// Unguarded says why a plugin that checks calls has not seen this one.
	Unguarded string
}

func (c CallHooked) decide(d *decision) error {
	if err := d.expect(c.Ticket); err != nil {
		return err
	}
	d.emit(session.ToolHooked{
		Message:   c.Message,
		Call:      c.Call,
		Tool:      c.Tool,
		Arguments: c.Arguments,
		Unguarded: c.Unguarded,
	})
	return nil
}

// Unguarded says why a plugin that checks calls has not seen a call, or returns "".
func (s *State) Unguarded(call string) string { return s.call(call).Unguarded }

// Verdict is the plugins' decision on whether to retry a failed attempt, and when.
type Verdict struct {
	Retry bool
	Delay time.Duration
}

// shouldRetry reports whether a failed attempt is made again.
func (d *decision) shouldRetry(c StreamFailed) bool {
	if c.Verdict != nil {
		return c.Verdict.Retry && c.Attempt < max(d.env.MaxAttempts, maxHookedAttempts)
	}
	return c.Retryable && d.Tries(c.Ticket) < d.env.MaxAttempts
}

// retryDelay returns the time until a failed attempt is made again.
func (d *decision) retryDelay(c StreamFailed) time.Duration {
	if c.Verdict != nil {
		return min(max(c.Verdict.Delay, 0), maxHookedDelay)
	}
	return d.backoff(d.Tries(c.Ticket), c.Failure.RetryAfterMs)
}

func (d *decision) autoCompacts() bool { return d.env.AutoCompact && !d.env.Route.NoAutoCompact }
