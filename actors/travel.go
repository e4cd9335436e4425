package actors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/persistence"
)

// travellers are the operations, and the commands of a [commandOp], that can go to
// another node. Nodes of different releases know them by their types' names.
var travellers = func() map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, v := range []any{
		answerOp{}, chargeOp{}, createOp{}, deleteOp{}, expireOp{}, interruptOp{}, promptOp{}, revertOp{}, seedOp{}, useTreeOp{}, viewOp{}, wakeOp{},
		lifecycle.Adopt{}, lifecycle.Change{}, lifecycle.ChangeDelivery{}, lifecycle.CommitRevert{}, lifecycle.Detach{},
		lifecycle.DropItem{}, lifecycle.Instruct{}, lifecycle.Register{}, lifecycle.Resume{}, lifecycle.Switch{},
		lifecycle.SyncTitle{}, lifecycle.View{}, lifecycle.SetBudget{}, lifecycle.StartMeter{},
	} {
		types[reflect.TypeOf(v).Name()] = reflect.TypeOf(v)
	}
	return types
}()

// errorKinds are those that an error keeps on its way, by their places here.
var errorKinds = []error{
	session.ErrUnavailable, session.ErrInvalid, session.ErrNotFound, session.ErrNoEntry, session.ErrNoDirectory,
	session.ErrConflict, session.ErrBusy, session.ErrSettled, session.ErrLimit, persistence.ErrCorrupt,
}

// result is an operation's outcome on its way back.
type result[T any] struct {
	Value T
	Error *farError `json:",omitempty"`
}

// farError is an error of another node's.
type farError struct {
	Message string
	Kinds   []int
}

func farErrorOf(err error) *farError {
	if err == nil {
		return nil
	}
	far := &farError{Message: err.Error()}
	for i, kind := range errorKinds {
		if errors.Is(err, kind) {
			far.Kinds = append(far.Kinds, i)
		}
	}
	return far
}

func (e *farError) Error() string { return e.Message }

func (e *farError) Is(target error) bool {
	return slices.Contains(e.Kinds, slices.Index(errorKinds, target))
}

// askOwner performs op on whichever node owns the session.
func askOwner[T any](ctx context.Context, node port.Node, id string, op operation) (value T, err error) {
	var traveller any = op
	manner := port.Write
	switch op := op.(type) {
	case commandOp:
		traveller = op.Command
	case viewOp:
		manner = port.Read
	case wakeOp:
		if manner = port.Wake; op.Anywhere {
			manner = port.Read
		}
	}
	text, err := store.Marshal(traveller)
	if err != nil {
		return value, fmt.Errorf("%w: %w", session.ErrInvalid, err)
	}
	if text, err = node.Ask(ctx, id, slices.Concat([]byte(reflect.TypeOf(traveller).Name()+" "), text), manner); err != nil {
		return value, err
	}
	var out result[T]
	if err := json.Unmarshal(text, &out); err != nil || out.Error == nil {
		return out.Value, err
	}
	return out.Value, out.Error
}

func (m *member) Perform(ctx context.Context, id string, text []byte, anywhere bool) ([]byte, error) {
	claim, err := m.claimRoom(ctx, text)
	if err != nil {
		return store.Marshal(result[any]{nil, farErrorOf(err)})
	}
	defer claim.Release()
	op, err := decodeOperation(text)
	if err != nil {
		return nil, err
	}
	value, err := m.host.deliverThroughGate(ctx, &request{session: id, op: op, anywhere: anywhere})
	if refused(err) || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return store.Marshal(result[any]{value, farErrorOf(err)})
}

// claimRoom claims memory for an operation before it is decoded.
func (m *member) claimRoom(ctx context.Context, text []byte) (*inflight.Claim, error) {
	budget, size := m.host.bytesInFlight, int64(len(text))
	if bytes.HasPrefix(text, []byte("promptOp ")) {
		return budget.Claim(ctx, inflight.Forwarded, size)
	}
	// To refuse a part of an import would undo the parts before it.
	return budget.Await(ctx, inflight.Forwarded, size)
}

func decodeOperation(text []byte) (operation, error) {
	name, text, _ := bytes.Cut(text, []byte{' '})
	kind, known := travellers[string(name)]
	if !known {
		return nil, fmt.Errorf("the session's owner does not know the operation %.50q, and may be of an older release", name)
	}
	traveller := reflect.New(kind)
	if err := json.Unmarshal(text, traveller.Interface()); err != nil {
		return nil, err
	}
	if op, ok := reflect.TypeAssert[operation](traveller.Elem()); ok {
		return op, nil
	}
	return commandOp{traveller.Elem().Interface().(lifecycle.Command)}, nil
}

// farView is a view on its way. A part's own JSON leaves its text out.
type farView struct {
	State           *lifecycle.State
	Draft           []session.Delta `json:",omitempty"`
	Stuck, Homeless bool            `json:",omitempty"`
	Node            string
}

func (v view) MarshalJSON() ([]byte, error) {
	far := farView{State: v.state, Stuck: v.stuck, Homeless: v.homeless, Node: v.node}
	for _, p := range v.draft {
		far.Draft = append(far.Draft, session.Delta{PartRef: p.PartRef, Text: p.Text})
	}
	return store.Marshal(far)
}

func (v *view) UnmarshalJSON(text []byte) error {
	var far farView
	err := json.Unmarshal(text, &far)
	*v = view{state: far.State, stuck: far.Stuck, homeless: far.Homeless, node: far.Node}
	for _, p := range far.Draft {
		v.draft = append(v.draft, lifecycle.Part{PartRef: p.PartRef, Text: p.Text})
	}
	return err
}
