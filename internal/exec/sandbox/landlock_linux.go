package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/proxy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// queryTimeout is how long a box may take to say what it knows of ports.
const queryTimeout = 30 * time.Second

// A sharedNetwork serves a box at the level workspace that is on the machine's own network.
// That box makes its commands' connections itself, and knows which servers are theirs.
type sharedNetwork struct {
	refusals refusals

	mu   sync.Mutex
	conn *wire.Conn
}

func serveSharedNetwork(p policy.Policy, files []*os.File, _ *zap.Logger) (_ service, err error) {
	n := &sharedNetwork{conn: wire.NewConn(files[0])}
	defer func() {
		if err != nil {
			n.conn.Close()
		}
	}()
	rules, err := proxy.Parse(p.Network...)
	if err != nil {
		return service{}, fmt.Errorf("sandbox.network: %w", err)
	}
	// A group that lists all of localhost still cannot reach another's proxy at this address.
	listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(proxyAddress))
	if err != nil {
		return service{}, fmt.Errorf("start the proxy: %w", err)
	}
	address := netip.MustParseAddrPort(listener.Addr().String())
	if _, err := n.ask(wire.PortsQuery{Open: append(rules.Loopback(), address)}); err != nil {
		listener.Close()
		return service{}, err
	}
	server := proxy.NewServer(proxy.Gate{Rules: rules, Inside: n.dial, Upstream: http.ProxyFromEnvironment}, n.refusals.add)
	go server.Serve(listener)
	stop := func() {
		server.Close()
		n.conn.Close()
	}
	return service{env: slices.Concat(p.Environ(), proxy.Environ(address.String())), begin: n.begin, dial: n.dial, stop: stop}, nil
}

// ask also collects the box's refusals.
func (n *sharedNetwork) ask(query wire.PortsQuery) (ports wire.Ports, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conn.SetDeadline(time.Now().Add(queryTimeout))
	if err = n.conn.Send(query); err == nil {
		_, err = n.conn.Receive(&ports)
	}
	if err != nil {
		n.conn.Close() // A late answer would be taken for the next.
		return ports, fmt.Errorf("ask the sandbox about its ports: %w", err)
	}
	for _, to := range ports.Refused {
		n.refusals.add(&proxy.Refusal{Target: to.String(), Direct: !to.Addr().IsLoopback()})
	}
	return ports, nil
}

func (n *sharedNetwork) begin() func() string {
	_, _ = n.ask(wire.PortsQuery{}) // A connection is refused also if nobody is told.
	refused := n.refusals.begin()
	return func() string {
		_, _ = n.ask(wire.PortsQuery{})
		return refused()
	}
}

// dial connects to a server that one of the box's commands has started.
func (n *sharedNetwork) dial(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	ports, err := n.ask(wire.PortsQuery{Server: to})
	if err != nil {
		return nil, err
	}
	if !ports.Serves {
		return nil, os.NewSyscallError("connect", syscall.ECONNREFUSED)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", to.String())
}
