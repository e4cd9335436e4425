package actors

import (
	"context"
	"fmt"
	"sync"

	"github.com/troupe/troupe/actors/internal/wiring"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/front/httpapi"
)

// Host runs the sessions of one data folder. It is safe for concurrent use.
type Host struct {
	parts wiring.Parts

	// api is nil until Handler is called.
	apiMu sync.Mutex
	api   *httpapi.Server
}

// Open opens a data folder, and goes on with the turns that it finds there.
func Open(o Options) (*Host, error) {
	deps := wiring.Dependencies{Clock: clock.System{}}
	if o.Services != nil {
		deps.FS = o.Services.FS
	}
	return open(o, deps)
}

func open(o Options, deps wiring.Dependencies) (*Host, error) {
	if o.DataDir == "" {
		return nil, fmt.Errorf("%w: Options.DataDir is empty", session.ErrInvalid)
	}
	tools, err := convertTools(o.Tools)
	if err != nil {
		return nil, err
	}
	h := &Host{}
	err = h.parts.Open(wiring.Options{
		DataDir:      o.DataDir,
		Config:       config.Source{File: o.ConfigFile, Inline: o.Config, Inherit: o.InheritConfig, Model: o.Model},
		Tools:        tools,
		Plugins:      o.Plugins,
		Logger:       o.Logger,
		Passive:      o.Passive,
		Reattach:     o.Reattach,
		Cluster:      o.Cluster,
		Services:     o.Services,
		Host:         h,
		Ports:        h.servicePorts,
		CloseHandler: h.closeHandler,
		Dependencies: deps,
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Ready returns why the host takes no new work, or nil if it does.
func (h *Host) Ready() error { return h.parts.Ready() }

// Failed delivers the reason if the host can never join its cluster, or has to
// leave it. Close the host then.
func (h *Host) Failed() <-chan error { return h.parts.Cluster.Membership.Failed() }

// Limits returns the host's limits on requests and subscribers.
func (h *Host) Limits() Limits {
	return Limits{RequestBytes: h.parts.Config.Limits.RequestBytes, SubscriberBytes: h.parts.Config.Limits.SubscriberBytes}
}

// DefaultModel returns the model of the sessions that name none. If there is no
// usable one, the error says how to add it.
func (h *Host) DefaultModel() (session.ModelRef, error) {
	ref := h.parts.Config.Model()
	_, err := h.parts.Config.Endpoint(ref)
	return ref, err
}

// Closing is closed when [Host.Close] begins.
func (h *Host) Closing() <-chan struct{} { return h.parts.UntilClose.Done() }

// Close drains the host. It refuses new work, stops model streams and lets a
// running tool finish; the next host goes on with those turns. When ctx ends or
// the drain time is up, it kills the tools, and their sessions become unknown.
func (h *Host) Close(ctx context.Context) error { return h.parts.Close(ctx, false) }
