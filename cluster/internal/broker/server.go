package broker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/troupe/troupe/internal/connlimit"
	"go.uber.org/zap"
)

const (
	handshakeTimeout = 10 * time.Second
	// maxHandOver bounds the wait for other voters to take over.
	maxHandOver = 2 * time.Second
	// compactInterval is how soon a block that is mostly removed is rewritten. NATS
	// does that on the timer of its syncs.
	compactInterval = 10 * time.Second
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
		MaxConn:    connlimit.Own().Peers,

		TLSConfig:         o.Trust.Server(),
		TLSHandshakeFirst: true,
		TLSTimeout:        handshakeTimeout.Seconds(),
		// TLS authenticates. The token only keeps out a worker with another list.
		Authorization: o.clusterName(),
		AuthTimeout:   handshakeTimeout.Seconds(),
		WriteDeadline: writeTimeout,
		// A frozen subscriber loses messages, and holds up nobody.
		NoFastProducerStall: true,

		JetStream:              true,
		StoreDir:               o.Dir,
		SyncInterval:           compactInterval,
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

// A voter is the embedded server with its files.
type voter struct {
	server  *server.Server
	replica *replica
}

func startVoter(o Options, logger *zap.Logger) (*voter, error) {
	r, err := openReplica(o, logger)
	if err != nil {
		return nil, err
	}
	s, err := startServer(o, logger)
	if err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	return &voter{s, r}, nil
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

// stop hands over what the server leads, and stops it.
func (v *voter) stop(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, maxHandOver)
	defer cancel()
	// A lame duck steps down everywhere and stands for no election. The rest of
	// its ceremony is slow, and Shutdown cuts it short.
	var duck sync.WaitGroup
	duck.Go(v.server.LameDuckShutdown)
	for ctx.Err() == nil && !v.handedOver() {
		time.Sleep(5 * time.Millisecond)
	}
	groups := v.groups()
	v.server.Shutdown()
	v.server.WaitForShutdown()
	duck.Wait()
	return errors.Join(v.replica.seal(groups), v.replica.lock.Close())
}

// handedOver reports whether others lead every group, or are too few to.
func (v *voter) handedOver() bool {
	for _, g := range v.groups() {
		if g.Leader == "" || g.Leader == g.ID {
			return v.server.NumRemotes() < voters-1
		}
	}
	return true
}

// groups returns the Raft groups by name: the metadata's, and one for each log.
func (v *voter) groups() map[string]server.RaftzGroup {
	groups := map[string]server.RaftzGroup{}
	for _, account := range []string{server.DEFAULT_SYSTEM_ACCOUNT, server.DEFAULT_GLOBAL_ACCOUNT} {
		maps.Copy(groups, (*v.server.Raftz(&server.RaftzOptions{AccountFilter: account}))[account])
	}
	return groups
}
