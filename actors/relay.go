package actors

import (
	"context"

	"github.com/troupe/troupe/actors/internal/lifecycle"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/port"
)

// relayed is a host as its connection to a relay sees it.
type relayed struct{ host *Host }

// Relayed is for Troupe's own server, which alone can name its argument.
func (h *Host) Relayed(port.Key) port.Relayed { return relayed{h} }

func (r relayed) Adopt(ctx context.Context, id, title string) error {
	return r.host.command(ctx, id, lifecycle.Adopt{Title: title})
}

func (r relayed) SyncTitle(ctx context.Context, id string, unsynced uint64, outcome session.TitleSynced) error {
	return r.host.command(ctx, id, lifecycle.SyncTitle{Unsynced: unsynced, TitleSynced: outcome})
}

func (r relayed) Register(ctx context.Context, id string, with session.Registered) error {
	return r.host.command(ctx, id, lifecycle.Register(with))
}

func (r relayed) Detach(ctx context.Context, id string) error {
	return r.host.command(ctx, id, lifecycle.Detach{})
}

func (r relayed) Unsynced(after session.Info, limit int) ([]session.Info, error) {
	return r.host.reader().Unsynced(after, limit)
}

func (r relayed) ToForget(relay string, limit int) ([]string, error) {
	return r.host.store.ToForget(relay, limit)
}

func (r relayed) Forgotten(id string) error { return r.host.store.Forgotten(id) }

func (r relayed) Activities() (map[string]port.Activity, error) { return r.host.reader().Activities() }

func (r relayed) Moment(ctx context.Context, id string, visit func(session.Message) bool) (port.Moment, error) {
	return r.host.reader().Moment(ctx, id, visit)
}
