// Package server puts a host behind a port, and lets other processes find it
// through its data folder.
//
// It guarantees that a port is bound before any session is recovered, that no
// server is without a password, and that [Find] names a host only while that
// very host is alive. Through an upgrade the port stays bound, and the folder taken.
//
// Callers owe every [Server] a Close.
package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/cluster"
	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/base/release"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/ops/webhook"
	"github.com/troupe/troupe/internal/server/carry"
	"github.com/troupe/troupe/internal/server/upgrade"
)

// Version is this release of Troupe.
const Version = release.Version

// Loopback is the address that a server listens on unless told otherwise.
const Loopback = "127.0.0.1"

// The API times bodies and writes itself, so that event streams are never cut.
const (
	headerTimeout = 10 * time.Second
	idleTimeout   = 2 * time.Minute
	// flushTimeout is for the last answers, once the host has closed.
	flushTimeout = 500 * time.Millisecond
)

// maxHeaderBytes bounds what a client without the password can have the server hold.
const maxHeaderBytes = 32 << 10

// Options configure a server. Only Host.DataDir is required.
type Options struct {
	Host actors.Options
	// Starting, if set, bounds what the host waits for as it opens.
	Starting context.Context
	// Hostname is [Loopback] if empty, and a Port of 0 picks a free one.
	Hostname string
	Port     int
	// Password, if empty, is the one that is kept in the data folder.
	Password string
	// Brief marks a host that lives inside a command such as troupe run.
	Brief bool
	// Cluster makes the host a node.
	Cluster *cluster.Config
	// CertFile and KeyFile make the server speak TLS, and nothing else.
	CertFile, KeyFile string
	// AccessLog logs every request.
	AccessLog bool
	// LogOutput, if Host.Logger writes to it, is told the host's secrets.
	LogOutput *RedactingWriter
	// Traces sends traces, if the environment's OpenTelemetry variables ask for that.
	Traces bool
	// Webhook, if set, is told when a turn ends or needs a person.
	Webhook *webhook.Receiver
	// FS, if set, holds the journal. The benchmarks count and slow its syncs.
	FS vfs.FS
	// Inherited, if set, is what [HandOver.Finish] has left. The server takes its files over.
	Inherited *upgrade.State
}

// Server is a host that answers HTTP.
type Server struct {
	Host *actors.Host
	// URL has the hostname as it was given. LocalURL reaches the server from this
	// machine, whatever that hostname is.
	URL, LocalURL string
	Password      string

	options  Options
	services *services
	http     *http.Server
	clients  *carry.Listener
	// certificate and key are the local ones, with TLS.
	certificate, key []byte
	// upgrades counts them by result, since the process began.
	upgrades    map[string]int
	record      *os.File
	failed      chan error
	subscribers atomic.Int64
}

// Start opens the data folder and serves it. Unless the host is passive, it
// records itself there for [Find].
func Start(o Options) (*Server, error) {
	log := cmp.Or(o.Host.Logger, zap.NewNop())
	services, err := newServices(o, log)
	if err != nil {
		return nil, err
	}
	s := &Server{Password: o.Password, options: o, services: services, upgrades: map[string]int{}, failed: make(chan error, 1)}
	if err := s.inherit(o.Inherited); err != nil {
		services.close(context.Background())
		return nil, err
	}
	// A start that fails for a busy port must not have resumed anyone's turn.
	listener, err := s.listen(o, log)
	if err != nil {
		services.close(context.Background())
		return nil, err
	}
	api, err := s.openHost(o)
	if err != nil {
		services.close(context.Background())
		return nil, errors.Join(err, listener.Close())
	}
	s.http = &http.Server{
		Handler:           s.routes(o, log, api.(*httpapi.Server)),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          zap.NewStdLog(log.Named("http")),
	}
	connlimit.Track(s.http)
	s.clients.Track(s.http, isWait)
	go s.serve(listener)
	return s, nil
}

// openHost opens the host with the server's services, and returns its handler.
func (s *Server) openHost(o Options) (http.Handler, error) {
	o.Host.Services = s.services.forHost()
	o.Host.Services.Starting = o.Starting
	if o.Cluster != nil {
		node := *o.Cluster
		node.URL = s.URL
		o.Host.Cluster = node
	}
	host, err := actors.Open(o.Host)
	if err != nil {
		return nil, err
	}
	s.Host = host
	api, err := s.publish(o.Host)
	if err != nil {
		return nil, errors.Join(err, host.Close(context.Background()))
	}
	return api, nil
}

// publish settles the password, makes the handler and writes the record for [Find].
// The host's lock on the folder makes this process the only writer of both files.
func (s *Server) publish(o actors.Options) (api http.Handler, err error) {
	kept := s.Password == ""
	if kept {
		s.Password, err = keepPassword(o.DataDir)
		if err != nil {
			return nil, err
		}
	}
	api, err = s.Host.Handler(actors.HandlerOptions{Password: s.Password, URLs: []string{s.URL}})
	if err != nil || o.Passive {
		return api, err
	}
	if s.record != nil {
		// An inherited record is still true, but older kernels drop its lock at an exec.
		return api, lockRecord(s.record)
	}
	record := Record{URL: s.LocalURL, PID: os.Getpid(), Kept: kept, Brief: s.options.Brief, Certificate: s.certificate}
	s.record, err = writeRecord(o.DataDir, record)
	return api, err
}

// Linger waits until no client has the live event stream open, and reports
// whether that came before the end of ctx.
func (s *Server) Linger(ctx context.Context) bool {
	for s.subscribers.Load() > 0 {
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// Failed delivers the error that stopped the listener, if one does.
func (s *Server) Failed() <-chan error { return s.failed }

// Close drains the host, and answers 503 until that is done. When ctx ends, the
// tools that still run are killed. Call it once.
func (s *Server) Close(ctx context.Context) error {
	var err error
	if s.record != nil {
		// This goes first: once the host has closed, the record may be another's.
		err = removeRecord(s.options.Host.DataDir, s.record)
	}
	err = errors.Join(err, s.Host.Close(ctx))

	flush, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if s.http.Shutdown(flush) != nil {
		err = errors.Join(err, s.http.Close())
	}
	s.services.close(ctx)
	return err
}
