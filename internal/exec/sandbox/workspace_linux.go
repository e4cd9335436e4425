package sandbox

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/internal/exec/sandbox/box/isolate"
	"github.com/troupe/troupe/internal/exec/sandbox/box/rights"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/exec/sandbox/proxy"
	"github.com/troupe/troupe/internal/exec/sandbox/wire"
)

// maxForwards is how many ports of the machine's loopback one box is shown.
const maxForwards = 512

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	// proxyAddress is not 127.0.0.1, where any port may be wanted for a forward.
	proxyAddress = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 254}), 0)
)

// workspaceAttr gives a box at the level workspace namespaces of its own. Every user that
// has a name there is itself.
func workspaceAttr(policy.Policy) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: isolate.Namespaces}
	uid := os.Geteuid()
	if uid == 0 && rights.Has(unix.CAP_SETUID, unix.CAP_SETGID) {
		rights.Nest(attr)
		return attr
	}
	mapOwnIDs(attr)
	attr.AmbientCaps = isolate.Capabilities()
	return attr
}

// writableFolders identifies the folders that p's commands can write. A box holds on to the
// folders themselves, so one that was removed and made again needs another box.
func writableFolders(p policy.Policy) (inodes []uint64) {
	if p.Level != policy.Workspace && p.Checkout == "" {
		return nil
	}
	for _, path := range slices.Concat(p.Write, []string{p.Home, p.Temp}) {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			inodes = append(inodes, stat.Ino)
		}
	}
	return inodes
}

// An egress connects a box that has a network of its own to what its policy lists. Clients
// send no proxy their requests for loopback, so each listed port there is forwarded instead.
type egress struct {
	inside   *boxNetwork
	rules    proxy.Rules
	server   *proxy.Server
	refusals refusals
	log      *zap.Logger

	mu       sync.Mutex
	forwards map[netip.AddrPort]net.Listener
	resets   *os.File // nil if the kernel gives none
}

func serveWorkspace(p policy.Policy, files []*os.File, log *zap.Logger) (service, error) {
	inside := &boxNetwork{conn: wire.NewConn(files[0])}
	rules, err := proxy.Parse(p.Network...)
	if err != nil {
		inside.conn.Close()
		return service{}, fmt.Errorf("sandbox.network: %w", err)
	}
	e := &egress{inside: inside, rules: rules, log: log, forwards: map[netip.AddrPort]net.Listener{}}
	e.server = proxy.NewServer(proxy.Gate{Rules: rules, Inside: inside.dial, Upstream: http.ProxyFromEnvironment}, e.refusals.add)
	listener, err := inside.listen(proxyAddress)
	if err != nil {
		e.stop()
		return service{}, fmt.Errorf("start the proxy: %w", err)
	}
	go e.server.Serve(listener)
	e.resets, _ = inside.watchResets() // Without it, a refused port is still refused, only not explained.
	// Where the machine's own folder is shown, there is no place for the short name.
	if p.Temp != "" && p.CheckRead(policy.ShortTemp) != nil {
		p.Temp = policy.ShortTemp
	}
	env := slices.Concat(p.Environ(), proxy.Environ(listener.Addr().String()))
	return service{env: env, begin: e.begin, dial: inside.dial, stop: e.stop}, nil
}

func (e *egress) begin() func() string {
	e.forward()
	e.noteResets()
	refused := e.refusals.begin()
	return func() string {
		e.noteResets()
		return refused()
	}
}

// listedPorts returns the ports to forward. For an address that is listed without a port,
// they are those on which the machine listens now.
func (e *egress) listedPorts() (listed []netip.AddrPort) {
	listening := sync.OnceValue(listeningPorts)
	for _, entry := range e.rules.Loopback() {
		if entry.Port() != 0 {
			listed = slices.Insert(listed, 0, entry)
			continue
		}
		for _, port := range listening() {
			listed = append(listed, netip.AddrPortFrom(entry.Addr(), port))
		}
	}
	return listed[:min(len(listed), maxForwards)]
}

// forward brings the forwards up to date.
func (e *egress) forward() {
	listed := e.listedPorts()
	e.mu.Lock()
	defer e.mu.Unlock()
	for to, listener := range e.forwards {
		if !slices.Contains(listed, to) {
			listener.Close()
			delete(e.forwards, to)
		}
	}
	for _, to := range listed {
		if e.forwards[to] != nil {
			continue
		}
		listener, err := e.inside.listen(to)
		if err != nil {
			// The group's own server may have the port, or the machine may have no IPv6.
			e.log.Debug("a port is not forwarded into a sandbox", zap.Stringer("address", to), zap.Error(err))
			continue
		}
		e.forwards[to] = listener
		go e.server.Forward(listener, to)
	}
}

// noteResets counts it as a refusal if a command found a port closed that is open on the machine.
func (e *egress) noteResets() {
	e.mu.Lock()
	defer e.mu.Unlock()
	listening := sync.OnceValue(listeningPorts)
	for _, port := range closedPorts(e.resets) {
		target := netip.AddrPortFrom(loopback4, port)
		listed := slices.ContainsFunc(e.rules.Loopback(), func(entry netip.AddrPort) bool {
			return entry == target || entry == netip.AddrPortFrom(loopback4, 0)
		})
		if !listed && slices.Contains(listening(), port) {
			e.refusals.add(&proxy.Refusal{Target: target.String()})
		}
	}
}

func (e *egress) stop() {
	e.server.Close()
	e.inside.conn.Close()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.resets.Close()
	e.resets = nil
}
