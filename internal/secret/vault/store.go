package vault

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
	"github.com/troupe/troupe/internal/secret"
)

// lockedRetry is how often a locked secret is tried again, since its key may have been put in place.
const lockedRetry = time.Second

// Options are what a [Store] needs. All are required.
type Options struct {
	Records *record.Store
	Keys    secret.Keys
	// Host has the host's own secrets and environment.
	Host *secret.List
	// IsMember reports whether an owner is not an admin at the moment. It must not block.
	IsMember func(owner string) bool
	Clock    clock.Clock
}

// A Store holds every user's secrets. It is safe for concurrent use.
type Store struct {
	o      Options
	table  *record.Table[stored]
	sealer *secret.Sealer
	// accounts has an *account for each owner whose secrets this node has needed.
	accounts sync.Map
	rotating sync.Mutex
}

// stored is the record of one user's secrets.
type stored struct {
	Secrets []sealed `json:"secrets"`
}

type sealed struct {
	Entry
	Sealed string `json:"sealed"`
}

// An account is what this node has in memory of one user's secrets.
type account struct {
	list *secret.List

	// mu is held to read the record.
	mu      sync.Mutex
	changed await.Flag // nil until the first read
	set     *Set
	fresh   bool
	readAt  time.Time
}

// New returns a store. It reads nothing, and starts nothing.
func New(o Options) *Store {
	rings := ringStore{record.NewTable(o.Records, record.Kind[secret.Ring]{Name: "keyring"})}
	return &Store{
		o:      o,
		table:  record.NewTable(o.Records, record.Kind[stored]{Name: "secrets"}),
		sealer: secret.NewRingSealer(o.Keys, rings),
	}
}

// Sealer returns the host's one sealer.
func (s *Store) Sealer() *secret.Sealer { return s.sealer }

func (s *Store) account(owner string) *account {
	id := identity.UserOf(owner)
	found, ok := s.accounts.Load(id)
	if !ok {
		isMember := func() bool { return id != identity.BuiltIn && s.o.IsMember(owner) }
		found, _ = s.accounts.LoadOrStore(id, &account{list: s.o.Host.ForUser(isMember)})
	}
	return found.(*account)
}

// Of returns a user's secrets. It reads the journal only the first time, after a change, and
// while one of them is locked.
func (s *Store) Of(owner string) (*Set, error) {
	a := s.account(owner)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.changed == nil {
		a.changed, _ = s.table.Watch(identity.UserOf(owner)) // It lasts as long as the store.
	}
	select {
	case <-a.changed:
		a.fresh = false
	default:
	}
	if a.fresh && (!a.set.hasLocked() || s.o.Clock.Now().Sub(a.readAt) < lockedRetry) {
		return a.set, nil
	}
	set, err := s.read(owner)
	if err != nil {
		return nil, fmt.Errorf("read the user's secrets: %w", err)
	}
	if a.set == nil || !a.set.equal(set) {
		a.list.SetOwn(set.own()) // A value is redacted before anybody can use it.
		a.set = set
	}
	a.fresh = true
	a.readAt = s.o.Clock.Now()
	return a.set, nil
}

// Reload is [Store.Of] with every change that any node has acknowledged.
func (s *Store) Reload(owner string) (*Set, error) {
	a := s.account(owner)
	a.mu.Lock()
	a.fresh = false
	a.mu.Unlock()
	return s.Of(owner)
}

func (s *Store) read(owner string) (*Set, error) {
	r, err := s.table.Get(identity.UserOf(owner))
	if err != nil && !errors.Is(err, session.ErrNotFound) {
		return nil, err
	}
	set := &Set{values: map[string]string{}}
	for _, e := range r.Value.Secrets {
		value, err := s.sealer.Open(e.Sealed, e.purpose(owner))
		if errors.Is(err, session.ErrUnavailable) {
			return nil, err
		}
		e.Locked = err != nil
		if !e.Locked {
			set.values[e.ID] = value
		}
		set.entries = append(set.entries, e.Entry)
	}
	return set, nil
}

// Secrets returns the list that redacts a user's output, with their secrets and the host's. It
// may read the journal, as [Store.Of] does. What comes with that user's requests, such as the
// token in a repository's URL, is added here and never to the host's list.
func (s *Store) Secrets(owner string) *secret.List {
	_, _ = s.Of(owner) // What cannot be read is given to no command either.
	return s.Loaded(owner)
}

// Loaded is [Store.Secrets] for those who must not block. It is always the same list, and is
// brought up to date by whoever uses the user's secrets.
func (s *Store) Loaded(owner string) *secret.List { return s.account(owner).list }

// EraseUser deletes all of a user's secrets. It can be repeated.
func (s *Store) EraseUser(ctx context.Context, id string) error { return s.table.Delete(ctx, id, nil) }
