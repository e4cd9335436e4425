// Package uplink is a host's end of the relay protocol: it dials a relay, claims
// the host's sessions, forwards their events, carries out viewers' commands and
// keeps titles in step.
//
// It guarantees:
//  1. What must outlive a connection is in the journal, so [Run] may be ended at
//     any moment and started again, on any node of a cluster.
//  2. After a sync frame, a viewer gets every later event exactly once.
//  3. A title from the relay is never reported back, and any other is reported
//     until it is accepted, refused for good or superseded.
//  4. The token is in no log line and no error.
//  5. The relay learns of no session but the built-in admin's.
//
// Callers must make sure that only one Run at a time serves a host, or a cluster.
package uplink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/relay/wire"
)

type uplink struct {
	Options
	host    Sessions
	relayed port.Relayed
	offer   *directory.Offer
	relay   *client
	// end makes Run return, and work holds what it waits for.
	end  context.CancelFunc
	work sync.WaitGroup

	link       link
	heartbeats heartbeats
	feed       feed
	commands   commands
	titles     titles
	// attached has the ids of an interactive host's sessions.
	attached sync.Map
	// creating has the ids of sessions that viewers must not see until the relay has registered them.
	creating sync.Map
}

// Run keeps h connected to the relay, through any outage. It returns nil when ctx
// ends, h closes, or an interactive host has no session left. An error means that
// the options are wrong, or that the relay has turned the host away for good.
func Run(ctx context.Context, h Host, o Options) error {
	if err := o.Check(); err != nil {
		return err
	}
	if o.Directory == "" {
		o.Directory, _ = os.Getwd() // Without one, sessions start only from others.
	}
	o.URL = strings.TrimRight(o.URL, "/")
	o.Timing = cmp.Or(o.Timing, defaultTiming)
	o.Logger = cmp.Or(o.Logger, zap.NewNop())
	ctx = identity.With(ctx, identity.Caller{Kind: identity.Viewer})
	u := &uplink{Options: o, host: h.Sessions, relayed: h.Relayed, offer: h.Offer, relay: newClient(o.URL, o.Token)}
	defer u.relay.http.CloseIdleConnections()
	u.feed.ancestors = u.host.Ancestors
	u.feed.grown = await.NewFlag()
	u.link.opened = make(chan struct{})
	u.heartbeats.changed = await.NewFlag()
	u.titles.due = await.NewFlag()
	if u.interactive() {
		u.attached.Store(o.Session, nil)
		if info, err := u.host.Info(ctx, o.Session); err == nil && info.Parent != "" {
			return fmt.Errorf("a relay takes only root sessions, and %s is a child of %s", info.ID, info.Parent)
		}
	}

	ctx, u.end = context.WithCancel(ctx)
	defer u.work.Wait()
	defer u.end()
	stopWatching := u.host.Watch("", u.observe)
	defer stopWatching()
	stopGaps := u.host.OnGap(func(string) { u.feed.resubscribe() })
	defer stopGaps()
	u.work.Go(func() { u.forwardEvents(ctx) })
	u.work.Go(func() { u.syncTitles(ctx) })
	u.work.Go(func() {
		select {
		case <-u.host.Closing():
			u.end()
		case <-ctx.Done():
		}
	})
	return u.stayConnected(ctx)
}

func (u *uplink) interactive() bool { return u.Session != "" }

// observe queues events for viewers, and notes what they change. It runs inside the sessions' actors.
func (u *uplink) observe(events []session.Event) {
	u.feed.add(events)
	for _, e := range events {
		switch e.Data.(type) {
		case session.Changed, session.Titled, session.Registered, session.Deleted:
			u.titles.due.Raise()
			u.heartbeats.changed.Raise()
		case session.Created, session.Seeded, session.Detached, session.Switched,
			session.ExecutionStarted, session.ExecutionEnded, session.Cancelled, session.Held,
			session.StepStarted, session.CompactionStarted, session.RetryScheduled, session.Asked, session.Answered:
			u.heartbeats.changed.Raise()
		}
	}
}

// offered reports whether viewers may reach a root session and its descendants. The relay's
// account is the built-in admin's, so it gets nothing of any other user.
func (u *uplink) offered(root session.Info) bool {
	if root.User != "" {
		return false
	}
	_, attached := u.attached.Load(root.ID)
	_, creating := u.creating.Load(root.ID)
	if u.interactive() && !attached {
		return false
	}
	return !creating && !root.Remote.Detached && len(root.ID) <= wire.MaxID
}

var errNotOwned = errors.New("session not owned by this CLI")

// owned returns a session that viewers may reach, and the id of its root.
func (u *uplink) owned(ctx context.Context, id string) (info session.Info, rootID string, err error) {
	info, err = u.host.Info(ctx, id)
	root := info
	for err == nil && root.Parent != "" {
		root, err = u.host.Info(ctx, root.Parent)
	}
	switch {
	case errors.Is(err, session.ErrNotFound), err == nil && !u.offered(root):
		err = errNotOwned
	case err != nil:
		err = fmt.Errorf("read the session: %w", err)
	}
	return info, root.ID, err
}
