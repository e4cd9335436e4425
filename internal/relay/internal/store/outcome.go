package store

import (
	"encoding/json"
	"strconv"
)

// maxOutcomes is how many of a user's newest mutations are remembered.
const maxOutcomes = 1024

// An Outcome is the response to a mutation.
type Outcome struct {
	MutationID string `json:"mutationId"`
	// Seq counts the user's mutations. Its remainder is the outcome's slot.
	Seq    int             `json:"seq"`
	Result json.RawMessage `json:"result,omitzero"`
	Error  json.RawMessage `json:"error,omitzero"`
}

// Outcomes is a ring of one user's newest outcomes.
type Outcomes struct {
	store  *Store
	prefix string
	byID   map[string]Outcome
	slots  map[int]string
	last   int
}

// Outcomes reads a user's ring. There must be only one in use for each user.
func (s *Store) Outcomes(user string) (*Outcomes, error) {
	o := &Outcomes{store: s, prefix: "outcome/" + user + "/", byID: map[string]Outcome{}, slots: map[int]string{}}
	stored, err := scan[Outcome](s, o.prefix)
	for _, outcome := range stored {
		o.remember(outcome)
	}
	return o, err
}

// Get returns the outcome of a mutation, if it is remembered.
func (o *Outcomes) Get(mutationID string) (Outcome, bool) {
	outcome, ok := o.byID[mutationID]
	return outcome, ok
}

// Put replaces a mutation's outcome. A new one takes the place of the oldest.
func (o *Outcomes) Put(mutationID string, result, failure json.RawMessage) error {
	outcome := Outcome{MutationID: mutationID, Seq: o.last + 1, Result: result, Error: failure}
	if earlier, ok := o.byID[mutationID]; ok {
		outcome.Seq = earlier.Seq
	}
	if err := o.store.write(map[string]any{o.prefix + strconv.Itoa(outcome.Seq%maxOutcomes): outcome}); err != nil {
		return err
	}
	o.remember(outcome)
	return nil
}

func (o *Outcomes) remember(outcome Outcome) {
	slot := outcome.Seq % maxOutcomes
	delete(o.byID, o.slots[slot])
	o.byID[outcome.MutationID], o.slots[slot], o.last = outcome, outcome.MutationID, max(o.last, outcome.Seq)
}
