package store

import (
	"fmt"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
)

// Page selects messages that begin in the events From..Before: the first Limit of
// them, or the last if Newest is set.
type Page struct {
	From, Before uint64
	Newest       bool
	Limit        int
	// Kind, if set, leaves the other kinds out.
	Kind session.MessageKind
	// Grow, if set, is told the size of each message. Its error ends the reading.
	Grow func(bytes int) error
}

func (p Page) wants(kind session.MessageKind) bool {
	return kind != "" && (p.Kind == "" || kind == p.Kind)
}

// Messages returns a page as it stands in state, oldest first. Its cost does not
// depend on how much history lies outside it.
func (s *Store) Messages(state *lifecycle.State, p Page) ([]session.Message, error) {
	from := p.From
	if p.Newest {
		start, found, err := s.startOfNewest(state, p)
		if err != nil || !found {
			return nil, err
		}
		from = start
	}
	var messages []session.Message
	var growErr error
	err := s.Transcript(state, from, func(m session.Message) bool {
		if m.Seq >= p.Before {
			return false
		}
		if p.wants(m.Kind) {
			messages = append(messages, m)
			if p.Grow != nil {
				growErr = p.Grow(lifecycle.MessageBytes(m))
			}
		}
		return growErr == nil && len(messages) < p.Limit
	})
	if err != nil {
		return messages, err
	}
	return messages, growErr
}

// startOfNewest reads backwards to where the last p.Limit messages of a page begin.
func (s *Store) startOfNewest(state *lifecycle.State, p Page) (start uint64, found bool, err error) {
	count := 0
	err = s.walk(s.journal.Rewind, state.Info.ID, p.Before, func(e session.Event) bool {
		_, kind := messageBegunBy(e.Data)
		if e.Seq >= p.From && p.wants(kind) && !state.Context.Hides(e.Seq) {
			count++
			start = e.Seq
		}
		return count < p.Limit && e.Seq > p.From
	})
	return start, count > 0, err
}

// Last returns the latest message of a kind that began before seq, or nil.
func (s *Store) Last(state *lifecycle.State, kind session.MessageKind, before uint64) (*session.Message, error) {
	messages, err := s.Messages(state, Page{Before: before, Newest: true, Limit: 1, Kind: kind})
	if len(messages) == 0 {
		return nil, err
	}
	return &messages[0], err
}

// ContextStart returns the content of the compaction that a model's context begins with,
// if any, and where the messages that follow it begin.
func (s *Store) ContextStart(state *lifecycle.State) (compaction session.Input, from uint64, err error) {
	compactions := state.Context.Compactions
	if len(compactions) == 0 {
		return compaction, 0, nil
	}
	from = compactions[len(compactions)-1]
	messages, err := s.Messages(state, Page{From: from, Before: from + 1, Limit: 1})
	if err != nil {
		return compaction, 0, err
	}
	if len(messages) == 0 {
		return compaction, 0, fmt.Errorf("%w: %s has no compaction at %d", persistence.ErrCorrupt, state.Info.ID, from)
	}
	keep, err := s.MessageSeq(state.Info.ID, messages[0].Keep)
	if keep != nil {
		from = min(from, *keep)
	}
	return messages[0].Input, from, err
}
