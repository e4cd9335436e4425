// Package server puts a host behind a port, and lets other processes find it
// through its data folder.
//
// It guarantees that a port is bound before any session is recovered, that no
// server is without a password, and that [Find] names a host only while that
// very host is alive.
//
// Callers owe every [Server] a Close.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors"
	"github.com/troupe/troupe/cluster"
	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/front/httpapi"
	"github.com/troupe/troupe/internal/ops/observe"
	"github.com/troupe/troupe/internal/ops/webhook"
	"github.com/troupe/troupe/internal/port"
)

// Version is this release of Troupe.
const Version = "v0.1.0"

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
	// Hostname is [Loopback] if empty, and a Port of 0 picks a free one.
	Hostname string
	Port     int
	// Password, if empty, is the one that is kept in the data folder.
	Password string
	// Cluster makes the host a node.
	Cluster *cluster.Config
	// CertFile and KeyFile make the server speak TLS, and nothing else.
	CertFile, KeyFile string
	// AccessLog logs every request.
	AccessLog bool
}

// Server is a host that answers HTTP.
type Server struct {
	Host *actors.Host
	// URL has the hostname as it was given. LocalURL reaches the server from this
	// machine, whatever that hostname is.
	URL, LocalURL string
	Password      string
	Metrics       *observe.Metrics

	api         *httpapi.Server
	http        *http.Server
	certificate []byte // the local one, with TLS
	record      *os.File
	failed      chan error
	subscribers atomic.Int64
	background  sync.WaitGroup
}

// Start opens the data folder and serves it. Unless the host is passive, it
// records itself there for [Find].
func Start(o Options) (*Server, error) {
	log := cmp.Or(o.Host.Logger, zap.NewNop())
	s := &Server{Password: o.Password, Metrics: observe.NewMetrics(Version), failed: make(chan error, 1)}
	// A start that fails for a busy port must not have resumed anyone's turn.
	listener, err := s.listen(o, log)
	if err != nil {
		return nil, err
	}
	monitor := *cmp.Or(o.Host.Monitor, &port.Monitor{})
	monitor.Observers = append([]port.Observer{s.Metrics}, monitor.Observers...)
	var standby *webhook.Standby
	if monitor.Announce == nil {
		standby = &webhook.Standby{}
		monitor.Announce = standby.Announce
	}
	o.Host.Monitor = &monitor
	if o.Cluster != nil {
		node := *o.Cluster
		node.URL = s.URL
		o.Host.Cluster = node
	}
	if s.Host, err = actors.Open(o.Host); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if err := s.publish(o.Host); err != nil {
		return nil, errors.Join(err, s.Host.Close(context.Background()), listener.Close())
	}

	if standby != nil && o.Cluster != nil {
		s.followSenders(standby)
	}
	s.api = httpapi.New(s.Host, httpapi.Options{Password: s.Password, Version: Version, URLs: []string{s.URL}, Logger: log})
	s.http = &http.Server{
		Handler:           s.withOperator(o, log, http.HandlerFunc(s.handle)),
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          zap.NewStdLog(log.Named("http")),
	}
	connlimit.Track(s.http)
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			s.failed <- fmt.Errorf("serve %s: %w", s.URL, err)
		}
	}()
	return s, nil
}

// followSenders lets a node without a webhook learn of the nodes that have one.
func (s *Server) followSenders(standby *webhook.Standby) {
	ctx, cancel := context.WithCancel(context.Background())
	s.background.Go(func() { standby.Follow(ctx, s.Host.Inside(port.Key{}).Journal()) })
	s.background.Go(func() {
		<-s.Host.Closing()
		cancel()
	})
}

// publish writes the password and the record. The host's lock on the folder
// makes this process their only writer.
func (s *Server) publish(o actors.Options) (err error) {
	kept := s.Password == ""
	if kept {
		if s.Password, err = keepPassword(o.DataDir); err != nil {
			return err
		}
	}
	if !o.Passive {
		s.record, err = writeRecord(o.DataDir, Record{URL: s.LocalURL, PID: os.Getpid(), Kept: kept, Certificate: s.certificate})
	}
	return err
}

// listen binds the port, and sets the URLs.
func (s *Server) listen(o Options, log *zap.Logger) (net.Listener, error) {
	hostname := cmp.Or(o.Hostname, Loopback)
	listener, err := net.Listen("tcp", net.JoinHostPort(hostname, strconv.Itoa(o.Port)))
	if err != nil {
		return nil, err
	}
	listener = connlimit.Listen(listener, connlimit.Own().Clients)
	scheme := "http://"
	if o.CertFile != "" {
		certificates, err := newCertificates(o.CertFile, o.KeyFile, log)
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		scheme, s.certificate = "https://", certificates.local.Certificate[0]
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: certificates.get})
	}
	s.URL, s.LocalURL = urls(scheme, hostname, listener.Addr().(*net.TCPAddr))
	return listener, nil
}

func urls(scheme, hostname string, bound *net.TCPAddr) (given, local string) {
	port, ip := strconv.Itoa(bound.Port), bound.IP.String()
	if bound.IP.IsUnspecified() {
		ip = Loopback
	}
	return scheme + net.JoinHostPort(hostname, port), scheme + net.JoinHostPort(ip, port)
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/api/event" {
		s.subscribers.Add(1)
		defer s.subscribers.Add(-1)
	}
	s.api.ServeHTTP(w, r)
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
		err = removeRecord(s.record)
	}
	err = errors.Join(err, s.Host.Close(ctx))
	s.api.Close()
	s.background.Wait()

	flush, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	if s.http.Shutdown(flush) != nil {
		err = errors.Join(err, s.http.Close())
	}
	return err
}
