package schedule

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/schedule/slots"
	"github.com/troupe/troupe/actors/session"
)

const (
	// maxTextBytes bounds all the texts of a schedule together.
	maxTextBytes = 64 << 10
	// A slot that asks a model needs more room than one that runs a command.
	minPeriod        = time.Minute
	minCheckedPeriod = 15 * time.Second
	// An Until that says no more is checked this often, and for this long.
	defaultUntilPeriod = "30 seconds"
	defaultUntilTime   = "24 hours"
)

// newState checks a schedule, and finds its first slot. Its errors are for people.
func newState(id string, n session.NewSchedule, defaultZone string, now session.Millis) (state, error) {
	if n.Until != nil && n.When == (session.When{}) {
		n.When.Every = defaultUntilPeriod
	}
	s := state{Schedule: session.Schedule{
		ID:          id,
		NewSchedule: n,
		Zone:        cmp.Or(n.When.Zone, defaultZone),
		Status:      session.ScheduleActive,
		Remaining:   n.Ends.Times,
		Created:     now,
		Updated:     now,
	}}
	if n.Until != nil {
		s.Remaining = new(1)
	}
	for _, step := range []func() error{s.checkRequest, s.checkCondition, s.findFirstSlot, s.findEnd} {
		if err := step(); err != nil {
			return state{}, err
		}
	}
	return s, nil
}

func (s *state) checkRequest() error {
	size := len(s.Name) + len(s.Prompt) + len(s.When.In+s.When.At+s.When.Every+s.When.Cron+s.Ends.After+s.Ends.At)
	if c := s.condition(); c != nil {
		size += len(c.Run) + len(c.Matches)
		if c.Is != nil {
			size += len(*c.Is)
		}
	}
	switch {
	case s.Prompt == "":
		return errors.New("the prompt is empty")
	case size > maxTextBytes:
		return fmt.Errorf("the prompt, name and condition have %d bytes, and the limit is %d", size, maxTextBytes)
	case s.If != nil && s.Until != nil:
		return errors.New("choose either if or until, not both")
	case s.When == session.When{}:
		return errors.New("when is required unless until is set")
	case s.Ends.Times != nil && *s.Ends.Times < 1:
		return errors.New("ends.times must be at least 1")
	}
	return nil
}

func (s *state) checkCondition() error {
	c := s.condition()
	switch {
	case c == nil:
		return nil
	case strings.TrimSpace(c.Run) == "":
		return errors.New("a condition needs a command to run")
	case c.Is != nil && c.Matches != "", c.Changes && (c.Is != nil || c.Matches != ""):
		return errors.New("choose at most one of is, matches and changes")
	}
	if _, err := regexp.Compile(c.Matches); err != nil {
		return fmt.Errorf("matches is no regular expression in RE2's syntax: %.200s", err.Error())
	}
	return nil
}

func (s *state) findFirstSlot() error {
	rule, err := s.rule()
	if err != nil {
		return err
	}
	s.Due = s.Spent.Next(rule, s.Created)
	period := time.Duration(s.Due-s.Created) * time.Millisecond
	switch {
	case s.Due == 0 && s.When.At != "":
		return fmt.Errorf("the time %.100q is in the past", s.When.At)
	case s.Due == 0:
		return fmt.Errorf("the cron expression %.100q never fires", s.When.Cron)
	case s.When.Every != "" && s.condition() != nil && period < minCheckedPeriod:
		return errors.New("every must be at least 15 seconds")
	case s.When.Every != "" && s.condition() == nil && period < minPeriod:
		return errors.New("every must be at least 1 minute")
	}
	return nil
}

func (s *state) findEnd() error {
	var limits []session.Millis
	after := s.Ends.After
	if s.Until != nil && s.Ends.At == "" {
		after = cmp.Or(after, defaultUntilTime)
	}
	if after != "" {
		length, err := slots.Duration(after)
		if err != nil {
			return err
		}
		limits = append(limits, s.Created+session.Millis(length.Milliseconds()))
	}
	if s.Ends.At != "" {
		zone, _ := slots.Zone(s.Zone) // The first slot has been found in it.
		at, err := slots.Time(s.Ends.At, zone)
		if err != nil {
			return err
		}
		limits = append(limits, session.Millis(at.UnixMilli()))
	}
	for _, limit := range limits {
		if limit < s.Due {
			return errors.New("the schedule ends before it first fires")
		}
		s.EndsAt = min(cmp.Or(s.EndsAt, limit), limit)
	}
	return nil
}
