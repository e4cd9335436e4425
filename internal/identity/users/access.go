package users

import (
	"context"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/lag"
	"github.com/troupe/troupe/internal/identity/token"
)

// A node that may have missed a revocation cannot wait to hear of it. So it lets a request in only
// if it has lately made sure that it has missed none, and keeps a stream only while it goes on doing so.
const (
	maxRequestLag = 500 * time.Millisecond
	maxStreamLag  = 1700 * time.Millisecond
)

var (
	errRoleChanged = fmt.Errorf("%w: the user's role has changed during the request", session.ErrUnavailable)
	errBehind      = fmt.Errorf("%w: this node cannot tell whether the token has been revoked", session.ErrUnavailable)
)

// Access is what a token has let in.
type Access struct {
	// User is the user's id.
	User  string
	Admin bool
	Token Token

	hash string
}

// Authenticate returns whom a secret stands for. Otherwise it gives [token.ErrUnknown], or
// [session.ErrUnavailable] if this node cannot tell. With [token.ErrExpired] it still says whose the token was.
func (r *Registry) Authenticate(ctx context.Context, secret string) (Access, error) {
	hash := token.Hash(secret)
	now := time.Now()
	v, err := r.viewSince(ctx, now.Add(-maxRequestLag))
	if err == nil && v.byHash[hash].User == "" {
		v, err = r.viewSince(ctx, now) // Another node may have just made it.
	}
	if err != nil {
		return Access{}, err
	}
	a, found := v.byHash[hash]
	switch {
	case !found:
		return Access{}, token.ErrUnknown
	case a.Token.Expired(now):
		return a, token.ErrExpired
	}
	return a, nil
}

// hold is a request under way, which ends with its access.
type hold struct {
	hash   string
	admin  bool
	stream bool
	end    context.CancelCauseFunc
}

func (h *hold) check(v *view) {
	a, found := v.byHash[h.hash]
	switch {
	case !found:
		h.end(token.ErrUnknown)
	case a.Admin != h.admin:
		h.end(errRoleChanged)
	}
}

// Hold returns a context that ends when the token is revoked or expires, or its user is removed
// or gets another role. The cause is one of [Registry.Authenticate]'s errors. The context of a
// stream, which may last for ever, also ends when this node cannot tell. The caller must release it.
func (r *Registry) Hold(ctx context.Context, a Access, stream bool) (held context.Context, release func()) {
	held, end := context.WithCancelCause(ctx)
	h := &hold{hash: a.hash, admin: a.Admin, stream: stream && r.options.CatchUp != nil, end: end}
	var expiry *time.Timer
	if !a.Token.Expires.IsZero() {
		expiry = time.AfterFunc(time.Until(a.Token.Expires), func() { end(token.ErrExpired) })
	}
	r.addHold(h)
	return held, func() {
		r.removeHold(h)
		if expiry != nil {
			expiry.Stop()
		}
		end(nil)
	}
}

func (r *Registry) addHold(h *hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds[h] = true
	h.check(r.view.Load()) // It may have changed since the token was looked up.
	if h.stream {
		r.streams++
		r.setWatchdog()
		r.wake.Raise()
	}
}

func (r *Registry) removeHold(h *hold) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.holds, h)
	if h.stream {
		r.streams--
	}
}

func (r *Registry) hasStreams() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.streams > 0
}

// extendStreams follows a sync that has succeeded.
func (r *Registry) extendStreams() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streams > 0 {
		r.setWatchdog()
	}
}

// setWatchdog needs mu. A process that was paused gets the time for one more sync.
func (r *Registry) setWatchdog() {
	left := max(maxStreamLag-time.Since(*r.confirmed.Load()), pollInterval)
	if r.watchdog == nil {
		r.watchdog = lag.AfterFunc(left, r.endStreams)
	} else {
		r.watchdog.Reset(left)
	}
}

func (r *Registry) endStreams() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for h := range r.holds {
		if h.stream {
			h.end(errBehind)
		}
	}
}
