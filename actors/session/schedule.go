package session

import "errors"

// ErrUnknownSchedule is a schedule that never existed or was deleted.
var ErrUnknownSchedule = errors.New("schedule not found")

// NewSchedule asks for a prompt to be sent to a session later, once or again and again.
type NewSchedule struct {
	Session string `json:"session"`
	Name    string `json:"name,omitempty"`
	Prompt  string `json:"prompt"`
	// When may be left out with Until, and is then every 30 seconds.
	When When `json:"when"`
	// If lets each slot fire at which it holds. Until lets the first such slot fire, and
	// then ends the schedule. At most one of them is set.
	If    *Condition `json:"if,omitempty"`
	Until *Condition `json:"until,omitempty"`
	Ends  Ends       `json:"ends,omitzero"`
}

// When gives a schedule's slots, the moments at which it may fire. It has exactly one of
// In, At, Every and Cron.
type When struct {
	// In and Every are durations such as "90 seconds".
	In    string `json:"in,omitempty"`
	Every string `json:"every,omitempty"`
	// At is a time such as "2027-03-01T09:00", with or without an offset.
	At   string `json:"at,omitempty"`
	Cron string `json:"cron,omitempty"`
	// Zone is an IANA time zone. The default is the host's.
	Zone string `json:"zone,omitempty"`
}

// Ends stops a schedule at the first of its limits. After and At are written as in [When].
type Ends struct {
	After string `json:"after,omitempty"`
	At    string `json:"at,omitempty"`
	Times *int   `json:"times,omitempty"`
}

// Condition is a shell command that decides whether a slot fires. It has at most one of Is,
// Matches and Changes, which look at the standard output. With none, it holds if the command succeeds.
type Condition struct {
	Run     string  `json:"run"`
	Is      *string `json:"is,omitempty"`
	Matches string  `json:"matches,omitempty"`
	Changes bool    `json:"changes,omitempty"`
}

// Schedule is a [NewSchedule] with what has become of it.
type Schedule struct {
	ID string `json:"id"`
	NewSchedule
	// Zone is the time zone in use.
	Zone   string         `json:"zone"`
	Status ScheduleStatus `json:"status"`
	// Due is the next slot, and EndsAt the time after which there is none.
	Due    Millis `json:"due,omitempty"`
	EndsAt Millis `json:"endsAt,omitempty"`
	// Runs counts the firings, and Remaining is how many may follow if that is limited.
	Runs      int    `json:"runs,omitempty"`
	Remaining *int   `json:"remaining,omitempty"`
	Fired     Millis `json:"fired,omitempty"`
	// Outcome is that of the latest slot. Output has what its condition printed, or why
	// the slot was skipped or has failed.
	Outcome SlotOutcome `json:"outcome,omitempty"`
	Output  string      `json:"output,omitempty"`
	Created Millis      `json:"created"`
	Updated Millis      `json:"updated"`
}

// ScheduleStatus says whether a schedule will fire again.
type ScheduleStatus string

// The statuses of a schedule.
const (
	ScheduleActive ScheduleStatus = "active"
	SchedulePaused ScheduleStatus = "paused"
	ScheduleDone   ScheduleStatus = "done"
)

// SlotOutcome is what has become of one slot of a schedule.
type SlotOutcome string

const (
	// SlotFired has sent the prompt.
	SlotFired SlotOutcome = "fired"
	// SlotLate has sent it a minute or more after its time.
	SlotLate SlotOutcome = "late"
	// SlotChecked has found that the condition does not hold.
	SlotChecked SlotOutcome = "checked"
	// SlotExpired was the last of a schedule whose Until never held. It has told the model so.
	SlotExpired SlotOutcome = "expired"
	// SlotSkipped has met a session that could not take a firing.
	SlotSkipped SlotOutcome = "skipped"
	// SlotFailed could not check its condition, or its prompt was refused.
	SlotFailed SlotOutcome = "failed"
)
