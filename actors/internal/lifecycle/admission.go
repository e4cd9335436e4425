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

// Admit puts a prompt in the inbox, unless it is a retry.
type Admit struct {
	session.Admitted
	// Prior is the digest that the journal holds under this id, if it has one.
	Prior string
	// Switch comes with the prompt, as a slash command's agent and model do.
	Switch Switch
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

// checkInbox says why the inbox can take no item now, or returns nil.
func (d *decision) checkInbox() error {
	switch {
	case d.quarantined():
		return d.quarantineError()
	case len(d.Inbox) >= d.env.MaxInbox:
		return fmt.Errorf("%w: the inbox of %s holds %d items (limits.inbox_items)", session.ErrLimit, d.Info.ID, len(d.Inbox))
	}
	return nil
}

func (c Admit) admit(d *decision) error {
	if err := d.checkInbox(); err != nil {
		return err
	}
	d.commitRevert()
	if err := c.Switch.decide(d); err != nil {
		return err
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

// speaks reports whether an item of this kind is something for the model to answer.
func speaks(kind session.ItemKind) bool {
	return kind == session.PromptItem || kind == session.SyntheticItem
}

// deliver hands over the steering input, in order. If the model has finished and
// there is none, it hands over one queued input. An item that does not speak ends
// the delivery, and deliver reports true once it has carried that item out.
func (d *decision) deliver() bool {
	due := slices.DeleteFunc(slices.Clone(d.Inbox), func(it Item) bool { return it.Parked || it.Delivery != session.Steer })
	if it := find(d.Inbox, func(it *Item) bool { return !it.Parked }); len(due) == 0 && it != nil && !d.Exec.Continue {
		due = append(due, *it)
	}
	for _, it := range due[:min(len(due), maxDeliveries)] {
		d.emit(session.Delivered{Item: it.ID, Kind: it.Kind, Admitted: it.Seq})
		switch it.Kind {
		case session.CompactionItem:
			d.startCompaction(it.ID, 1, true)
		case session.MoveItem:
			d.switchTo(session.Selection{Location: it.Order.Move})
		case session.ShellItem:
			d.startCommand(it.ID, it.Order.Text)
		default:
			if it.Order == nil {
				continue
			}
			d.startDelegation(*it.Order)
		}
		return true
	}
	return false
}

// notify gives the model the news of background work. It wakes the session only
// if nobody has stopped it, and no revert would be committed by that.
func (d *decision) notify(in session.Input, wake bool) {
	if d.Deleting || len(d.Inbox) >= LargestInbox {
		return
	}
	d.emit(session.Admitted{
		Item: d.newID("msg_"), Kind: session.SyntheticItem, Input: in, Delivery: session.Steer, Digest: "-",
		Wake: wake && !d.Muted && d.Staged == nil && d.Reverting == nil,
	})
}
