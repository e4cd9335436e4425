package users

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/record"
)

// pollInterval is how often a node makes sure that it has missed no change, while a token's stream is open.
const pollInterval = 250 * time.Millisecond

// view is all users at one moment. It never changes.
type view struct {
	all  []User
	byID map[string]*entry
	// byHash has the tokens.
	byHash map[string]Access
}

type entry struct {
	stored
	rights Rights
}

// memory is what keeps a registry's view current.
type memory struct {
	// confirmed is a time before which no change was acknowledged that the view lacks.
	confirmed atomic.Pointer[time.Time]
	// wake is for [Registry.Run].
	wake await.Flag

	// turn is held for a sync, and guards the rest. It is a channel so that a caller can give up.
	turn chan struct{}
	// outdated is raised while the view lacks a change that this node has published.
	outdated await.Flag
	// lastSync is when the last sync began, and lastErr what came of it.
	lastSync time.Time
	lastErr  error
}

func (r *Registry) initMemory() {
	// Both watches last as long as the store does.
	r.wake, _ = r.table.Watch("")
	r.outdated, _ = r.table.Watch("")
	r.outdated.Raise()
	r.turn = make(chan struct{}, 1)
}

// Run takes in other nodes' changes until ctx ends.
func (r *Registry) Run(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-r.wake:
		case <-again:
		case <-ctx.Done():
			return
		}
		again = time.After(pollInterval)
		// A sync may wait seconds for a quorum, and must not keep the host from closing.
		synced := make(chan error, 1)
		go func() { synced <- r.Sync(ctx) }()
		select {
		case err := <-synced:
			if err == nil && !r.hasStreams() {
				again = nil
			}
		case <-ctx.Done():
			return
		}
	}
}

// Sync returns once this node's memory has every change that was acknowledged before the call.
func (r *Registry) Sync(ctx context.Context) error {
	_, err := r.viewSince(ctx, time.Now())
	return err
}

// viewSince returns a view with every change that was acknowledged before since. Callers that
// wait together share one sync.
func (r *Registry) viewSince(ctx context.Context, since time.Time) (*view, error) {
	if at := r.confirmed.Load(); at != nil && at.After(since) {
		return r.view.Load(), nil
	}
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !r.lastSync.After(since) {
		r.lastSync = time.Now()
		r.lastErr = r.sync(r.lastSync)
	}
	return r.view.Load(), r.lastErr
}

func (r *Registry) sync(began time.Time) error {
	if r.options.CatchUp != nil {
		if err := r.options.CatchUp(); err != nil {
			return err
		}
	}
	select {
	case <-r.outdated:
		if err := r.load(); err != nil {
			r.outdated.Raise()
			return err
		}
	default:
	}
	r.confirmed.Store(&began)
	r.extendStreams()
	return nil
}

// load reads all users, and tells those whom a change may touch.
func (r *Registry) load() error {
	records, err := r.table.List(record.Query{})
	if err != nil {
		return err
	}
	v := &view{byID: map[string]*entry{builtIn.ID: r.entryOf(stored{User: builtIn})}, byHash: map[string]Access{}}
	for _, rec := range records {
		e := r.entryOf(rec.Value)
		v.byID[e.ID] = e
		for _, t := range e.Tokens {
			v.byHash[t.Hash] = Access{User: e.ID, Admin: e.rights.Admin, Token: t.Token, hash: t.Hash}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(v.byID)) {
		v.all = append(v.all, v.byID[id].User)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.view.Store(v)
	for h := range r.holds {
		h.check(v)
	}
	for changed := range r.watchers {
		changed.Raise()
	}
	return nil
}

func (r *Registry) entryOf(s stored) *entry { return &entry{stored: s, rights: r.RightsOf(s.User)} }
