package disk

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

const (
	// answerTimeout is how long a node waits for the others to measure.
	answerTimeout = 3 * time.Second
	// A node tells the others unasked once its part has changed by one in this many of the limit.
	tellShare = 100
)

// shared is a user's record. A single node writes none.
type shared struct {
	// Asked counts the requests for all nodes to measure.
	Asked int64 `json:"asked,omitempty"`
	// Nodes has the part of each, by its address.
	Nodes map[string]part `json:"nodes,omitempty"`
}

type part struct {
	session.Disk
	// Answered is Asked as it was when the measurement began.
	Answered int64 `json:"answered,omitempty"`
}

// plusOthers adds the parts of the nodes that are up. Nobody could free what is on any other.
func (s shared) plusOthers(d session.Disk, others []string) session.Disk {
	for _, address := range others {
		p := s.Nodes[address]
		d.Checkouts += p.Checkouts
		d.Checkpoints += p.Checkpoints
		d.Homes += p.Homes
		d.Outputs += p.Outputs
	}
	return d
}

func (qs *Quotas) readShared(user string) (shared, error) {
	if qs.o.Address == "" {
		return shared{}, nil
	}
	r, err := qs.table.Get(identity.UserOf(user))
	if errors.Is(err, session.ErrNotFound) {
		return shared{}, nil
	}
	return r.Value, err
}

func (qs *Quotas) change(ctx context.Context, user string, edit func(*shared)) (shared, error) {
	if _, _, err := qs.table.Create(ctx, identity.UserOf(user), shared{}); err != nil {
		return shared{}, err
	}
	r, err := qs.table.Update(ctx, identity.UserOf(user), func(s *shared) error {
		edit(s)
		return nil
	})
	return r.Value, err
}

// tellOthers stores this node's part, if that was asked for or has changed enough.
func (qs *Quotas) tellOthers(ctx context.Context, user string, known shared, here session.Disk, limit int64) error {
	told := known.Nodes[qs.o.Address]
	changed := max(here.Used()-told.Used(), told.Used()-here.Used()) > limit/tellShare
	if qs.o.Address == "" || (told.Answered == known.Asked && !changed) {
		return nil
	}
	others := qs.o.Others()
	_, err := qs.change(ctx, user, func(s *shared) {
		nodes := map[string]part{qs.o.Address: {Disk: here, Answered: known.Asked}}
		maps.DeleteFunc(s.Nodes, func(address string, _ part) bool { return !slices.Contains(others, address) })
		maps.Copy(nodes, s.Nodes)
		s.Nodes = nodes
	})
	return err
}

// askOthers has the other nodes measure a user, and waits a while for that.
func (qs *Quotas) askOthers(ctx context.Context, user string) error {
	others := qs.o.Others()
	if len(others) == 0 {
		return nil
	}
	changed, stop := qs.table.Watch(identity.UserOf(user))
	defer stop()
	s, err := qs.change(ctx, user, func(s *shared) { s.Asked++ })
	asked := s.Asked
	timeout := time.After(answerTimeout)
	for err == nil && slices.ContainsFunc(others, func(address string) bool { return s.Nodes[address].Answered < asked }) {
		select {
		case <-changed:
			s, err = qs.readShared(user)
		case <-timeout:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return err
}

// Run answers the other nodes until ctx ends, and then waits for the measuring to end.
func (qs *Quotas) Run(ctx context.Context) {
	seen := map[string]uint64{}
	for ctx.Err() == nil {
		select {
		case <-qs.changed:
			qs.follow(ctx, seen)
		case <-ctx.Done():
		}
	}
	qs.mu.Lock()
	qs.closed = true
	qs.mu.Unlock()
	qs.watchers.Wait()
}

// follow acts on the records that have changed since the versions in seen.
func (qs *Quotas) follow(ctx context.Context, seen map[string]uint64) {
	records, err := qs.table.List(record.Query{})
	if err != nil {
		qs.o.Log.Warn("cannot read what other nodes have measured", zap.Error(err))
	}
	for _, r := range records {
		if seen[r.ID] == r.Version {
			continue
		}
		seen[r.ID] = r.Version
		user := identity.Caller{User: r.ID}.Owner()
		qs.Latest(user)
		if r.Value.Nodes[qs.o.Address].Answered < r.Value.Asked {
			// After an error the asker goes by this node's last word.
			qs.watchers.Go(func() { _, _ = qs.measure(ctx, qs.of(user)) })
		}
	}
}

// EraseUser removes what is stored of a user's disk. It can be repeated.
func (qs *Quotas) EraseUser(ctx context.Context, id string) error {
	return qs.table.Delete(ctx, id, nil)
}
