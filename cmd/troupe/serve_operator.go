package main

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/ops/observe"
	"github.com/troupe/troupe/internal/ops/webhook"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/server"
)

// operator is what serve does for those who run it: TLS, the log, traces and webhooks.
type operator struct {
	certFile, keyFile, webhook string
	accessLog                  bool

	log      redactor
	tracer   *observe.Tracer
	receiver *webhook.Receiver
}

func (p *operator) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&p.certFile, "tls-cert", "", "serve HTTPS with the certificate chain in this PEM `file`")
	flags.StringVar(&p.keyFile, "tls-key", "", "the PEM `file` with that certificate's key")
	flags.BoolVar(&p.accessLog, "access-log", false, "log every request")
	flags.StringVar(&p.webhook, "webhook", "", "tell this `URL` when a turn ends or needs a person, signed with $TROUPE_WEBHOOK_SECRET")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	must(cmd.RegisterFlagCompletionFunc("webhook", cobra.NoFileCompletions))
}

// configure completes options that have their logger. Call close after it.
func (p *operator) configure(cmd *cobra.Command, o *server.Options) (err error) {
	// An unset variable in a script must not turn TLS off.
	if cmd.Flags().Changed("tls-cert") && (p.certFile == "" || p.keyFile == "") {
		return usagef("--tls-cert and --tls-key each need a file")
	}
	o.CertFile, o.KeyFile, o.AccessLog = p.certFile, p.keyFile, p.accessLog
	o.Host.Monitor = &port.Monitor{}
	if cmd.Flags().Changed("webhook") {
		if p.receiver, err = webhook.NewReceiver(p.webhook, os.Getenv("TROUPE_WEBHOOK_SECRET")); err != nil {
			return usageError{err}
		}
		o.Host.Monitor.Announce = webhook.Announce
	}
	wanted, err := observe.TracesWanted()
	if err != nil { // The variables are often a whole machine's, and not meant for this host.
		o.Host.Logger.Warn("going on without traces", zap.Error(err))
	}
	if !wanted {
		return nil
	}
	if p.tracer, err = observe.NewTracer(server.Version, o.Host.Logger); err == nil {
		o.Host.Monitor.Observers = []port.Observer{p.tracer}
	}
	return err
}

// start sends webhooks until the host closes. Of a cluster, one node at a time does.
func (p *operator) start(s *server.Server, log *zap.Logger) (wait func()) {
	inside := s.Host.Inside(port.Key{})
	p.log.redact.Store(new(inside.Redact))
	var running sync.WaitGroup
	if p.receiver == nil {
		return running.Wait
	}
	results := s.Metrics.Counter("webhooks_total", "Attempts to deliver a webhook.", "result", webhook.Delivered, webhook.Failed, webhook.Abandoned)
	sender := &webhook.Sender{
		Receiver: p.receiver, Journal: inside.Journal(), Replay: inside.Replay, Logger: log,
		Count: func(result string) { results.WithLabelValues(result).Inc() },
	}
	running.Go(func() {
		if err := s.Host.Alone(port.Key{}, "webhooks", func(ctx context.Context) error { sender.Run(ctx); return nil }); err != nil {
			log.Error("this node sends no webhooks", zap.Error(err))
		}
	})
	return running.Wait
}

func (p *operator) close(ctx context.Context) {
	if p.tracer != nil {
		p.tracer.Close(ctx)
	}
}

// redactor takes the host's secrets out of the log, whose lines quote plugins, MCP
// servers and collectors. Each write is a whole line.
type redactor struct {
	out    io.Writer
	redact atomic.Pointer[func(string) string]
}

func (r *redactor) Write(line []byte) (int, error) {
	text := string(line)
	if redact := r.redact.Load(); redact != nil {
		text = (*redact)(text)
	}
	_, err := io.WriteString(r.out, text)
	return len(line), err
}
