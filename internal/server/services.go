package server

import (
	"context"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/front/uplink"
	"github.com/troupe/troupe/internal/ops/observe"
	"github.com/troupe/troupe/internal/ops/webhook"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/port/service"
)

// services are what a server runs beside its host: metrics, traces, webhooks and the relay's uplink.
type services struct {
	options  Options
	log      *zap.Logger
	metrics  *observe.Metrics
	upgrades *prometheus.CounterVec
	// tracer is nil unless traces are wanted.
	tracer *observe.Tracer
	// standby writes notices for another host's webhook, if this one has none.
	standby webhook.Standby

	// ports is set when the host starts.
	ports   service.Ports
	running sync.WaitGroup
}

func newServices(o Options, log *zap.Logger) (*services, error) {
	s := &services{options: o, log: log, metrics: observe.NewMetrics(Version)}
	s.upgrades = s.metrics.Counter("upgrades_total", "Times that the host was asked to replace its program.",
		"result", Upgraded, UpgradeRefused, UpgradeFailed)
	if !o.Traces {
		return s, nil
	}
	wanted, err := observe.TracesWanted()
	if err != nil { // The variables are often set for a whole machine, and not meant for this host.
		log.Warn("going on without traces", zap.Error(err))
	}
	if !wanted {
		return s, nil
	}
	s.tracer, err = observe.NewTracer(Version, log)
	return s, err
}

// forHost returns the services in the form that a host takes.
func (s *services) forHost() *service.Set {
	set := &service.Set{
		FS:           s.options.FS,
		KeyFiles:     []string{s.options.KeyFile},
		Observers:    []port.Observer{s.metrics},
		Announce:     s.standby.Announce,
		AnnounceTask: s.standby.AnnounceTask,
		Start:        s.start,
	}
	if s.tracer != nil {
		set.Observers = append(set.Observers, s.tracer)
	}
	if s.options.Webhook != nil {
		set.Announce = webhook.Announce
		set.AnnounceTask = webhook.AnnounceTask
	}
	return set
}

func (s *services) start(ports service.Ports) {
	s.ports = ports
	if s.options.LogOutput != nil {
		s.options.LogOutput.redact.Store(&ports.Redact)
	}
	switch {
	case s.options.Webhook != nil:
		s.startWebhooks()
	case s.options.Cluster != nil: // Another node may begin to send them.
		s.running.Go(func() { s.standby.Follow(ports.Life, ports.Journal) })
	}
}

func (s *services) startWebhooks() {
	results := s.metrics.Counter("webhooks_total", "Attempts to deliver a webhook.",
		"result", webhook.Delivered, webhook.Failed, webhook.Abandoned)
	sender := &webhook.Sender{
		Receiver: s.options.Webhook,
		Journal:  s.ports.Journal,
		Replay:   s.ports.Replay,
		Logger:   s.log,
		Count:    func(result string) { results.WithLabelValues(result).Inc() },
	}
	s.lead("webhooks", "this node sends no webhooks", func(ctx context.Context) error {
		sender.Run(ctx)
		return nil
	})
}

// lead runs work until the host closes, on one node of a cluster at a time. If work
// fails, lead logs the message and the host goes on.
func (s *services) lead(role, message string, work func(context.Context) error) {
	s.running.Go(func() {
		if err := s.ports.Leader.Lead(s.ports.Life, role, work); err != nil {
			s.log.Error(message, zap.Error(err))
		}
	})
}

// close waits for the services, which end with the host, and sends the last traces.
func (s *services) close(ctx context.Context) {
	s.running.Wait()
	if s.tracer != nil {
		s.tracer.Close(ctx)
	}
}

// StartUplink keeps the host connected to a relay until it closes. Of a cluster, one node
// at a time is connected. A relay that turns the host away does not stop it.
func (s *Server) StartUplink(o uplink.Options) {
	s.services.lead("relay", "going on without the relay", func(ctx context.Context) error { return s.RunUplink(ctx, o) })
}

// RunUplink is [uplink.Run] for the server's host.
func (s *Server) RunUplink(ctx context.Context, o uplink.Options) error {
	ports := s.services.ports
	return uplink.Run(ctx, uplink.Host{Sessions: ports.Sessions, Relayed: ports.Relayed, Offer: ports.Offer}, o)
}
