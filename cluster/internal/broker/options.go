package broker

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/cluster/internal/trust"
)

const (
	// voters is the number of replicas of every log.
	voters = 3

	// A voter's ports, counted from the one in its address.
	routePort  = 1
	clientPort = 2
)

// Options say where a node finds the log.
type Options struct {
	// Addr is this node's HOST:PORT. If it is among Peers the node is a voter,
	// and listens on the next two ports.
	Addr string
	// Peers are the addresses of the voters, in any order.
	Peers []string

	// URL names an existing NATS cluster in place of Peers, as URLs with commas
	// between. Credentials is the path of a creds file for it.
	URL, Credentials string

	// Dir holds a voter's replica, and belongs to this package.
	Dir    string
	Trust  *trust.Identity
	Logger *zap.Logger

	// Applied, if set, returns the last message of each key that this node has applied
	// of the log called name. A voter's replica must hold those too.
	Applied func(name string) (map[string]uint64, error)
	// ScrubInterval is about how often a voter compares its replica with the others.
	// The default is an hour.
	ScrubInterval time.Duration
}

func (o Options) validate() error {
	if err := checkAddr(o.Addr); err != nil {
		return err
	}
	switch {
	case o.URL != "" && len(o.Peers) > 0:
		return errors.New("name either peers or an existing NATS cluster, not both")
	case o.URL != "":
		return checkURLs(o.URL)
	case o.Credentials != "":
		return errors.New("NATS credentials are for an existing NATS cluster, and none is named")
	case len(o.Peers) != voters:
		return fmt.Errorf("the peer list must name %d voters, not %d; further nodes join with the same list",
			voters, len(o.Peers))
	case o.Trust == nil:
		return errors.New("a cluster needs a secret or certificates")
	case o.isVoter() && o.Dir == "":
		return errors.New("a voter needs a directory for its replica")
	}
	for i, peer := range o.Peers {
		if err := checkAddr(peer); err != nil {
			return err
		}
		if slices.Contains(o.Peers[:i], peer) {
			return fmt.Errorf("the peer list names %s twice", peer)
		}
	}
	return nil
}

func (o Options) isVoter() bool { return slices.Contains(o.Peers, o.Addr) }

// others returns the voters other than this node.
func (o Options) others() []string {
	return slices.DeleteFunc(slices.Clone(o.Peers), func(peer string) bool { return peer == o.Addr })
}

// clusterName is the peer list itself. Servers of different names do not join,
// and each tells its name to whoever connects.
func (o Options) clusterName() string {
	return strings.Join(slices.Sorted(slices.Values(o.Peers)), ",")
}

func checkAddr(addr string) error {
	host, port := splitAddr(addr)
	if host == "" || strings.ContainsAny(host, " \t\r\n,/@") || port < 1 || port+clientPort > 65535 {
		return fmt.Errorf("the cluster address %q is not HOST:PORT with a port from 1 to %d", addr, 65535-clientPort)
	}
	if net.ParseIP(host).IsUnspecified() {
		return fmt.Errorf("the cluster address %q names no host that other nodes can reach", addr)
	}
	return nil
}

// splitAddr returns zero for what it cannot parse.
func splitAddr(addr string) (host string, port int) {
	host, digits, _ := net.SplitHostPort(addr)
	n, _ := strconv.ParseUint(digits, 10, 16)
	return host, int(n)
}

// addrWithPortOffset returns the address that lies some ports after addr.
func addrWithPortOffset(addr string, ports int) string {
	host, port := splitAddr(addr)
	return net.JoinHostPort(host, strconv.Itoa(port+ports))
}
