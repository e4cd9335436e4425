package broker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"go.uber.org/zap"
)

const (
	handshakeTimeout = 10 * time.Second
	// maxHandOver bounds the wait for other voters to take over.
	maxHandOver = 2 * time.Second
	// compactEvery is how soon a replica gives back the space of deleted messages.
	// NATS does that on the timer of its syncs, which are otherwise not needed.
	compactEvery = 20 * time.Second
)

func serverOptions(o Options) *server.Options {
	host, port := splitAddr(o.Addr)
	var routes []*url.URL
	for _, peer := range o.Peers {
		routes = append(routes, &url.URL{Scheme: "nats", Host: shift(peer, routePort)})
	}
	return &server.Options{
		ServerName: o.Addr,
		Host:       host,
		Port:       port + clientPort,
		NoSigs:     true,

		TLSConfig:         o.Trust.Server(),
		TLSHandshakeFirst: true,
		TLSTimeout:        handshakeTimeout.Seconds(),
		// TLS authenticates. The token only keeps out a worker with another list.
		Authorization: o.clusterName(),
		AuthTimeout:   handshakeTimeout.Seconds(),
		WriteDeadline: writeTimeout,

		JetStream:              true,
		StoreDir:               o.Dir,
		SyncInterval:           compactEvery,
		SyncAlways:             true,
		DisableJetStreamBanner: true,

		Routes: routes,
		Cluster: server.ClusterOpts{
			Name:          o.clusterName(),
			Host:          host,
			Port:          port + routePort,
			NoAdvertise:   true,
			TLSConfig:     o.Trust.Server(),
			TLSTimeout:    handshakeTimeout.Seconds(),
			PoolSize:      1,
			Compression:   server.CompressionOpts{Mode: server.CompressionOff},
			PingInterval:  pingInterval,
			MaxPingsOut:   maxPings,
			WriteDeadline: writeTimeout,
			WriteTimeout:  server.WriteTimeoutPolicyClose,
		},
	}
}

// startServer returns once the replica is loaded and both ports are bound.
func startServer(o Options, logger *zap.Logger) (*server.Server, error) {
	s, err := server.NewServer(serverOptions(o))
	if err != nil {
		return nil, fmt.Errorf("configure the log's server: %w", err)
	}
	log := &serverLogger{logger: logger.Named("nats"), fatal: make(chan error, 1)}
	s.SetLogger(log, false, false)
	s.Start()
	for len(log.fatal) == 0 && s.Running() {
		if s.ReadyForConnections(50 * time.Millisecond) {
			return s, nil
		}
	}
	s.Shutdown()
	s.WaitForShutdown()
	err = errors.New("it stopped")
	if len(log.fatal) > 0 {
		err = <-log.fatal
	}
	return nil, fmt.Errorf("start the log's server: %w", err)
}

// stopServer hands over what the server leads, and stops it.
func stopServer(ctx context.Context, s *server.Server) {
	ctx, cancel := context.WithTimeout(ctx, maxHandOver)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.LameDuckShutdown()
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	s.Shutdown()
	s.WaitForShutdown()
	<-done
}
