package schedule

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/schedule/slots"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
)

const (
	// lateAfter is how long after its slot a firing counts as late.
	lateAfter = session.Millis(time.Minute / time.Millisecond)
	// farBack is how far a clock must have been set back for a schedule to look for an earlier
	// slot. After a smaller step it waits for the one that it has.
	farBack = session.Millis(time.Hour / time.Millisecond)
	// The wait before a slot is tried again doubles from the first of these to the second.
	minRetry = session.Millis(time.Second / time.Millisecond)
	maxRetry = session.Millis(time.Minute / time.Millisecond)
	// maxFailures is how many slots may fail in a row before the schedule is paused.
	maxFailures = 3
	// maxOutputRunes bounds [session.Schedule.Output].
	maxOutputRunes = 2000
)

// state is a schedule as it is stored. The slot at Due goes through up to three stages:
// it waits, its condition is Checking, and its Firing is sent.
type state struct {
	session.Schedule
	// User is that of the session.
	User string `json:"user,omitempty"`
	// Caller has made the schedule, and its firings are asked for in that name.
	Caller identity.Caller `json:"caller,omitzero"`
	Spent  slots.Spent     `json:"spent,omitempty"`

	Checking bool    `json:"checking,omitempty"`
	Firing   *firing `json:"firing,omitempty"`
	// Retry is set while the slot is put off, and Delay is by how much it last was.
	Retry session.Millis `json:"retry,omitempty"`
	Delay session.Millis `json:"delay,omitempty"`

	// Previous is the id of the latest prompt, and Failures counts the failed slots in a row.
	Previous string `json:"previous,omitempty"`
	Failures int    `json:"failures,omitempty"`
	// Baseline is the digest of the output that a condition with Changes compares with.
	Baseline string `json:"baseline,omitempty"`
}

// firing is all that a prompt is made of, so that each try sends the same.
type firing struct {
	Outcome session.SlotOutcome `json:"outcome"`
	Late    bool                `json:"late,omitempty"`
	// Note follows the prompt. It is the condition's output, or says why the schedule has stopped.
	Note string `json:"note,omitempty"`
	// Baseline counts only once the session has heard of the change.
	Baseline string `json:"baseline,omitempty"`
}

func (s *state) rule() (slots.Rule, error) {
	zone, err := slots.Zone(s.Zone)
	if err != nil {
		return nil, err
	}
	return slots.Parse(s.When, zone, s.Created.Time())
}

// slotAfter returns the first unspent slot after now, or 0 if the schedule ends before that.
func (s *state) slotAfter(now session.Millis) session.Millis {
	rule, err := s.rule()
	if err != nil || (s.Remaining != nil && *s.Remaining == 0) {
		return 0
	}
	slot := s.Spent.Next(rule, max(now, s.Created))
	if s.EndsAt != 0 && slot > s.EndsAt {
		return 0
	}
	return slot
}

func (s *state) atLastSlot(now session.Millis) bool { return s.slotAfter(max(now, s.Due)) == 0 }

func (s *state) begun() bool { return s.Checking || s.Firing != nil }

// wakeAt returns when the schedule needs attention, or 0 if it needs none.
func (s *state) wakeAt() session.Millis {
	switch {
	case s.Status != session.ScheduleActive:
		return 0
	case s.Retry != 0:
		return s.Retry
	case s.begun():
		return 1 // At once, whatever the clock says by now.
	}
	return s.Due
}

func (s *state) guard() *lifecycle.Firing { return &lifecycle.Firing{Previous: s.Previous} }

// fire decides that the slot fires.
func (s *state) fire(now session.Millis, f firing) {
	f.Late = now-s.Due >= lateAfter
	if f.Late && f.Outcome == session.SlotFired {
		f.Outcome = session.SlotLate
	}
	s.Checking = false
	s.Firing = &f
	s.Retry = 0
}

