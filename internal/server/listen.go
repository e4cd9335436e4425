package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/server/carry"
	"github.com/troupe/troupe/internal/server/upgrade"
)

// rejoinTimeout outlasts an election among the voters.
const rejoinTimeout = 15 * time.Second

// listen binds the port or takes it over, and sets the URLs.
func (s *Server) listen(o Options, log *zap.Logger) (net.Listener, error) {
	hostname := cmp.Or(o.Hostname, Loopback)
	bound, conns, err := bind(hostname, o)
	if err != nil {
		return nil, err
	}
	secure := o.CertFile != ""
	s.clients = carry.Listen(bound.(*net.TCPListener), conns, secure)
	listener := connlimit.Listen(s.clients, connlimit.Own().Clients)
	scheme := "http://"
	if secure {
		certificates, err := newCertificates(o.CertFile, o.KeyFile, o.Inherited, log)
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		scheme = "https://"
		s.certificate = certificates.local.Certificate[0]
		s.key = certificates.key
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: certificates.get})
	}
	s.URL, s.LocalURL = urls(scheme, hostname, listener.Addr().(*net.TCPAddr))
	return listener, nil
}

func bind(hostname string, o Options) (net.Listener, []upgrade.Conn, error) {
	if o.Inherited == nil {
		listener, err := net.Listen("tcp", net.JoinHostPort(hostname, strconv.Itoa(o.Port)))
		return listener, nil, err
	}
	defer o.Inherited.Listener.Close()
	listener, err := net.FileListener(o.Inherited.Listener.File)
	return listener, o.Inherited.Conns, err
}

func urls(scheme, hostname string, bound *net.TCPAddr) (given, local string) {
	port := strconv.Itoa(bound.Port)
	ip := bound.IP.String()
	if bound.IP.IsUnspecified() {
		ip = Loopback
	}
	return scheme + net.JoinHostPort(hostname, port), scheme + net.JoinHostPort(ip, port)
}

// awaitReady keeps the requests that have waited for an upgrade from a node that would
// refuse them, because it has not joined yet.
func (s *Server) awaitReady() {
	ctx, cancel := context.WithTimeout(s.services.ports.Life, rejoinTimeout)
	defer cancel()
	for s.Host.Ready() != nil {
		if !await.Sleep(ctx, pollInterval) {
			return
		}
	}
}

// serve answers requests until the server closes.
func (s *Server) serve(listener net.Listener) {
	if s.options.Inherited != nil && s.options.Cluster != nil {
		s.awaitReady()
	}
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		s.failed <- fmt.Errorf("serve %s: %w", s.URL, err)
	}
}
