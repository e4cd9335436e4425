package lifecycle

import (
	"fmt"
	"slices"

	"github.com/troupe/troupe/actors/session"
)

// One decision is one append, whose size is limited.
const (
	// LargestInbox is the most items that one append can drop.
	LargestInbox = 4096
	// maxDeliveries is the most items that are delivered between two steps.
	maxDeliveries = 1024
)

// Admit puts a prompt in the inbox, unless it is a retry.
type Admit struct {
	session.Admitted
	// Prior is the digest that the journal holds under this id, if it has one.
	Prior string
	// Switch is applied together with the prompt. A slash command selects its agent and model so.
	Switch Switch
	// Firing is set if a schedule sends the prompt.
	Firing *Firing
}

func (c Admit) decide(d *decision) error {
	switch {
	case c.Prior == "":
		return c.admit(d)
	case c.Prior != c.Digest:
		return fmt.Errorf("%w: %s was used for other content", session.ErrConflict, c.Item)
	}
	// An exact retry changes nothing, except that it can wake an item which was only admitted.
	it := d.Item(c.Item)
	admittedOnly := it != nil && !it.Wake && !it.Parked
	if c.Wake && admittedOnly {
		d.emit(session.ExecutionRequested{Item: c.Item, By: c.By})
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
	if err := c.Firing.Check(d.State); err != nil {
		return err
	}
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

// ChangeDelivery moves a pending item between steering and the queue. A move to steering
// wakes the session, unless it is unknown or quarantined.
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
	if it.Delivery != c.Delivery || (wake && !it.Wake) {
		d.emit(session.DeliveryChanged{Item: c.Item, Delivery: c.Delivery, Wake: wake})
	}
	return nil
}

// Wake is advisory: it makes the session look at the clock. Losing one delays a
// retry until the next sweep, and doubling one changes nothing.
type Wake struct{}

func (Wake) decide(*decision) error { return nil }

// needsAnswer reports whether the model must answer an item of this kind.
func needsAnswer(kind session.ItemKind) bool {
	return kind == session.PromptItem || kind == session.SyntheticItem
}

// dueItems returns the steering input, in order. If there is none and the model has
// finished, it returns the first queued input.
func (d *decision) dueItems() []Item {
	steering := slices.DeleteFunc(slices.Clone(d.Inbox), func(it Item) bool {
		return it.Parked || it.Delivery != session.Steer
	})
	if len(steering) > 0 || d.Exec.Continue {
		return steering[:min(len(steering), maxDeliveries)]
	}
	if queued := find(d.Inbox, func(it *Item) bool { return !it.Parked }); queued != nil {
		return append(steering, *queued)
	}
	return nil
}

// deliver takes the due items out of the inbox. It stops after an item that the lifecycle
// carries out itself, such as a move or a shell command, and reports whether it met one.
func (d *decision) deliver() (carriedOut bool) {
	for _, it := range d.dueItems() {
		d.emit(session.Delivered{Item: it.ID, Kind: it.Kind, Admitted: it.Seq})
		switch {
		case it.Kind == session.CompactionItem:
			d.startCompaction(it.ID, 1, true)
		case it.Kind == session.MoveItem:
			d.switchTo(session.Selection{Location: it.Order.Move})
		case it.Kind == session.ShellItem:
			d.startCommand(it.ID, it.Order.Text)
		case it.Order != nil:
			d.startDelegation(*it.Order)
		default:
			continue // Text for the model.
		}
		return true
	}
	return false
}

// notify admits a note for the model about its background work. The note does not wake a
// session that was stopped, or one with a revert, which a new turn would commit.
func (d *decision) notify(in session.Input, wake bool) {
	if d.Deleting || len(d.Inbox) >= LargestInbox {
		return
	}
	d.emit(session.Admitted{
		Item:     d.newID("msg_"),
		Kind:     session.SyntheticItem,
		Input:    in,
		Delivery: session.Steer,
		Digest:   "-",
		Wake:     wake && !d.Muted && d.Staged == nil && d.Reverting == nil,
	})
}
