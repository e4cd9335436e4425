package protocol

import "github.com/troupe/troupe/actors/session"

// NewSchedule is the body that makes a schedule.
type NewSchedule struct {
	SessionID string        `json:"sessionID"`
	Name      string        `json:"name,omitempty"`
	When      *Slots        `json:"when,omitempty"`
	If        *NewCondition `json:"if,omitempty"`
	Until     *NewCondition `json:"until,omitempty"`
	Ends      session.Ends  `json:"ends,omitzero"`
	Prompt    string        `json:"prompt"`
}

// Slots says when a schedule may fire. It has one of In, At, Every and Cron.
type Slots struct {
	// Type, which only replies have, names that one.
	Type  string `json:"type,omitempty"`
	In    string `json:"in,omitempty"`
	At    string `json:"at,omitempty"`
	Every string `json:"every,omitempty"`
	Cron  string `json:"cron,omitempty"`
	Zone  string `json:"tz,omitempty"`
}

// NewCondition is a shell condition, or one in Code Mode, which Troupe refuses.
type NewCondition struct {
	Run     string  `json:"run,omitempty"`
	Is      *string `json:"is,omitempty"`
	Matches string  `json:"matches,omitempty"`
	Changes bool    `json:"changes,omitempty"`
	Code    *string `json:"code,omitempty"`
}

// Schedule is a prompt that is sent later, with what has become of it.
type Schedule struct {
	ID            string                 `json:"id"`
	SessionID     string                 `json:"sessionID"`
	Name          string                 `json:"name,omitempty"`
	When          Slots                  `json:"when"`
	Zone          string                 `json:"tz"`
	If            *ShellCondition        `json:"if,omitempty"`
	Until         *ShellCondition        `json:"until,omitempty"`
	Action        ScheduleAction         `json:"action"`
	Status        session.ScheduleStatus `json:"status"`
	NextDueAt     session.Millis         `json:"nextDueAt,omitempty"`
	EndsAt        session.Millis         `json:"endsAt,omitempty"`
	RemainingRuns *int                   `json:"remainingRuns,omitempty"`
	RunCount      int                    `json:"runCount"`
	LastFiredAt   session.Millis         `json:"lastFiredAt,omitempty"`
	LastOutcome   session.SlotOutcome    `json:"lastOutcome,omitempty"`
	LastOutput    string                 `json:"lastOutput,omitempty"`
	Time          ScheduleTime           `json:"time"`
}

// ShellCondition is a schedule's condition. Its Type is "shell".
type ShellCondition struct {
	Type string `json:"type"`
	session.Condition
}

// ScheduleAction is what a firing does. Its Type is "prompt".
type ScheduleAction struct {
	Type   string `json:"type"`
	Prompt string `json:"prompt"`
}

// ScheduleTime says when a schedule was made and last changed.
type ScheduleTime struct {
	Created session.Millis `json:"created"`
	Updated session.Millis `json:"updated"`
}
