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
	// Seq numbers the user's mutations. The outcome is stored in slot Seq % maxOutcomes.
	Seq    int             `json:"seq"`
	Result json.RawMessage `json:"result,omitzero"`
	Error  json.RawMessage `json:"error,omitzero"`
}

// Outcomes is a ring buffer of one user's newest outcomes, kept both in memory and on disk.
type Outcomes struct {
	store   *Store
	prefix  string
	byID    map[string]Outcome
	slots   map[int]string // the mutation id in each slot
	lastSeq int
}

// Outcomes loads a user's outcomes. Use only one Outcomes for each user at a time.
func (s *Store) Outcomes(user string) (*Outcomes, error) {
	o := &Outcomes{
		store:  s,
		prefix: "outcome/" + user + "/",
		byID:   map[string]Outcome{},
		slots:  map[int]string{},
	}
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

// Put stores a mutation's outcome, replacing any earlier one. When the ring is full, a new
// mutation evicts the oldest.
func (o *Outcomes) Put(mutationID string, result, failure json.RawMessage) error {
	outcome := Outcome{MutationID: mutationID, Seq: o.lastSeq + 1, Result: result, Error: failure}
	if earlier, ok := o.byID[mutationID]; ok {
		outcome.Seq = earlier.Seq
	}
	key := o.prefix + strconv.Itoa(outcome.Seq%maxOutcomes)
	if err := o.store.write(map[string]any{key: outcome}); err != nil {
		return err
	}
	o.remember(outcome)
	return nil
}

func (o *Outcomes) remember(outcome Outcome) {
	slot := outcome.Seq % maxOutcomes
	delete(o.byID, o.slots[slot])
	o.byID[outcome.MutationID] = outcome
	o.slots[slot] = outcome.MutationID
	o.lastSeq = max(o.lastSeq, outcome.Seq)
}
