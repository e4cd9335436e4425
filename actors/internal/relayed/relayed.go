// Package relayed gives a host's connection to a relay what it needs beyond the host's public
// methods. It changes a session only by a journaled command, and none once the host is closing.
package relayed

import (
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/internal/read"
	"github.com/troupe/troupe/actors/internal/store"
	"github.com/troupe/troupe/actors/session"
)

// Sessions implements [port.Relayed], which documents the methods.
type Sessions struct {
	*read.Reader
	Store   *store.Store
	Command func(ctx context.Context, id string, cmd lifecycle.Command) error
}

func (s Sessions) Adopt(ctx context.Context, id, title string) error {
	return s.Command(ctx, id, lifecycle.Adopt{Title: title})
}

func (s Sessions) SyncTitle(ctx context.Context, id string, unsynced uint64, outcome session.TitleSynced) error {
	return s.Command(ctx, id, lifecycle.SyncTitle{Unsynced: unsynced, TitleSynced: outcome})
}

func (s Sessions) Register(ctx context.Context, id string, with session.Registered) error {
	return s.Command(ctx, id, lifecycle.Register(with))
}

func (s Sessions) Detach(ctx context.Context, id string) error {
	return s.Command(ctx, id, lifecycle.Detach{})
}

func (s Sessions) ToForget(relay string, limit int) ([]string, error) {
	return s.Store.ToForget(relay, limit)
}

func (s Sessions) Forgotten(id string) error { return s.Store.Forgotten(id) }
