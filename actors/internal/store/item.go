package store

import (
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
)

// Item returns an input that was admitted at the given time, with what has become of it by state.
// If its delivery is among the recent events, it reads nothing.
func (s *Store) Item(
	state *lifecycle.State, a *session.Admitted, at session.Millis, recent []session.Event,
) (session.Item, error) {
	item := session.Item{ID: a.Item, Kind: a.Kind, Created: at, Input: a.Input, Delivery: a.Delivery, By: a.By}
	if pending := state.Item(a.Item); pending != nil {
		item.Delivery = pending.Delivery
		item.WakePending = pending.Wake
		item.Parked = pending.Parked
		return item, nil
	}
	for _, e := range recent {
		if delivered, ok := e.Data.(session.Delivered); ok && delivered.Item == a.Item {
			item.PromotedSeq = new(e.Seq)
			return item, nil
		}
	}
	delivered, err := s.DeliverySeq(state.Info.ID, a.Item)
	item.PromotedSeq = delivered
	item.Dropped = delivered == nil
	return item, err
}

// PriorAdmission returns what was admitted under the id item before, or nil. It refuses
// an id that another kind of message has.
func (s *Store) PriorAdmission(id, item string) (*Found[session.Admitted], error) {
	prior, err := s.Admission(id, item)
	if prior != nil || err != nil {
		return prior, err
	}
	seq, err := s.MessageSeq(id, item)
	if seq != nil {
		return nil, fmt.Errorf("%w: %s is the id of a message that is not a prompt", session.ErrConflict, item)
	}
	return nil, err
}

// PriorRun reports whether a slash command has started under a's id before. If so, err is
// the answer for the retry, and nil if that run succeeded. prior is from [Store.PriorAdmission].
func (s *Store) PriorRun(id string, a *session.Admitted, command string, prior *Found[session.Admitted]) (ran bool, err error) {
	if prior != nil && prior.Data.Digest == a.Digest {
		return false, nil // The command was a template, and its prompt is retried like any other.
	}
	started, ended, err := s.CommandRun(id, a.Item)
	switch {
	case started == nil || err != nil:
		return false, err
	case started.Digest != a.Digest:
		return true, fmt.Errorf("%w: %s was used for other content", session.ErrConflict, a.Item)
	case ended == nil:
		return true, fmt.Errorf("%w: the command %s has started under the id %s before, and was cut short. "+
			"It may have done part of its work. To run it again, use a new id", session.ErrConflict, command, a.Item)
	case ended.Error != "":
		return true, fmt.Errorf("%w: the command has run under the id %s before, and is not run again. Its error was: %s",
			session.ErrInvalid, a.Item, ended.Error)
	}
	return true, nil
}
