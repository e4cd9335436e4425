package webhook

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
)

// The types of notice.
const (
	finished    = "session.finished"
	needsPerson = "session.needs_person"
)

// maxPreviewBytes bounds the previews of one append together, since their notices
// share an append too.
const maxPreviewBytes = 64 << 10

// notice is what a receiver is owed for the event of type Event at Seq.
type notice struct {
	ID    string          `json:"id"`
	Seq   uint64          `json:"seq"`
	Time  session.Millis  `json:"time"`
	Event string          `json:"event"`
	Body  json.RawMessage `json:"body"`
}

type body struct {
	Type      string `json:"type"`
	Timestamp string `json:"timestamp"`
	Data      data   `json:"data"`
}

// data holds no text of a user, a model or a tool, but for a permission's preview.
type data struct {
	Session   string `json:"sessionID"`
	Parent    string `json:"parentID,omitempty"`
	Directory string `json:"directory"`
	Seq       uint64 `json:"seq"`

	Execution string          `json:"executionID,omitempty"`
	Outcome   session.Outcome `json:"outcome,omitempty"`
	Failure   string          `json:"failure,omitempty"`

	Reason  string `json:"reason,omitempty"`
	Request string `json:"requestID,omitempty"`

	Action  string           `json:"action,omitempty"`
	Preview *session.Preview `json:"preview,omitempty"`
}

// noticesOf returns those for the events of one append.
func noticesOf(info *session.Info, events []session.Event) (notices []notice) {
	room := maxPreviewBytes
	for i, e := range events {
		kind, d := describe(e, events[i+1:])
		if kind == "" || kind == finished && info.Parent != "" { // A subagent's turn is part of its parent's.
			continue
		}
		if d.Preview != nil {
			text, _ := json.Marshal(d.Preview) // strings and numbers
			if len(text) > room {
				d.Preview = &session.Preview{Tool: d.Preview.Tool, TooLarge: true}
			} else {
				room -= len(text)
			}
		}
		d.Session, d.Parent, d.Directory, d.Seq = info.ID, info.Parent, info.Directory, e.Seq
		text, _ := json.Marshal(body{kind, e.Time.Time().UTC().Format(time.RFC3339Nano), d}) // strings and numbers
		digest := sha256.Sum256(text)
		notices = append(notices, notice{fmt.Sprintf("whk_%x", digest[:16]), e.Seq, e.Time, e.Data.EventType(), text})
	}
	return notices
}

// describe returns the type of the notice that e calls for, or "".
func describe(e session.Event, later []session.Event) (string, data) {
	switch e := e.Data.(type) {
	case session.ExecutionEnded:
		d := data{Execution: e.Execution, Outcome: e.Outcome}
		if e.Failure != nil {
			d.Failure = e.Failure.Type
		}
		return finished, d
	case session.Asked:
		if len(e.Questions) > 0 {
			return needsPerson, data{Reason: "question", Request: e.ID}
		}
		return needsPerson, data{Reason: "permission", Request: e.ID, Action: e.Action, Preview: e.Preview}
	case session.Paused:
		return needsPerson, data{Reason: "budget"}
	case session.Held:
		if !slices.ContainsFunc(later, resumes) {
			return needsPerson, data{Reason: string(e.State)}
		}
	}
	return "", data{}
}

func resumes(e session.Event) bool {
	_, ok := e.Data.(session.Resumed)
	return ok
}
