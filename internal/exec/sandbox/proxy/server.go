// Package proxy is the only way from a sandbox to the network.
//
// It guarantees that a connection goes only to a host that sandbox.network lists, and to a
// private address only if that address is listed itself. A name that is not listed is never
// looked up, and the address that was checked is the one that is dialled. Each refusal is
// reported before the client learns of it.
//
// It does not look inside a connection, so a listed host can be sent anything. Where the
// machine has a proxy of its own, that one looks a name up again.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"strconv"
	"time"
)

const (
	// requestTimeout is how long a client may take to send a header, or to begin its next request.
	requestTimeout = 30 * time.Second
	// acceptPause follows a failure to accept, such as a lack of descriptors.
	acceptPause = 100 * time.Millisecond
)

// Environ returns the variables that send ordinary clients to a proxy at address. Loopback is
// left out, since the sandbox's own servers are there.
func Environ(address string) []string {
	const direct = "localhost,127.0.0.1,::1,0.0.0.0"
	environ := []string{"NO_PROXY=" + direct, "no_proxy=" + direct, "npm_config_noproxy=" + direct, "NODE_USE_ENV_PROXY=1"}
	for _, name := range []string{
		"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy",
		"npm_config_proxy", "npm_config_https_proxy",
	} {
		environ = append(environ, name+"=http://"+address)
	}
	return environ
}

// A Server is the proxy of one sandbox. It is safe for concurrent use.
type Server struct {
	gate    Gate
	refused func(*Refusal)
	limits  []chan struct{} // each connection holds a place in all of them
	ctx     context.Context
	cancel  context.CancelFunc
}

// NewServer returns a server that connects through gate, and calls refused for each refusal.
func NewServer(gate Gate, refused func(*Refusal)) *Server {
	s := &Server{gate: gate, refused: refused, limits: []chan struct{}{make(chan struct{}, maxConnections), totalPlaces}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close closes every listener and connection.
func (s *Server) Close() { s.cancel() }

// Serve answers CONNECT and plain HTTP requests on l, until l or the server is closed.
func (s *Server) Serve(l net.Listener) {
	stop := context.AfterFunc(s.ctx, func() { l.Close() })
	defer stop()
	silent := log.New(io.Discard, "", 0)
	plain := &httputil.ReverseProxy{
		// The library drops the parts of a query that it cannot parse.
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:     s.gate,
		FlushInterval: -1,
		ErrorHandler:  s.fail,
		ErrorLog:      silent,
	}
	server := &http.Server{
		ReadHeaderTimeout: requestTimeout,
		IdleTimeout:       requestTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          silent,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Method == http.MethodConnect:
				s.tunnel(w, r)
			case defaultPorts[r.URL.Scheme] != "":
				plain.ServeHTTP(w, r)
			default:
				http.Error(w, "This is the sandbox's proxy. It takes CONNECT, and requests for whole http URLs.", http.StatusBadRequest)
			}
		}),
	}
	_ = server.Serve(limitedListener{l, s.ctx, s.limits}) // It ends only with the listener.
}

func (s *Server) tunnel(w http.ResponseWriter, r *http.Request) {
	// The request's context ends when the client has sent its all, though it may still read.
	remote, err := s.gate.connect(s.ctx, r.URL.Host)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		remote.Close()
		return
	}
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	_, _ = io.WriteString(client, "HTTP/1.1 200 Connection established\r\n\r\n") // If the client has gone, join ends at once.
	join(client.(*clientConn).ctx, &primedConn{Conn: client, early: early}, remote)
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		s.refused(refusal)
		http.Error(w, refusal.Error(), http.StatusForbidden)
		return
	}
	http.Error(w, fmt.Sprintf("The sandbox's proxy could not reach %q: %v", r.URL.Host, err), http.StatusBadGateway)
}

// Forward joins each connection to l with the address to, on the machine's loopback, until
// l or the server is closed.
func (s *Server) Forward(l net.Listener, to netip.AddrPort) {
	stop := context.AfterFunc(s.ctx, func() { l.Close() })
	defer stop()
	target := to.String()
	if slices.Contains(localhost, to.Addr()) {
		// The client is connected already, and so will not try the name's other address itself.
		target = net.JoinHostPort("localhost", strconv.Itoa(int(to.Port())))
	}
	outside := s.gate
	outside.Inside = nil
	for {
		client, err := limitedListener{l, s.ctx, s.limits}.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		go func() {
			defer client.Close()
			ctx := client.(*clientConn).ctx
			if remote, err := outside.direct(ctx, target); err == nil {
				join(ctx, client, remote)
			}
		}()
	}
}
