package webhook

import (
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// An outbox's stream is named streamPrefix and its session's id.
	streamPrefix = "webhooks_"
	// dueList holds the outboxes, by when their first notices are due.
	dueList = "webhooks"
	// maxConflicts bounds the attempts at a write that keeps losing to other writers.
	maxConflicts = 32
)

// progress says how far an outbox has been sent.
type progress struct {
	// From is the first record that may hold an undelivered notice.
	From     uint64         `json:"from,omitempty"`
	Attempts int            `json:"attempts,omitempty"`
	Due      session.Millis `json:"due"`
}

// record is an entry of an outbox. The last record has the current progress.
type record struct {
	progress
	Notice *notice `json:"notice,omitempty"`
}

// outbox is a session's outbox as it was read.
//
// The session's owner adds notices, and raises the epoch as it does. The sender
// keeps the epoch that it has read. So an outbox that has just been added to
// refuses the erasure with which the sender would have emptied it.
type outbox struct {
	journal port.Journal
	stream  string
	head    persistence.Head
	progress
	// first is the next notice to deliver, or nil.
	first *notice
	// second is the sequence number of the record with the notice after first, or 0.
	second uint64
}

// Announce puts the notices for a session's next events in its outbox.
func Announce(j port.Journal, info *session.Info, events []session.Event) error {
	notices := noticesOf(info, events)
	if len(notices) == 0 {
		return nil
	}
	if err := change(j, info.ID, func(o *outbox) error { return o.add(notices) }); err != nil {
		// The error is not wrapped. The session would take a refusal, such as ErrFenced, to be
		// about its own stream.
		return fmt.Errorf("cannot keep a webhook: %s", err.Error())
	}
	return nil
}

// change reads a session's outbox and calls write with it. After a conflict it does both again.
func change(j port.Journal, id string, write func(*outbox) error) (err error) {
	for range maxConflicts {
		o := &outbox{journal: j, stream: streamPrefix + id}
		err = o.read()
		if err == nil {
			err = write(o)
		}
		if !persistence.IsConflict(err) {
			break
		}
	}
	return err
}

func (o *outbox) read() (err error) {
	o.head, err = o.journal.Head(o.stream)
	if err != nil || o.head.Next == 0 {
		return err
	}
	err = o.journal.Replay(o.stream, o.head.Next-1, func(_ uint64, text []byte) bool {
		o.progress = decode(text).progress
		return false
	})
	if err != nil {
		return err
	}
	return o.journal.Replay(o.stream, o.From, func(seq uint64, text []byte) bool {
		n := decode(text).Notice
		if n == nil {
			return true
		}
		if o.first == nil {
			o.first = n
			return true
		}
		o.second = seq
		return false
	})
}

// decode takes a damaged record for an empty one, which at worst repeats notices.
// An error would stop the session for good.
func decode(text []byte) (r record) {
	if err := json.Unmarshal(text, &r); err != nil {
		return record{}
	}
	return r
}

func (o *outbox) add(notices []notice) error {
	// If a new notice's event takes the place of the first notice's, that one was never journaled.
	// The new notice must not inherit its delay.
	if o.first == nil || notices[0].Seq <= o.first.Seq {
		o.Attempts = 0
		o.Due = notices[0].Time
	}
	records := make([]record, len(notices))
	for i := range notices {
		records[i] = record{progress: o.progress, Notice: &notices[i]}
	}
	return o.append(o.head.Epoch+1, records...)
}

// superseding returns the later notices whose events have a lower sequence number than the
// first notice's event. There are some only if the session's journal lost that event.
func (o *outbox) superseding() (notices []*notice, _ error) {
	if o.second == 0 {
		return nil, nil
	}
	err := o.journal.Replay(o.stream, o.second, func(_ uint64, text []byte) bool {
		if n := decode(text).Notice; n != nil && n.Seq < o.first.Seq {
			notices = append(notices, n)
		}
		return len(notices) < maxBatch
	})
	return notices, err
}

// advance drops the first notice.
func (o *outbox) advance(now session.Millis) error {
	if o.second == 0 {
		return o.journal.Erase(o.stream, o.head.Epoch)
	}
	return o.append(o.head.Epoch, record{progress: progress{From: o.second, Due: now}})
}

// postpone counts an attempt at the first notice, and sets the time of the next.
func (o *outbox) postpone(due session.Millis) error {
	return o.append(o.head.Epoch, record{progress: progress{From: o.From, Attempts: o.Attempts + 1, Due: due}})
}

func (o *outbox) append(epoch uint64, records ...record) error {
	c := &persistence.Commit{
		Stream:  o.stream,
		Epoch:   epoch,
		Seq:     o.head.Next,
		Revive:  true,
		Listing: &persistence.Listing{Time: int64(records[0].Due), Scopes: []string{dueList}},
	}
	for _, r := range records {
		text, _ := json.Marshal(r) // It always encodes: its only raw part came from Marshal.
		c.Records = append(c.Records, text)
	}
	return o.journal.Append(c)
}
