package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/session"
)

var errCutShort = errors.New("the condition's command was cut short, and is not run again for its slot")

func (s *state) condition() *session.Condition { return cmp.Or(s.If, s.Until) }

// holds judges what the condition's command has answered. An error means that it cannot tell.
func (s *state) holds(answer op.Checked) (bool, error) {
	c := s.condition()
	output := strings.TrimSpace(answer.Stdout)
	switch {
	case answer.Denial != "":
		return false, errors.New(answer.Denial)
	case c.Is == nil && c.Matches == "" && !c.Changes:
		return answer.Exit == 0, nil
	case answer.Exit != 0:
		printed := cmp.Or(strings.TrimSpace(answer.Stderr), output, "no output")
		return false, fmt.Errorf("the command exited with code %d: %s", answer.Exit, printed)
	case c.Is != nil:
		return output == strings.TrimSpace(*c.Is), nil
	case c.Changes:
		return s.Baseline != "" && s.Baseline != answer.Digest, nil
	}
	pattern, err := regexp.Compile(c.Matches)
	if err != nil {
		return false, err
	}
	// Whoever writes "^done$" does not think of the newline.
	return pattern.MatchString(answer.Stdout) || pattern.MatchString(output), nil
}

// needsFirstCheck reports whether the condition runs when the schedule is made: to find a
// baseline, or that there is nothing to wait for.
func (s *state) needsFirstCheck() bool { return s.Until != nil || s.If.Changes }

// checkedFirst takes the answer of that run. Its caller learns of a match, and the session does not.
func (s *state) checkedFirst(answer op.Checked) {
	holds, err := s.holds(answer)
	if err != nil {
		s.Output = shortened(err.Error())
		return
	}
	s.Baseline = answer.Digest
	if holds && s.Until != nil {
		s.Runs = 1
		s.Remaining = new(0)
		s.Fired = s.Created
		s.Outcome = session.SlotFired
		s.Output = shortened(answer.Stdout)
		s.moveTo(0)
	}
}

// checked takes the answer of the slot's condition.
func (s *state) checked(now session.Millis, answer op.Checked) {
	holds, err := s.holds(answer)
	switch {
	case err != nil:
		s.checkFailed(now, err)
	case holds && s.Status == session.SchedulePaused && !s.atLastSlot(now):
		s.pass(now, session.SlotSkipped, "the schedule was paused while its condition ran")
	case holds:
		s.fire(now, firing{Outcome: session.SlotFired, Note: strings.TrimSpace(answer.Stdout), Baseline: answer.Digest})
	case s.Until != nil && s.atLastSlot(now):
		note := fmt.Sprintf("[This schedule has ended, and its condition never held: %.500s]", s.Until.Run)
		s.fire(now, firing{Outcome: session.SlotExpired, Note: note})
	default:
		s.Failures = 0
		s.Baseline = answer.Digest
		s.pass(now, session.SlotChecked, answer.Stdout)
	}
}

// checkFailed notes that the slot's condition has no answer. The model is told if the
// schedule stops for that, since it may be waiting for the firing.
func (s *state) checkFailed(now session.Millis, cause error) {
	if !errors.Is(cause, errCutShort) {
		s.Failures++ // A restart or an interrupt is no fault of the command's.
	}
	why := shortened(cause.Error())
	switch {
	case s.atLastSlot(now):
		note := fmt.Sprintf("[This schedule has ended, and its condition could not be checked: %s]", why)
		s.fire(now, firing{Outcome: session.SlotFailed, Note: note})
	case s.Failures >= maxFailures:
		note := fmt.Sprintf("[This schedule is paused, since its condition has failed %d times in a row: %s]", s.Failures, why)
		s.fire(now, firing{Outcome: session.SlotFailed, Note: note})
	default:
		s.pass(now, session.SlotFailed, why)
	}
}
