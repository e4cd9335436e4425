// Package family does the work that spans sessions: it starts, polls, stops and erases
// subagents, bills their spending to their ancestors, and finds what a person must answer.
//
// No write spans two sessions, so each operation here is a series of requests that a crash
// can cut short. The package guarantees that each can be repeated: a subagent is started
// once, a charge is counted once, and a child never outlives its parent's deletion.
package family

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/op"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/persistence"
)

// retryDelay is the pause before a session that could not be reached is asked again.
const retryDelay = 250 * time.Millisecond

// Env is what both [Family] and [Budgets] need of their host.
type Env struct {
	Sessions op.Sessions
	Store    *store.Store
	Reader   *read.Reader
	Audit    *audit.Log
	Clock    clock.Clock
	Log      *zap.Logger
	// Closing ends when the host begins to close.
	Closing context.Context
	// Leaving reports whether the host is closing, or is handing its sessions to other nodes.
	Leaving func() bool
}

func (e Env) now() session.Millis { return session.Millis(e.Clock.Now().UnixMilli()) }

// liveInfo describes a session. One that is being deleted counts as not found.
func (e Env) liveInfo(ctx context.Context, id string) (session.Info, error) {
	view, err := e.Reader.View(ctx, id)
	if err != nil {
		return session.Info{}, err
	}
	if view.State.Deleting {
		return session.Info{}, fmt.Errorf("%w: %s", session.ErrNotFound, id)
	}
	return view.State.Info, nil
}

func (e Env) checkOpen() error {
	if e.Closing.Err() != nil {
		return op.ErrClosing
	}
	return nil
}

// command has a session decide cmd, unless the host is closing.
func (e Env) command(ctx context.Context, id string, cmd lifecycle.Command) error {
	if err := e.checkOpen(); err != nil {
		return err
	}
	return op.Do(ctx, e.Sessions, id, cmd)
}

// children returns the ids of a session's children.
func (e Env) children(id string) ([]string, error) { return e.listed(store.ChildrenOf(id)) }

// listed returns the ids of the sessions in one of the store's lists.
func (e Env) listed(scope string) ([]string, error) {
	var ids []string
	err := e.Store.List(persistence.ListQuery{Scope: scope}, func(info session.Info) bool {
		ids = append(ids, info.ID)
		return true
	})
	return ids, err
}

// Options are the dependencies of a [Family].
type Options struct {
	Env
	Budgets   *Budgets
	Approvals *store.Approvals
	Hub       *feed.Hub

	Router     interface{ MayArriveLate() bool }
	Ownership  interface{ Transferable() bool }
	Membership interface{ Ready() error }

	// Drained ends when the closing host has finished its drain.
	Drained context.Context
	// Ready returns why the host takes no new work, or nil.
	Ready func() error
	// Offer locates the directory of a new session.
	Offer *directory.Offer
	// ForgetSchedules removes the schedules of a session.
	ForgetSchedules func(ctx context.Context, id string) error
	// NoteDeleted keeps the id of a session for its user.
	NoteDeleted func(context.Context, session.Info) error
	// ForgetTask ends the task of a session, if it has one, and frees what that has made.
	ForgetTask func(context.Context, session.Info) error
	// ForgetSandbox removes an erased session's private home and temporary folder.
	ForgetSandbox func(id string)
	// Outputs loses an erased session's files, and keeps the whole of a subagent's long answer.
	Outputs *outputs.Store
	// MaxTaskBytes bounds a subagent's task, and MaxResultBytes the text that it returns.
	MaxTaskBytes, MaxResultBytes int
}

// Family manages the parents and children among a host's sessions. It is safe for concurrent use.
type Family struct{ Options }

// New returns a Family. Every field of o is required.
func New(o Options) *Family { return &Family{Options: o} }

// withCancelOn returns a context that also ends when other does.
func withCancelOn(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(other, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
