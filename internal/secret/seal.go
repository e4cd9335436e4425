package secret

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// maxRetired bounds the retired keys that a [Ring] keeps. A rotation seals everything again,
// so only a value that was on its way during one needs them. A key file keeps as many.
const maxRetired = 64

var (
	// ErrOtherKey is a value that was sealed with a key that this node has not been given.
	ErrOtherKey = errors.New("sealed with a key that this host does not have")
	// ErrNoKey refuses a value that the other nodes of a cluster could not open.
	ErrNoKey = errors.New("the nodes share no key to encrypt secrets with; set " + KeyVariable + " to the same value on every node")
)

// A Ring is what the nodes must agree on about their keys. It is of no use without one of them.
type Ring struct {
	// Current is the id of the key that seals.
	Current string `json:"current"`
	// Retired has the keys before it, the oldest first, each sealed with the one that took its place.
	Retired []RetiredKey `json:"retired,omitempty"`
}

// A RetiredKey is a key that a rotation has replaced.
type RetiredKey struct {
	ID     string `json:"id"`
	Sealed string `json:"sealed"`
}

// A RingStore keeps the [Ring] where every node finds it.
type RingStore interface {
	// Ring returns the zero value if none has been stored.
	Ring() (Ring, error)
	// UpdateRing may call change more than once.
	UpdateRing(ctx context.Context, change func(*Ring)) error
}

// A Sealer encrypts the secrets that must be stored, with AES-GCM. It is safe for concurrent use.
type Sealer struct {
	keys  Keys
	store RingStore

	// fileMu is held to write the key file.
	fileMu sync.Mutex
	// opened holds every key that has been found, by its id.
	opened sync.Map
}

// NewSealer returns a Sealer with only one key, which derives from material.
func NewSealer(material string) *Sealer { return NewRingSealer(Keys{}.InCluster(material), nil) }

// NewRingSealer returns a host's Sealer. It reads nothing until it is used.
func NewRingSealer(keys Keys, store RingStore) *Sealer { return &Sealer{keys: keys, store: store} }

// Seal returns the key's id and the encrypted value, as text. It opens only for the same purpose.
func (s *Sealer) Seal(value, purpose string) (string, error) {
	k, err := s.current()
	if err != nil {
		return "", err
	}
	return k.seal(value, purpose), nil
}

// Open returns the value that [Sealer.Seal] was given. It writes nothing.
func (s *Sealer) Open(sealed, purpose string) (string, error) {
	id := keyIDOf(sealed)
	if _, found := s.opened.Load(id); !found {
		// An operator may have put the key in place since, or another node may have retired it.
		if _, _, err := s.load(); err != nil {
			return "", err
		}
	}
	k, found := s.opened.Load(id)
	if !found {
		return "", ErrOtherKey
	}
	return k.(key).open(sealed, purpose)
}

func keyIDOf(sealed string) string {
	id, _, _ := strings.Cut(sealed, ".")
	return id
}

// load reads this node's keys and the ring, and opens the retired keys that it can.
func (s *Sealer) load() (held []key, ring Ring, err error) {
	held, err = s.keys.read()
	if err != nil {
		return nil, Ring{}, err
	}
	for _, k := range held {
		s.opened.Store(k.id(), k)
	}
	if s.store != nil {
		ring, err = s.store.Ring()
	}
	for _, retired := range slices.Backward(ring.Retired) {
		successor, found := s.opened.Load(keyIDOf(retired.Sealed))
		if !found {
			continue
		}
		if derived, err := successor.(key).open(retired.Sealed, retiredPurpose); err == nil {
			s.opened.Store(retired.ID, key{derived: derived})
		}
	}
	return held, ring, err
}

// current returns the key that seals. If this node lacks that, as after a restore without it,
// its own takes over. What the other has sealed stays as it is, and opens again once that is back.
func (s *Sealer) current() (key, error) {
	held, ring, err := s.load()
	if err != nil {
		return key{}, err
	}
	i := slices.IndexFunc(held, func(k key) bool { return k.seals && k.id() == ring.Current })
	if i >= 0 {
		return held[i], nil
	}
	k, err := s.newest(false)
	if err != nil || s.store == nil {
		return k, err
	}
	return k, s.store.UpdateRing(context.Background(), func(r *Ring) { r.Current = k.id() })
}

// newest returns the first key that may seal. A node whose keys are in its file gets a new one
// if it has none, or if fresh is set.
func (s *Sealer) newest(fresh bool) (key, error) {
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	held, err := s.keys.read()
	if err != nil {
		return key{}, err
	}
	if s.keys.inFile() && (fresh || len(held) == 0) {
		return s.keys.add()
	}
	if len(held) == 0 || !held[0].seals {
		return key{}, ErrNoKey
	}
	return held[0], nil
}

// KeyStatus says which keys a node has, by their ids, which are no secret.
type KeyStatus struct {
	// Current is the key that seals. It is empty until something has been sealed.
	Current string
	// Held are this node's keys. The first is the one that a rotation moves to, unless InFile.
	Held []string
	// InFile says that the keys are in the data folder, where a rotation makes the next.
	InFile bool
}

// Status returns which keys this node has. It writes nothing.
func (s *Sealer) Status() (KeyStatus, error) {
	held, ring, err := s.load()
	status := KeyStatus{Current: ring.Current, InFile: s.keys.inFile()}
	for _, k := range held {
		status.Held = append(status.Held, k.id())
	}
	return status, err
}

// A Resealer returns a sealed value under the new key of a rotation. One that is under that
// already, is empty or cannot be opened comes back as it is.
type Resealer func(sealed, purpose string) string

// Rotate makes the newest key the one that seals, and has reseal replace all that is stored.
// Afterwards no other key is needed. The caller runs one at a time.
//
// Everything opens at every point of it, so after a crash or an error it is just run again:
//
//  1. A key file gets a new key, and keeps the others.
//  2. One write to the ring makes that key current, and stores the others sealed with it.
//  3. The values are sealed again.
//  4. The key file has the others only sealed with the new one.
func (s *Sealer) Rotate(ctx context.Context, reseal func(Resealer) error) (id string, err error) {
	next, err := s.newest(true)
	if err != nil {
		return "", err
	}
	held, _, err := s.load()
	if err != nil {
		return "", err
	}
	if err := s.store.UpdateRing(ctx, func(r *Ring) { r.retire(held, next) }); err != nil {
		return "", err
	}
	err = reseal(func(sealed, purpose string) string {
		if sealed == "" || keyIDOf(sealed) == next.id() {
			return sealed
		}
		value, err := s.Open(sealed, purpose)
		if err != nil {
			return sealed
		}
		return next.seal(value, purpose)
	})
	if err != nil {
		return "", fmt.Errorf("the new key is in use, but not all is sealed with it yet, so rotate again: %w", err)
	}
	s.fileMu.Lock()
	defer s.fileMu.Unlock()
	return next.id(), s.keys.retire(next)
}

// retiredPurpose is what a retired key is sealed for.
const retiredPurpose = "retired key"

// retire makes next the current key, through which all of held open.
func (r *Ring) retire(held []key, next key) {
	r.Current = next.id()
	for _, k := range slices.Backward(held) {
		if k.id() == next.id() {
			continue
		}
		// Moving it to the end keeps each key before the one that opens it.
		r.Retired = slices.DeleteFunc(r.Retired, func(old RetiredKey) bool { return old.ID == k.id() })
		r.Retired = append(r.Retired, RetiredKey{ID: k.id(), Sealed: next.seal(k.derived, retiredPurpose)})
	}
	r.Retired = r.Retired[max(0, len(r.Retired)-maxRetired):]
}
