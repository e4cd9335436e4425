package users

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/record"
)

const (
	// pollInterval is how often a node makes sure that it has missed no change, while a token's stream is open.
	pollInterval = 250 * time.Millisecond
	// syncTimeout is how long a caller waits for that. It is enough for the log to elect a leader.
	syncTimeout = 8 * time.Second
)

var errNoSync = fmt.Errorf("%w: this node cannot reach the cluster's log to read the users", session.ErrUnavailable)

// view is all users at one moment. It never changes.
type view struct {
	all  []User
	byID map[string]*entry
	// byHash has the tokens.
	byHash map[string]Access
	// digest is the same on all nodes that have the same versions of the records.
	digest string
}

type entry struct {
	stored
	version uint64
	rights  Rights
}

// memory is what keeps a registry's view current.
type memory struct {
	// confirmed is a time before which no change was acknowledged that the view lacks.
	confirmed atomic.Pointer[time.Time]
	// wake is for [Registry.Run].
	wake await.Flag

	// outdated is raised while the view lacks a change that this node has published.
	outdated await.Flag
	// loadMu is held from lowering outdated until the view has the change.
	loadMu sync.Mutex
	peers  atomic.Pointer[Peers]

	roundMu sync.Mutex
	// round is the one under way, or else the last.
	round *round
}

// round is one attempt to make the view current. Callers that wait together share it.
type round struct {
	began time.Time
	// done is closed once err is set.
	done chan struct{}
	err  error
}

func (r *Registry) initMemory() {
	// Both watches last as long as the store does.
	r.wake, _ = r.table.Watch("")
	r.outdated, _ = r.table.Watch("")
	r.outdated.Raise()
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
		err := r.Sync(ctx)
		if err == nil && !r.hasStreams() {
			again = nil
		}
	}
}

// Sync returns once this node's memory has every change that was acknowledged before the call.
func (r *Registry) Sync(ctx context.Context) error {
	_, err := r.viewSince(ctx, time.Now())
	return err
}

// viewSince returns a view with every change that was acknowledged before since.
func (r *Registry) viewSince(ctx context.Context, since time.Time) (*view, error) {
	if at := r.confirmed.Load(); at != nil && at.After(since) {
		return r.view.Load(), nil
	}
	if r.options.CatchUp != nil {
		timed, cancel := context.WithTimeoutCause(ctx, syncTimeout, errNoSync)
		defer cancel()
		ctx = timed
	}
	for {
		round, lateEnough := r.roundSince(since)
		select {
		case <-round.done:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if lateEnough {
			return r.view.Load(), round.err
		}
	}
}

// roundSince returns a round that has begun after since, or else the earlier one that must end first.
func (r *Registry) roundSince(since time.Time) (_ *round, lateEnough bool) {
	r.roundMu.Lock()
	defer r.roundMu.Unlock()
	if last := r.round; last != nil {
		if last.began.After(since) {
			return last, true
		}
		select {
		case <-last.done:
		default:
			return last, false
		}
	}
	next := &round{began: time.Now(), done: make(chan struct{})}
	r.round = next
	// It has a goroutine of its own, since catching up cannot be cancelled and its callers can.
	go func() {
		defer close(next.done)
		next.err = r.sync(next.began)
	}()
	return next, true
}

func (r *Registry) sync(began time.Time) error {
	if r.options.CatchUp != nil {
		if err := r.catchUp(); err != nil {
			return err
		}
	}
	if _, err := r.latest(); err != nil {
		return err
	}
	r.confirmed.Store(&began)
	r.extendStreams()
	return nil
}

// latest returns a view with every change that this node has published. It needs no quorum, and
// fails while the node has not joined.
func (r *Registry) latest() (*view, error) {
	r.loadMu.Lock()
	defer r.loadMu.Unlock()
	select {
	case <-r.outdated:
		if err := r.load(); err != nil {
			r.outdated.Raise()
			return nil, err
		}
	default:
	}
	return r.view.Load(), nil
}

// remembered returns the view as it is, and reads the users only if there is none yet.
func (r *Registry) remembered() (*view, error) {
	if v := r.view.Load(); v != nil {
		return v, nil
	}
	return r.latest()
}

// load reads all users from this node's copy, and tells those whom a change may touch.
func (r *Registry) load() error {
	records, err := r.table.List(record.Query{Local: true})
	if err != nil {
		return err
	}
	v := &view{byID: map[string]*entry{builtIn.ID: r.entryOf(stored{User: builtIn})}, byHash: map[string]Access{}}
	digest := sha256.New()
	for _, rec := range records {
		fmt.Fprintln(digest, rec.ID, rec.Version)
		e := r.entryOf(rec.Value)
		e.version = rec.Version
		v.byID[e.ID] = e
		for _, t := range e.Tokens {
			v.byHash[t.Hash] = Access{User: e.ID, Admin: e.rights.Admin, Token: t.Token, hash: t.Hash}
		}
	}
	v.digest = hex.EncodeToString(digest.Sum(nil))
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
