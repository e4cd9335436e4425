package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/codec"
	"github.com/troupe/troupe/persistence"
)

// ErrUnfit means that events cannot be stored, now or ever.
var ErrUnfit = errors.New("the events cannot be stored")

// maxUnlistedBytes is the largest input that may wait in an inbox before the lists have its size.
const maxUnlistedBytes = 16 << 10

// blobMark begins a record that was moved to a blob. The blob's digest follows it.
const blobMark = '@'

// The journal can look a record up by a name. These are the names' prefixes, each followed by an id.
const (
	itemName    = "i" // the event that admitted an item
	messageName = "m" // the event that began a message
	orderName   = "o" // the event that delivered an item which is not a message
	askedName   = "q" // the event that asked for an approval or an answer
	answerName  = "a" // the event that settled it
	chargeName  = "c" // the record that took a charge
	startName   = "s" // the event that started a slash command
	endName     = "e" // the event that ended it
)

// Append journals one decision's events, which have led to the state after.
func (s *Store) Append(o Owner, events []session.Event, after *lifecycle.State) error {
	c, err := newCommit(o, events, after)
	if err != nil {
		return errors.Join(ErrUnfit, err)
	}
	if err := s.spill(c); err != nil {
		return err
	}
	err = s.journal.Append(c)
	if errors.Is(err, persistence.ErrTooLarge) {
		return errors.Join(ErrUnfit, err)
	}
	return err
}

func newCommit(o Owner, events []session.Event, after *lifecycle.State) (*persistence.Commit, error) {
	c := &persistence.Commit{Stream: o.Session, Epoch: o.Epoch, Seq: events[0].Seq, Records: make([][]byte, len(events))}
	var err error
	for i, e := range events {
		c.Records[i], err = codec.Encode(e)
		if err != nil {
			return nil, err
		}
		if name := nameOf(e.Data); name != "" {
			c.Names = append(c.Names, persistence.Name{Name: name, Seq: e.Seq})
		}
	}
	// Only an import may take a deleted session's id.
	c.Revive = after.Seeding
	if !after.Seeding && slices.ContainsFunc(events, changesInfo) {
		c.Listing, err = listingOf(after.Info, after)
		if err != nil {
			return nil, err
		}
	}
	if note, needed := after.Note(); needed {
		c.Recovery, err = json.Marshal(note)
	}
	return c, err
}

// nameOf returns the name under which an event is indexed, or "".
func nameOf(data session.Data) string {
	switch d := data.(type) {
	case session.Admitted:
		return itemName + d.Item
	case session.CommandStarted:
		return startName + d.Item
	case session.CommandEnded:
		return endName + d.Item
	case session.Asked:
		return askedName + d.ID
	case session.Answered:
		return answerName + d.Request
	case session.ChildCharged:
		return chargeName + d.ID
	}
	if id, _ := messageBegunBy(data); id != "" {
		return messageName + id
	}
	if d, ok := data.(session.Delivered); ok {
		return orderName + d.Item
	}
	return ""
}

// changesInfo reports whether the session's entry in the lists must be rewritten after e.
func changesInfo(e session.Event) bool {
	switch d := e.Data.(type) {
	case session.Admitted:
		return d.Wake || lifecycle.StoredBytes(d) > maxUnlistedBytes // A wake ends the state unknown.
	case session.StepStreamed:
		return true // Its usage counts from now on, however long its calls run.
	case session.ChildCharged:
		return d.Erased != session.Usage{}
	case session.Held, session.Resumed, session.ExecutionRequested, session.JobStarted, session.JobEnded:
		return true
	case session.Created, session.Changed, session.ExecutionStarted, session.ExecutionEnded, session.StepEnded,
		session.Seeded, session.Titled, session.Wasted, session.Switched, session.Viewed, session.CompactionEnded,
		session.RevertEnded, session.RevertCommitted, session.Registered, session.TitleSynced, session.Detached:
		return true
	}
	return false
}

// spill moves the largest records into blobs until the commit fits.
func (s *Store) spill(c *persistence.Commit) error {
	excess := c.Size() - persistence.MaxCommitBytes
	if excess <= 0 {
		return nil
	}
	order := make([]*[]byte, len(c.Records))
	for i := range c.Records {
		order[i] = &c.Records[i]
	}
	slices.SortFunc(order, func(a, b *[]byte) int { return cmp.Compare(len(*b), len(*a)) })
	for _, record := range order {
		digest, err := s.journal.PutBlob(c.Stream, c.Epoch, *record)
		if err != nil {
			return err
		}
		excess -= len(*record) - 1 - len(digest)
		*record = append([]byte{blobMark}, digest...)
		if excess <= 0 {
			break
		}
	}
	return nil
}
