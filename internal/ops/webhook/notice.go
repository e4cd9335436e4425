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
	finished     = "session.finished"
	needsPerson  = "session.needs_person"
	taskFinished = "task.finished"
)

// maxPreviewBytes bounds the previews of one append together, since their notices
// share an append too.
const maxPreviewBytes = 64 << 10

// notice is one webhook to deliver. Seq, Time and Event identify the event that it reports,
// and Event is that event's type. The notice of a task has only a Time.
type notice struct {
	ID    string          `json:"id"`
	Seq   uint64          `json:"seq"`
	Time  session.Millis  `json:"time"`
	Event string          `json:"event"`
	Body  json.RawMessage `json:"body"`
}

type body[T any] struct {
	Type      string `json:"type"`
	Timestamp string `json:"timestamp"`
	Data      T      `json:"data"`
}

// data holds no text from a user, a model or a tool, except for an approval's preview.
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

// noticesOf returns the notices for the events of one append.
func noticesOf(info *session.Info, events []session.Event) (notices []notice) {
	previewRoom := maxPreviewBytes
	for i, e := range events {
		kind, d := describe(e, events[i+1:])
		if kind == "" {
			continue
		}
		if kind == finished && info.Parent != "" {
			continue // A subagent's turn is part of its parent's.
		}
		if d.Preview != nil {
			text, _ := json.Marshal(d.Preview) // Strings and numbers always encode.
			if len(text) > previewRoom {
				d.Preview = &session.Preview{Tool: d.Preview.Tool, TooLarge: true}
			} else {
				previewRoom -= len(text)
			}
		}
		d.Session = info.ID
		d.Parent = info.Parent
		d.Directory = info.Directory
		d.Seq = e.Seq
		n := newNotice(kind, e.Time, d)
		n.Seq = e.Seq
		n.Event = e.Data.EventType()
		notices = append(notices, n)
	}
	return notices
}

// newNotice derives the notice's id from its body, so that a repeat has the same id.
func newNotice(kind string, at session.Millis, d any) notice {
	timestamp := at.Time().UTC().Format(time.RFC3339Nano)
	text, _ := json.Marshal(body[any]{Type: kind, Timestamp: timestamp, Data: d}) // Strings and numbers always encode.
	digest := sha256.Sum256(text)
	return notice{ID: fmt.Sprintf("whk_%x", digest[:16]), Time: at, Body: text}
}

// describe returns the type and the data of the notice for e. The type is "" if e needs none.
// The later events are those that follow e in its append.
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
