package users

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/record"
)

// ErrNoUser says that nobody has a name or an id.
var ErrNoUser = errors.New("no such user")

// builtIn is the password's holder, who has a record only once something is set for them.
var builtIn = User{ID: identity.BuiltIn, Name: identity.BuiltIn, Role: Admin}

// Options configure a registry.
type Options struct {
	Records *record.Store
	// CatchUp, if other nodes may change the records, returns once all their changes have been published here.
	CatchUp  func() error
	Defaults Defaults
}

// Registry is a host's users. It is safe for concurrent use. Wherever it takes an id, the
// empty owner stands for the built-in admin. What it returns must not be changed.
type Registry struct {
	options Options
	table   *record.Table[stored]
	// view is nil until the records have been read.
	view atomic.Pointer[view]
	memory

	mu       sync.Mutex
	watchers map[await.Flag]bool
	holds    map[*hold]bool
	// streams counts the holds that watchdog ends if this node falls behind. That is nil until there is one.
	streams  int
	watchdog *lag.Timer
}

// stored is a user's record. It has the tokens too, so that one write revokes any number of them.
type stored struct {
	User
	Tokens []storedToken `json:"tokens,omitempty"`
}

// keyOf returns the id of a user's record. It is in lower case, so that names cannot differ in case alone.
func keyOf(id string) string { return strings.ToLower(identity.UserOf(id)) }

// New returns the registry in a store. It reads nothing.
func New(o Options) *Registry {
	r := &Registry{
		options:  o,
		table:    record.NewTable(o.Records, record.Kind[stored]{Name: "user"}),
		watchers: map[await.Flag]bool{},
		holds:    map[*hold]bool{},
	}
	r.initMemory()
	return r
}

// Rights returns what a user may do now. One who is removed or unknown gives
// [session.ErrForbidden], and a node that cannot tell gives [session.ErrUnavailable].
//
// It answers from memory, so work goes on without a quorum. Only a call for an id that this
// node has not heard of waits for the other nodes.
func (r *Registry) Rights(id string) (Rights, error) {
	e, err := r.byID(id)
	switch {
	case errors.Is(err, ErrNoUser):
		return Rights{}, fmt.Errorf("%w: there is no user %.70q", session.ErrForbidden, id)
	case err != nil:
		return Rights{}, err
	case e.Removed != nil:
		return Rights{}, fmt.Errorf("%w: the user %q has been removed", session.ErrForbidden, e.Name)
	}
	return e.rights, nil
}

// RightsOf applies the defaults to a user whom the caller has read.
func (r *Registry) RightsOf(u User) Rights { return r.options.Defaults.rightsOf(&u) }

// Get returns the user with an id, who may have been removed. It reads as [Registry.Rights] does.
func (r *Registry) Get(id string) (User, error) {
	e, err := r.byID(id)
	if err != nil {
		return User{}, err
	}
	return e.User, nil
}

func (r *Registry) byID(id string) (*entry, error) {
	id = identity.UserOf(id)
	if v, err := r.remembered(); err == nil && v.byID[id] != nil {
		return v.byID[id], nil
	}
	v, err := r.viewSince(context.Background(), time.Now())
	switch {
	case err != nil && id == builtIn.ID:
		return r.entryOf(stored{User: builtIn}), nil // The password works on a node that has not joined.
	case err != nil:
		return nil, err
	case v.byID[id] == nil:
		return nil, noUser(id)
	}
	return v.byID[id], nil
}

func noUser(name string) error { return fmt.Errorf("%w: %.70q", ErrNoUser, name) }

// List returns all users by id, with the built-in admin and those who have been removed. It has
// every change that was acknowledged before the call, as [Registry.Named] and [Registry.BoundTo] have.
func (r *Registry) List(ctx context.Context) ([]User, error) {
	v, err := r.viewSince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	return slices.Clone(v.all), nil
}

// Known is [Registry.List] from memory.
func (r *Registry) Known() ([]User, error) {
	v, err := r.remembered()
	if err != nil {
		return nil, err
	}
	return v.all, nil
}

// Named returns the user who has a name now, in any case, or [ErrNoUser].
func (r *Registry) Named(ctx context.Context, name string) (User, error) {
	return r.find(ctx, name, func(u *User) bool { return strings.EqualFold(u.Name, name) })
}

// BoundTo returns the present user whom an OIDC account signs in as, or [ErrNoUser].
func (r *Registry) BoundTo(ctx context.Context, issuer, subject string) (User, error) {
	return r.find(ctx, subject, func(u *User) bool { return subject != "" && u.Issuer == issuer && u.Subject == subject })
}

func (r *Registry) find(ctx context.Context, name string, matches func(*User) bool) (User, error) {
	all, err := r.List(ctx)
	if err != nil {
		return User{}, err
	}
	i := slices.IndexFunc(all, func(u User) bool { return u.Removed == nil && matches(&u) })
	if i < 0 {
		return User{}, noUser(name)
	}
	return all[i], nil
}

// Watch returns a flag that is raised once any node's change to any user is in this node's
// memory. Call it before the look-up whose result is to be kept fresh.
func (r *Registry) Watch() (changed await.Flag, stop func()) {
	changed = await.NewFlag()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers[changed] = true
	return changed, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watchers, changed)
	}
}
