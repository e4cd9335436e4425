package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/troupe/troupe/cluster/internal/trust"
)

// The defaults of a [Config].
const (
	DefaultLease   = 15 * time.Second
	DefaultMaxSkew = 2 * time.Second
)

const (
	voters   = 3
	minLease = 3 * time.Second
	// A node listens on its own port and on this many after it.
	extraPorts = 2
)

// Config describes a node. It needs Addr, one of Peers and NATS, and either
// Secret or the three files.
type Config struct {
	// Addr is the HOST:PORT at which other nodes reach this one. A voter uses the
	// next two ports too.
	Addr string
	// Peers are the addresses of the three voters, the same on every node. A node
	// that is not among them is a worker, and holds no replica.
	Peers []string
	// NATS holds the URLs of an existing NATS cluster, separated by commas, and
	// NATSCredentials names its credentials file, if it needs one.
	NATS, NATSCredentials string

	// Secret is what the nodes derive their certificates from.
	Secret string
	// CertFile, KeyFile and CAFile name PEM files to use in place of a Secret.
	CertFile, KeyFile, CAFile string

	// Lease is how long a node may go on working without reaching a quorum. It
	// should outlast an election of the log's leader, which takes up to 9 s.
	Lease time.Duration
	// MaxSkew is how far a node's clock may be from the others'.
	MaxSkew time.Duration

	// MoveIn moves what the data folder has stored as a single node into the cluster.
	MoveIn bool
	// URL is where clients reach this node. It is only shown.
	URL string
	// Clock is the wall clock that is compared with the other nodes'. The default is [time.Now].
	// Leases go by the monotonic clock.
	Clock func() time.Time
}

// Check returns what is wrong with the config, or with the files that it names.
func (c Config) Check() error {
	c, err := c.checked()
	if err != nil {
		return err
	}
	_, err = c.identity()
	return err
}

// checked returns the config with its defaults, or what is wrong with it.
func (c Config) checked() (Config, error) {
	c.Lease = cmp.Or(c.Lease, DefaultLease)
	c.MaxSkew = cmp.Or(c.MaxSkew, DefaultMaxSkew)
	if c.Clock == nil {
		c.Clock = time.Now
	}
	c.Peers = slices.Compact(slices.Sorted(slices.Values(c.Peers)))
	switch {
	case (c.NATS == "") == (len(c.Peers) == 0):
		return c, errors.New("a node needs either the voters' addresses (--peers) or a NATS cluster (--nats)")
	case c.NATS == "" && len(c.Peers) != voters:
		return c, fmt.Errorf("--peers names %d different voters, and a cluster has %d; further nodes join with the same list",
			len(c.Peers), voters)
	case c.Lease < minLease:
		return c, fmt.Errorf("the lease is %v, and must be at least %v", c.Lease, minLease)
	case c.MaxSkew < 0:
		return c, fmt.Errorf("the skew bound is %v, and must not be negative", c.MaxSkew)
	}
	for _, addr := range append([]string{c.Addr}, c.Peers...) {
		if err := checkAddress(addr); err != nil {
			return c, err
		}
	}
	return c, nil
}

func checkAddress(addr string) error {
	invalid := fmt.Errorf("the cluster address %q is not a HOST:PORT that other nodes can reach", addr)
	host, digits, err := net.SplitHostPort(addr)
	if err != nil || host == "" || net.ParseIP(host).IsUnspecified() {
		return invalid
	}
	port, err := strconv.Atoi(digits)
	if err != nil || port < 1 || port > math.MaxUint16-extraPorts {
		return invalid
	}
	return nil
}

func (c Config) identity() (*trust.Identity, error) {
	files := []string{c.CertFile, c.KeyFile, c.CAFile}
	switch {
	case !slices.Contains(files, ""):
		return trust.FromFiles(c.CertFile, c.KeyFile, c.CAFile)
	case cmp.Or(files...) != "":
		return nil, errors.New("--cluster-cert, --cluster-key and --cluster-ca go together")
	case c.Secret == "":
		return nil, errors.New("a cluster needs TROUPE_CLUSTER_SECRET, or else --cluster-cert, --cluster-key and --cluster-ca")
	}
	return trust.FromSecret(c.Secret)
}
