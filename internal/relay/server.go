package relay

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/relay/internal/store"
)

// Limits for HTTP requests. They stop applying once a request is upgraded to a WebSocket.
const (
	headerTimeout  = 10 * time.Second
	requestTimeout = time.Minute
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 32 << 10
)

// maxAdminConns is how many connections the socket for [Admin] serves at once.
const maxAdminConns = 16

// Options configure a relay. Only DataDir is required.
type Options struct {
	// DataDir is a data folder. The relay uses only the folder "relay" in it.
	DataDir string
	// Address is a host and a port. The default is a free port on loopback.
	Address string
	Logger  *zap.Logger
}

// Server is a running relay. [Admin] manages its users.
type Server struct {
	// URL is where it listens.
	URL string

	store   *store.Store
	log     *zap.Logger
	tickets tickets
	guesses token.Throttle
	bodies  *inflight.Budget
	http    *http.Server
	admin   net.Listener
	failed  chan error

	mu     sync.Mutex
	hubs   map[string]*hub
	closed bool
	// work counts the requests and connections that may still use the store.
	work sync.WaitGroup
}

func folder(dataDir string) string { return filepath.Join(dataDir, "relay") }

// Start opens the relay's store, and serves it.
func Start(o Options) (*Server, error) {
	s, err := open(o.DataDir, cmp.Or(o.Logger, zap.NewNop()))
	if err != nil {
		return nil, err
	}
	admin, err := listenForAdmin(folder(o.DataDir))
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.admin = netutil.LimitListener(admin, maxAdminConns)
	go s.serveAdmin()
	listener, err := net.Listen("tcp", cmp.Or(o.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.URL = "http://" + listener.Addr().String()
	go s.serve(listener)
	return s, nil
}

// open returns a server that has its store open and is not listening yet.
func open(dataDir string, log *zap.Logger) (*Server, error) {
	db, err := store.Open(folder(dataDir), log)
	if err != nil {
		return nil, err
	}
	s := &Server{
		store:  db,
		log:    log,
		bodies: inflight.New(inFlightBytes),
		hubs:   map[string]*hub{},
		failed: make(chan error, 1),
	}
	s.http = &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		WriteTimeout:      requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          zap.NewStdLog(log.Named("http")),
	}
	connlimit.Track(s.http)
	return s, nil
}

func (s *Server) serve(listener net.Listener) {
	listener = connlimit.Listen(listener, connlimit.Own().Relay)
	if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		s.failed <- fmt.Errorf("serve %s: %w", s.URL, err)
	}
}

// Failed returns a channel that gets an error if the server stops accepting connections.
func (s *Server) Failed() <-chan error { return s.failed }

// Close ends every connection, with a close code that tells peers to reconnect, and releases
// the store. A second call does nothing.
func (s *Server) Close() error {
	s.mu.Lock()
	wasClosed := s.closed
	s.closed = true
	s.mu.Unlock()
	if wasClosed {
		return nil
	}
	err := s.http.Close()
	if s.admin != nil {
		err = errors.Join(err, s.admin.Close())
	}
	for _, h := range s.hubs { // No lock is needed: a closed server adds no hubs.
		h.close(closeReason{websocket.StatusGoingAway, "the relay is stopping"})
	}
	s.work.Wait()
	return errors.Join(err, s.store.Close())
}

var errClosed = errors.New("the relay is stopping")

// beginWork keeps the store open until the caller calls s.work.Done. It fails once the server
// is closed.
func (s *Server) beginWork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.work.Add(1)
	return nil
}

// hub returns a user's hub. It is created on first use, and lasts as long as the server.
func (s *Server) hub(user string) (*hub, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, errClosed
	}
	if h := s.hubs[user]; h != nil {
		return h, nil
	}
	h, err := newHub(user, s.store, s.log)
	if err != nil {
		return nil, err
	}
	s.hubs[user] = h
	return h, nil
}
