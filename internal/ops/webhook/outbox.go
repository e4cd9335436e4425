package webhook

import (
	"encoding/json"
	"fmt"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

const (
	// An outbox is the stream of this name and its session's id.
	streamPrefix = "webhooks_"
	// dueList holds the outboxes, by when their first notices are due.
	dueList = "webhooks"
	// maxConflicts is how often a write is tried while others get in first.
	maxConflicts = 32
)

// progress says how far an outbox has been sent.
type progress struct {
	// From is the first record that may hold a notice which is still owed.
	From     uint64         `json:"from,omitempty"`
	Attempts int            `json:"attempts,omitempty"`
	Due      session.Millis `json:"due"`
}

// record is an entry of an outbox. The progress of the last one holds.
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
	// first is the notice that is owed next, if any, and second the record of the one
	// after it, or 0.
	first  *notice
	second uint64
}

// Announce puts the notices for a session's next events in its outbox.
func Announce(j port.Journal, info *session.Info, events []session.Event) error {
	notices := noticesOf(info, events)
	if len(notices) == 0 {
		return nil
	}
	if err := change(j, info.ID, func(o *outbox) error { return o.add(notices) }); err != nil {
		// It is not wrapped, or the session would take a refusal for its own stream's.
		return fmt.Errorf("cannot keep a webhook: %s", err.Error())
	}
	return nil
}

// change calls write with an outbox as it is now, and again after a conflict.
func change(j port.Journal, id string, write func(*outbox) error) (err error) {
	for range maxConflicts {
		o := &outbox{journal: j, stream: streamPrefix + id}
		if err = o.read(); err == nil {
			err = write(o)
		}
		if !persistence.IsConflict(err) {
			break
		}
	}
	return err
}

func (o *outbox) read() (err error) {
	if o.head, err = o.journal.Head(o.stream); err != nil || o.head.Next == 0 {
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
		switch n := decode(text).Notice; {
		case n == nil:
		case o.first == nil:
			o.first = n
		default:
			o.second = seq
		}
		return o.second == 0
	})
}

// decode takes a damaged record for an empty one, which at worst repeats notices.
// An error would stop the session for good.
func decode(text []byte) (r record) {
	if json.Unmarshal(text, &r) != nil {
		return record{}
	}
	return r
}

func (o *outbox) add(notices []notice) error {
	// A notice whose place in the session is taken anew must not pass its delay on.
	if o.first == nil || notices[0].Seq <= o.first.Seq {
		o.Attempts, o.Due = 0, notices[0].Time
	}
	records := make([]record, len(notices))
	for i := range notices {
		records[i] = record{o.progress, &notices[i]}
	}
	return o.append(o.head.Epoch+1, records...)
}

// overtakers returns the notices after the first whose events would come before its own.
func (o *outbox) overtakers() (notices []*notice, _ error) {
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
		Stream: o.stream, Epoch: epoch, Seq: o.head.Next, Revive: true,
		Listing: &persistence.Listing{Time: int64(records[0].Due), Scopes: []string{dueList}},
	}
	for _, r := range records {
		text, _ := json.Marshal(r) // Its only raw part came from Marshal.
		c.Records = append(c.Records, text)
	}
	return o.journal.Append(c)
}
