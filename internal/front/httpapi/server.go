// Package httpapi serves a host over HTTP: OpenCode 2's routes under /api/, and
// Troupe's own under /api/troupe/. docs/reference/http-api.md is its manual.
//
// A server guarantees:
//  1. Nothing but the two probes and the ways to sign in is answered without the password or a token.
//  2. A request that is refused as malformed has changed nothing.
//  3. No client can hold memory or a goroutine for ever, or slow another down.
//  4. An event stream has no gaps: a reader that falls behind is disconnected.
//
// Callers must call [Server.Close]. Their [http.Server] should limit the time for
// headers, and must set no ReadTimeout or WriteTimeout, which would cut streams short.
package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/connlimit"
	"github.com/troupe/troupe/internal/base/inflight"
	"github.com/troupe/troupe/internal/directory"
	"github.com/troupe/troupe/internal/identity/signin"
	"github.com/troupe/troupe/internal/identity/token"
	"github.com/troupe/troupe/internal/port"
)

// Options configure a server.
type Options struct {
	// Password is that of the user "opencode". If it is empty, only tokens let anybody in.
	Password string
	// URLs are where clients reach the server.
	URLs []string
	// Directory is the location of the requests that name none. The default is
	// the working directory.
	Directory string
	Logger    *zap.Logger
}

// timeouts says how long a server waits.
type timeouts struct {
	body      time.Duration // for a request's whole body
	write     time.Duration // for a client to take one piece of a reply
	lastWrite time.Duration // for the write under way when a stream is ended
	heartbeat time.Duration // between a stream's heartbeats
}

var defaultTimeouts = timeouts{body: time.Minute, write: time.Minute, lastWrite: time.Second, heartbeat: 15 * time.Second}

// Server is the [http.Handler] of a host.
type Server struct {
	host              Host
	node              port.Node
	offer             *directory.Offer
	options           Options
	log               *zap.Logger
	timeouts          timeouts
	guard             *guard
	signIn            *signin.Service // nil if there is no issuer
	signIns           token.Throttle
	mux               *http.ServeMux
	feed              *feed
	document          func() ([]byte, error)
	recentDirectories recentDirectories
	locatedProjects   recentDirectories // the roots of those whose ids clients were last told
	outbox            peerOutbox
	started           session.Millis
	inFlight          *inflight.Budget
	uploads           atomic.Int64
	uploaders         sync.Map // the members who have one

	// lifetime ends when the server or its host begins to close.
	lifetime context.Context
	end      context.CancelFunc
	watcher  sync.WaitGroup
}

// New returns the server of h.
func New(h Host, o Options) *Server {
	if o.Directory == "" {
		o.Directory, _ = os.Getwd() // Without one, requests must name theirs.
	}
	s := &Server{
		host:     h,
		node:     h.Node,
		offer:    h.Offer,
		started:  session.Millis(time.Now().UnixMilli()),
		options:  o,
		inFlight: h.InFlight,
		log:      cmp.Or(o.Logger, zap.NewNop()),
		timeouts: defaultTimeouts,
		guard:    newGuard(o.Password, h.Users),
		signIn:   signin.New(h.Offer.Config.OIDC, h.Users, h.Audit),
		mux:      http.NewServeMux(),
		feed:     newFeed(h.Watch, h.Ancestors, h.SubscriberBytes),
		document: sync.OnceValues(openAPI),
	}
	for _, rt := range routes() {
		s.mux.HandleFunc(rt.pattern, func(w http.ResponseWriter, r *http.Request) { s.serve(rt, w, r) })
	}
	s.mountConsole()
	s.mux.HandleFunc("/", s.notFound)
	s.lifetime, s.end = context.WithCancel(context.Background())
	s.node.Peers.Serve(s.servePeer)
	h.Users.Connect(peerUsers{s})
	s.watcher.Go(func() { s.node.Membership.OnJoin(s.lifetime, s.adoptMCPOverrides) })
	unlisten := s.offer.Listen(s.announce)
	unlistenPlugins := s.offer.Plugins.Listen(s.announcePlugins)
	unlistenGaps := h.OnGap(s.feed.dropAll)
	s.offer.Plugins.Attach(s)
	s.watcher.Go(func() {
		defer unlisten()
		defer unlistenPlugins()
		defer unlistenGaps()
		select {
		case <-h.Closing():
			s.end()
		case <-s.lifetime.Done():
		}
	})
	return s
}

// Close ends all streams and waits under way, and refuses new ones. It does not
// close the host.
func (s *Server) Close() {
	s.end()
	s.watcher.Wait()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		// Set before anything else, since net/http drains a body that is refused.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(s.timeouts.body))
	}
	if p := r.URL.EscapedPath(); !path.IsAbs(p) || p != path.Clean(p) {
		s.notFound(w, r) // The mux would redirect.
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) serve(rt route, w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodHead && rt.rule != anyone {
		s.notFound(w, r) // The mux takes it for a GET, which may never end.
		return
	}
	s.admit(rt, w, r, func(w http.ResponseWriter, r *http.Request) { s.serveAdmitted(rt, w, r) })
}

func (s *Server) serveAdmitted(rt route, w http.ResponseWriter, r *http.Request) {
	if err := connlimit.Admit(r.Context()); err != nil {
		w.Header().Set("Connection", "close")
		s.fail(w, r, err)
		return
	}
	r = s.readBody(rt, w, r)
	if r == nil {
		return
	}
	defer bodyOf(r).release()
	if cause := context.Cause(r.Context()); endsAccess(cause) { // A client can take a minute over its body.
		s.fail(w, r, cause)
		return
	}
	if err := s.serveOrForward(rt, w, r); err != nil {
		s.fail(w, r, err)
	}
}

func (s *Server) notFound(w http.ResponseWriter, r *http.Request) {
	s.admit(route{rule: anyUser}, w, r, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotFound) })
}

// whileOpen returns a context that also ends when the server or its host closes.
func (s *Server) whileOpen(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
