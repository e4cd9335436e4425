package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"time"
)

const (
	// dialTimeout covers the lookup and all of a name's addresses.
	dialTimeout = 30 * time.Second
	// attemptTimeout is what one address gets while others are left to try.
	attemptTimeout = 3 * time.Second
	maxHeaderBytes = 256 << 10
)

// A Refusal is the error for a destination that the rules do not allow. Its text is for the model and the person.
type Refusal struct {
	Target  string     // host and port
	Private netip.Addr // set if the name is listed, but leads only to private addresses
	Direct  bool       // the program has ignored the proxy, so no entry would help
}

func (r *Refusal) Error() string {
	if r.Direct {
		return fmt.Sprintf("The sandbox refused a direct connection to %q. It reaches only the hosts in sandbox.network "+
			"of the host's config, and only through the proxy that $HTTPS_PROXY names.", r.Target)
	}
	if r.Private.IsValid() {
		return fmt.Sprintf("The sandbox refused a connection to %q, which has the private address %s. "+
			"To allow it, add that address to sandbox.network in the host's config.", r.Target, r.Private)
	}
	return fmt.Sprintf("The sandbox refused a connection to %.300q. To allow it, add it to sandbox.network in the host's config.", r.Target)
}

// A Gate connects to what its rules allow. All its other fields are optional.
type Gate struct {
	Rules Rules
	// Inside connects to the sandbox's own loopback, which is tried before the machine's.
	Inside func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Upstream returns the proxy that the machine itself must use for a request, or nil.
	Upstream func(*http.Request) (*url.URL, error)
	// Lookup and Dial replace the machine's resolver and dialer.
	Lookup func(ctx context.Context, network, name string) ([]netip.Addr, error)
	Dial   func(ctx context.Context, network, address string) (net.Conn, error)
}

// RoundTrip sends a request if the rules allow its host. It keeps no connection.
func (g Gate) RoundTrip(req *http.Request) (*http.Response, error) {
	transport := &http.Transport{DisableKeepAlives: true, MaxResponseHeaderBytes: maxHeaderBytes}
	// A client of the proxy gets the encoding that it asked for.
	transport.DisableCompression = req.RequestURI != ""
	upstream, err := g.upstreamFor(req.Context(), req.URL)
	if err != nil {
		return nil, err
	}
	if upstream != nil {
		transport.Proxy = http.ProxyURL(upstream)
		transport.DialContext = g.dial
	} else {
		transport.DialContext = func(ctx context.Context, _, target string) (net.Conn, error) { return g.direct(ctx, target) }
	}
	return transport.RoundTrip(req)
}

// connect returns a connection to target, which is a host and a port.
func (g Gate) connect(ctx context.Context, target string) (net.Conn, error) {
	upstream, err := g.upstreamFor(ctx, &url.URL{Scheme: "https", Host: target})
	if err != nil {
		return nil, err
	}
	if upstream != nil {
		return g.tunnelThrough(ctx, upstream, target)
	}
	return g.direct(ctx, target)
}

// direct dials the very addresses that it has checked, so a name cannot change in between.
func (g Gate) direct(ctx context.Context, target string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if conn := g.dialInside(ctx, target); conn != nil {
		return conn, nil
	}
	allowed, err := g.check(ctx, target)
	if err != nil {
		return nil, err
	}
	var failures []error
	for i, to := range allowed {
		timeout := attemptTimeout
		if i == len(allowed)-1 {
			timeout = dialTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		conn, err := g.dial(attempt, "tcp", to.String())
		cancel()
		if err == nil {
			return conn, nil
		}
		failures = append(failures, err)
	}
	return nil, errors.Join(failures...)
}

// dialInside returns a connection to the sandbox's own server at target, or nil if there is none.
func (g Gate) dialInside(ctx context.Context, target string) net.Conn {
	host, port, ok := split(target)
	if !ok || g.Inside == nil {
		return nil
	}
	for _, addr := range literal(host) {
		if !addr.IsLoopback() && !addr.IsUnspecified() {
			continue
		}
		if conn, err := g.Inside(ctx, netip.AddrPortFrom(addr, port)); err == nil {
			return conn
		}
	}
	return nil
}

// check returns the addresses of target that the rules allow, and at least one. A name that
// is not listed is not looked up, since the question itself would carry data out.
func (g Gate) check(ctx context.Context, target string) (allowed []netip.AddrPort, err error) {
	refusal := &Refusal{Target: target}
	host, port, ok := split(target)
	if !ok {
		return nil, refusal
	}
	addrs := literal(host)
	byName := addrs == nil && g.Rules.listsName(host, port)
	if byName {
		addrs, err = g.lookup(ctx, host)
		if err != nil {
			return nil, err
		}
	}
	for _, addr := range addrs {
		to := netip.AddrPortFrom(addr.Unmap().WithZone(""), port)
		private := privateRange(to.Addr())
		switch {
		case byName && !private.IsValid(), g.Rules.listsAddress(to, private):
			allowed = append(allowed, to)
		case byName && g.Rules.hasName(host, port) && isNeighbour(to.Addr()):
			allowed = append(allowed, to)
		case byName:
			refusal.Private = to.Addr()
		}
	}
	if len(allowed) == 0 {
		return nil, refusal
	}
	return allowed, nil
}

func split(target string) (host string, port uint16, ok bool) {
	host, digits, _ := net.SplitHostPort(target) // Without a port, digits is no number.
	number, err := strconv.ParseUint(digits, 10, 16)
	return canonicalName(host), uint16(number), err == nil && number != 0
}

// literal returns the addresses of a host that needs no lookup, or nil.
func literal(host string) []netip.Addr {
	if host == "localhost" {
		return localhost
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr.Unmap()}
	}
	return nil
}

func (g Gate) lookup(ctx context.Context, name string) ([]netip.Addr, error) {
	if g.Lookup != nil {
		return g.Lookup(ctx, "ip", name)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
}

func (g Gate) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if g.Dial != nil {
		return g.Dial(ctx, network, address)
	}
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
}