// prompt returns what the firing sends. Its metadata has the form of OpenCode's.
func (s *state) prompt() session.Prompt {
	about := map[string]any{"id": s.ID, "run": s.Runs + 1, "dueAt": s.Due, "late": s.Firing.Late}
	if s.Name != "" {
		about["name"] = s.Name
	}
	if s.condition() != nil {
		about["check"] = s.Firing.check(s.Failures)
	}
	metadata, _ := json.Marshal(map[string]any{"schedule": about}) // Strings and numbers always encode.
	p := session.Prompt{ID: fmt.Sprintf("msg_%s_%d", s.ID, s.Due), Text: s.Prompt, Metadata: metadata}
	if s.Firing.Note != "" {
		p.Text += "\n\n" + s.Firing.Note
	}
	return p
}

// check tells a client what the condition has said.
func (f *firing) check(failures int) map[string]any {
	switch {
	case f.Outcome == session.SlotExpired:
		return map[string]any{"expired": true}
	case f.Outcome == session.SlotFailed:
		return map[string]any{"error": shortened(f.Note), "failures": failures}
	case f.Note != "":
		return map[string]any{"message": shortened(f.Note)}
	}
	return map[string]any{}
}

// fired notes that the session has the firing.
func (s *state) fired(now session.Millis) {
	f := s.Firing
	s.Previous = s.prompt().ID
	s.Runs++
	s.Fired = now
	if f.Outcome == session.SlotFailed {
		s.pause()
	} else {
		s.Failures = 0
		s.Baseline = f.Baseline
		if s.Remaining != nil {
			s.Remaining = new(*s.Remaining - 1)
		}
	}
	s.pass(now, f.Outcome, f.Note)
}

// refused notes that the session cannot take a firing now. The last slot waits until it
// can, since no other would make up for it.
func (s *state) refused(now session.Millis, why string) {
	if !s.atLastSlot(now) {
		s.pass(now, session.SlotSkipped, why)
		return
	}
	s.Checking = false
	s.Outcome = session.SlotSkipped
	s.putOff(now, why)
}

// rejected notes that the session will never take the firing.
func (s *state) rejected(now session.Millis, why string) {
	s.Failures++
	if s.Failures >= maxFailures {
		s.pause()
	}
	s.pass(now, session.SlotFailed, why)
}

func (s *state) putOff(now session.Millis, why string) {
	s.Output = shortened(why)
	s.Delay = min(max(2*s.Delay, minRetry), maxRetry)
	s.Retry = now + s.Delay
}

// pass spends the slot, and goes on to the first one that is still ahead.
func (s *state) pass(now session.Millis, outcome session.SlotOutcome, output string) {
	if rule, err := s.rule(); err == nil {
		s.Spent = s.Spent.With(rule, s.Due)
	}
	s.Outcome = outcome
	s.Output = shortened(output)
	s.Checking = false
	s.Firing = nil
	s.Delay = 0
	s.moveTo(s.slotAfter(max(now, s.Due)))
}

func (s *state) moveTo(slot session.Millis) {
	s.Due = slot
	s.Retry = 0
	if slot == 0 {
		s.Status = session.ScheduleDone
	}
}

func (s *state) pause() {
	if s.Status == session.ScheduleActive {
		s.Status = session.SchedulePaused
	}
}

// resume makes up for no slot of a repeating schedule. A single slot still fires.
func (s *state) resume(now session.Millis) {
	if s.Status != session.SchedulePaused {
		return
	}
	s.Status = session.ScheduleActive
	s.replan(now)
	if !s.begun() {
		s.Failures = 0
	}
}

// replan goes on from now, which may be before or after the slot that was planned.
func (s *state) replan(now session.Millis) {
	s.Retry = 0
	repeats := s.When.Every != "" || s.When.Cron != ""
	if repeats && !s.begun() {
		s.moveTo(s.slotAfter(now))
	}
}

// plannedAhead reports whether the schedule was last changed by a clock that was far ahead of now.
func (s *state) plannedAhead(now session.Millis) bool {
	return s.Status == session.ScheduleActive && s.Updated > now+farBack
}

func shortened(text string) string {
	return strings.TrimSpace(fmt.Sprintf("%.*s", maxOutputRunes, text))
}
