package actors

import (
	"context"
	"io"
	"iter"

	"github.com/troupe/troupe/actors/internal/feed"
	"github.com/troupe/troupe/actors/internal/relayed"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
)

// servicePorts returns what the services in [Options] get of the host.
func (h *Host) servicePorts(journal port.Journal) service.Ports {
	return service.Ports{
		Vitals:   h.parts.Vitals.Read,
		Redact:   h.parts.Secrets.Redact,
		Journal:  journal,
		Replay:   h.parts.Store.Replay,
		Sessions: h.apiSessions(),
		Relayed:  h.relayed(),
		Offer:    h.parts.Offer,
		Leader:   h.parts.Cluster.Leader,
		Life:     h.parts.UntilClose,
		Settle:   h.parts.Supervisor.Settle,
		HandOver: func(ctx context.Context) error { return h.parts.Close(ctx, true) },
	}
}

func (h *Host) relayed() port.Relayed {
	return relayed.Sessions{Reader: h.parts.Read, Store: h.parts.Store, Command: h.command}
}

// apiSessions returns the sessions as the HTTP API and the relay reach them.
func (h *Host) apiSessions() httpapi.Sessions {
	return httpapi.Sessions{Reader: h.parts.Read, Streams: streams{h}, Control: h, History: h, Asking: h, Budgets: h}
}

// streams is [httpapi.Streams]. Unlike the host's own methods, it leaves blobs unread.
type streams struct{ host *Host }

func (s streams) Prompt(ctx context.Context, id string, p Prompt) (session.Item, error) {
	return s.host.prompt(ctx, id, p)
}

func (s streams) Watch(id string, f func([]session.Event)) (stop func()) {
	return s.host.parts.Hub.Listen(id, feed.Listener{Events: func(events []session.Event, _ bool) { f(events) }})
}

func (s streams) OnGap(f func(user string)) (stop func()) {
	return s.host.parts.Hub.Listen(feed.AllSessions, feed.Listener{Gap: f})
}

func (s streams) Subscribe(id string) httpapi.Subscription {
	return s.host.parts.Hub.Subscribe(s.host.parts.UntilClose.Done(), id, nil)
}

func (s streams) Log(ctx context.Context, id string, q LogQuery) iter.Seq2[session.Event, error] {
	return s.host.parts.Logs.Read(ctx, id, q)
}

func (s streams) OpenBlob(b session.Blob) io.Reader { return s.host.parts.Store.OpenBlob(b) }

func (s streams) Ancestors(id string) []string { return s.host.parts.Store.Ancestors(id) }
