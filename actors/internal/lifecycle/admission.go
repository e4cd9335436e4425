package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// One decision is one append, whose size is limited. These bounds keep the
// dropping of a whole inbox, and one boundary's deliveries, within it.
const (
	LargestInbox  = 4096
	maxDeliveries = 1024
)

// Create makes the session. If it exists already, nothing changes.
type Create struct {
	ID    string
	Setup session.Setup
}

func (c Create) decide(d *decision) error {
	switch {
	case d.Deleting:
		return fmt.Errorf("%w: session %s is being deleted", session.ErrConflict, c.ID)
	case d.Next == 0:
		d.Info.ID, d.Info.Directory = c.ID, c.Setup.Directory
		d.emit(session.Created{Setup: c.Setup})
	}
	return nil
}

// Change sets properties of the session.
type Change session.Changed

// Each property gets an event of its own.
func (c Change) decide(d *decision) error {
	if c.Title != nil {
		d.emit(session.Changed{Title: c.Title})
	}
	if c.Metadata != nil {
		d.emit(session.Changed{Metadata: c.Metadata})
	}
	if c.Rules != nil {
		d.emit(session.Changed{Rules: c.Rules})
	}
	if c.Archived != nil {
		d.emit(session.Changed{Archived: c.Archived})
	}
	return nil
}

// Admit puts a prompt in the inbox, unless it is a retry.
type Admit struct {
	session.Admitted
	// Prior is the digest that the journal holds under this id, if it has one.
	Prior string
}

func (c Admit) decide(d *decision) error {
	switch {
	case c.Prior == "":
		return c.admit(d)
	case c.Prior != c.Digest:
		return fmt.Errorf("%w: %s was used for other content", session.ErrConflict, c.Item)
	}
	if it := d.Item(c.Item); c.Wake && it != nil && !it.Wake && !it.Parked {
		d.emit(session.ExecutionRequested{Item: c.Item})
	}
	return nil
}

func (c Admit) admit(d *decision) error {
	switch {
	case d.quarantined():
		return d.quarantineError()
	case len(d.Inbox) >= d.env.MaxInbox:
		return fmt.Errorf("%w: the inbox of %s holds %d items (limits.inbox_items)", session.ErrLimit, d.Info.ID, len(d.Inbox))
	}
	d.emit(c.Admitted)
	return nil
}

// DropItem discards a pending item. Any other id changes nothing.
type DropItem struct{ Item string }

func (c DropItem) decide(d *decision) error {
	if d.Item(c.Item) != nil {
		d.emit(session.Dropped(c))
	}
	return nil
}

// ChangeDelivery moves a pending item. Steering wakes, unless a hold is on.
type ChangeDelivery struct {
	Item     string
	Delivery session.Delivery
}

func (c ChangeDelivery) decide(d *decision) error {
	it := d.Item(c.Item)
	if it == nil {
		return fmt.Errorf("%w: %s is not pending", session.ErrConflict, c.Item)
	}
	wake := c.Delivery == session.Steer && d.Hold == nil
	if it.Delivery != c.Delivery || wake && !it.Wake {
		d.emit(session.DeliveryChanged{Item: c.Item, Delivery: c.Delivery, Wake: wake})
	}
	return nil
}

// Wake is advisory: it makes the session look at the clock. Losing one delays a
// retry until the next sweep, and doubling one changes nothing.
type Wake struct{}

func (Wake) decide(*decision) error { return nil }

// deliver hands over all steering input. If the model has finished and there is
// none, it hands over one queued input.
func (d *decision) deliver() {
	steers := slices.DeleteFunc(slices.Clone(d.Inbox), func(it Item) bool { return it.Parked || it.Delivery != session.Steer })
	for _, it := range steers[:min(len(steers), maxDeliveries)] {
		d.emit(session.Delivered{Item: it.ID, Admitted: it.Seq})
	}
	if it := find(d.Inbox, func(it *Item) bool { return !it.Parked }); it != nil && !d.Exec.Continue {
		d.emit(session.Delivered{Item: it.ID, Admitted: it.Seq})
	}
}
