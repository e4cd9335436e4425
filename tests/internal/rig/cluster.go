package rig

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tidwall/gjson"
)

const (
	voters   = 3
	maxNodes = 7
	// A node has three cluster ports and one for HTTP.
	nodePorts = 4
	// Ports come in blocks, from below those that the kernel hands out by itself.
	// A listener on a block's first port reserves the whole block.
	firstBlock, blockSize, blocks = 10000, 1 + maxNodes*nodePorts, 300
)

// Cluster is nodes that share a site's checkout, config and model.
type Cluster struct {
	// Flags are given to each node that starts.
	Flags []string

	site    *Site
	ports   int
	network *network // nil when the nodes share loopback
	turn    atomic.Uint64

	mu    sync.Mutex
	nodes []*Node
}

// NewCluster returns three voters, not yet started. From now on the site's
// requests go to each running node in turn. The first has the site's data folder.
func (s *Site) NewCluster(flags ...string) *Cluster {
	s.t.Helper()
	return s.newCluster(nil, flags)
}

func (s *Site) newCluster(network *network, flags []string) *Cluster {
	s.t.Helper()
	c := &Cluster{Flags: flags, site: s, ports: s.reservePorts(), network: network}
	s.Env["TROUPE_CLUSTER_SECRET"] = rand.Text() + rand.Text()
	s.cluster = c
	s.pickNode = c.next
	for range voters {
		c.Add()
	}
	c.nodes[0].Data = s.Data
	return c
}

func (s *Site) reservePorts() int {
	s.t.Helper()
	for i := range blocks {
		first := firstBlock + (os.Getpid()+i)%blocks*blockSize
		if lock, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first)); err == nil {
			s.t.Cleanup(func() { lock.Close() })
			return first + 1
		}
	}
	s.t.Fatal("no block of ports is free")
	return 0
}

// Add returns one more node, not yet started. Those after the third are workers.
func (c *Cluster) Add() *Node {
	s := c.site
	s.t.Helper()
	i := len(c.Nodes())
	if i == maxNodes {
		s.t.Fatalf("a cluster has room for %d nodes", maxNodes)
	}
	n := &Node{cluster: c, ip: "127.0.0.1", port: c.ports + i*nodePorts, Env: map[string]string{}}
	if c.network != nil {
		n.ip, n.namespace = c.network.attach(i)
	}
	n.Addr = net.JoinHostPort(n.ip, strconv.Itoa(n.port))
	n.URL = "http://" + net.JoinHostPort(n.ip, strconv.Itoa(n.port+nodePorts-1))
	n.Data = filepath.Join(s.Home, fmt.Sprint("node", i))
	n.Via = &Site{Dir: s.Dir, t: s.t, password: s.password, client: s.client, pickNode: n.address}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes = append(c.nodes, n)
	return n
}

// Nodes returns all the nodes, running or not, with the voters first.
func (c *Cluster) Nodes() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.nodes)
}

// Others returns all the nodes but n.
func (c *Cluster) Others(n *Node) []*Node {
	return slices.DeleteFunc(c.Nodes(), func(other *Node) bool { return other == n })
}

// Peers returns the value of --peers.
func (c *Cluster) Peers() string {
	var addresses []string
	for _, n := range c.Nodes()[:voters] {
		addresses = append(addresses, n.Addr)
	}
	return strings.Join(addresses, ",")
}

func (c *Cluster) next() (string, error) {
	nodes := c.Nodes()
	for range nodes {
		if n := nodes[c.turn.Add(1)%uint64(len(nodes))]; n.Running() {
			return n.URL, nil
		}
	}
	return "", errors.New("no node is running")
}

// Start starts the nodes that are not running, and waits until every node is ready
// and sees all of them up, with no replica behind.
func (c *Cluster) Start() {
	c.site.t.Helper()
	nodes := c.Nodes()
	for _, n := range nodes {
		if !n.Running() {
			n.Start()
		}
	}
	for _, n := range nodes {
		n.AwaitReady()
		n.AwaitView("a whole cluster", func(view gjson.Result) bool {
			anyDown := slices.ContainsFunc(nodes, func(other *Node) bool { return other.StateIn(view) != "up" })
			anyBehind := slices.ContainsFunc(view.Get("logs").Array(), isBehind)
			return !anyDown && !anyBehind
		})
	}
}

func isBehind(log gjson.Result) bool {
	return log.Get("leader").Str == "" || log.Get("behind.#").Int() > 0
}

// Owner returns the node that owns a session.
func (c *Cluster) Owner(s Session) *Node {
	c.site.t.Helper()
	status := s.Status()
	for _, n := range c.Nodes() {
		if n.Addr == status.Get("node").Str {
			return n
		}
	}
	c.site.t.Fatalf("no node owns the session: %s", status.Raw)
	return nil
}

// Node is a member of a cluster, across restarts.
type Node struct {
	Addr, URL, Data string
	// Env and Flags are added to the cluster's when the node starts.
	Env   map[string]string
	Flags []string
	// Hidden is a directory that the node finds empty. See [NeedNamespaces].
	Hidden string
	// Via sends requests to this node alone. Only its methods for requests work.
	Via *Site

	cluster   *Cluster
	ip        string
	port      int
	namespace []string // the command that enters its network namespace, if it has one
	process   atomic.Pointer[Process]

	clockOffset time.Duration
}

// Process returns the node's latest process.
func (n *Node) Process() *Process { return n.process.Load() }

// Running reports whether the node has a process, be it frozen or not ready.
func (n *Node) Running() bool { return n.Process() != nil && !n.Process().Ended() }

func (n *Node) address() (string, error) {
	if !n.Running() {
		return "", fmt.Errorf("%s is not running", n.Addr)
	}
	return n.URL, nil
}

// Start starts the node, and waits for nothing.
func (n *Node) Start() *Process {
	c, s := n.cluster, n.cluster.site
	s.t.Helper()
	flags := slices.Concat(c.Flags, n.Flags)
	if !slices.Contains(flags, "--nats") && !slices.Contains(flags, "--peers") {
		flags = append(flags, "--peers", c.Peers())
	}
	var hide []string
	if n.Hidden != "" {
		hide = []string{"unshare", "-m", "sh", "-c", `mount -t tmpfs tmpfs "$0" && exec "$@"`, n.Hidden}
	}
	line := slices.Concat(n.namespace, hide, []string{
		binary, "serve", "--cluster-addr", n.Addr, "--data", n.Data,
		"--hostname", n.ip, "--port", strconv.Itoa(n.port + nodePorts - 1),
	}, flags)
	cmd := s.Command(line[0], line[1:]...)
	for name, value := range n.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	n.process.Store(s.Start(cmd))
	return n.Process()
}

// Stop drains the node, which must exit 0.
func (n *Node) Stop() {
	n.cluster.site.t.Helper()
	n.Process().Signal(syscall.SIGTERM)
	n.Process().Exits(0)
}

// Wipe removes all that a stopped node has on its disk.
func (n *Node) Wipe() {
	n.cluster.site.t.Helper()
	Must(n.cluster.site.t, os.RemoveAll(n.Data))
}

// Ready reports whether /readyz answers 200.
func (n *Node) Ready() bool {
	reply, err := n.Via.Try("GET", "/readyz", nil)
	return err == nil && reply.Status == http.StatusOK
}

// AwaitReady ends the test unless the node gets ready.
func (n *Node) AwaitReady() {
	t := n.cluster.site.t
	t.Helper()
	Until(t, n.Addr+" is ready", func() bool { return !n.Running() || n.Ready() })
	if !n.Running() {
		t.Fatalf("%s has ended", n.Addr)
	}
}

// AwaitView waits until the node's view of the cluster is as wanted, and returns it.
func (n *Node) AwaitView(what string, wanted func(view gjson.Result) bool) gjson.Result {
	t := n.cluster.site.t
	t.Helper()
	var reply Reply
	var err error
	seen := eventually(slowPoll, func() bool {
		reply, err = n.Via.Try("GET", "/api/troupe/cluster", nil)
		return err == nil && reply.Status == http.StatusOK && wanted(reply.Get("data"))
	})
	if !seen {
		t.Fatalf("%s never saw %s: %s %v", n.Addr, what, reply.Raw, err)
	}
	return reply.Get("data")
}

// AwaitState waits until the node sees another in one of the states.
func (n *Node) AwaitState(other *Node, states ...string) {
	n.cluster.site.t.Helper()
	n.AwaitView(fmt.Sprint(other.Addr, " ", states), func(view gjson.Result) bool {
		return slices.Contains(states, other.StateIn(view))
	})
}

// SetClockOffset makes the node's wall clock wrong by offset from its next start. It fails
// the test if the binary would ignore that.
func (n *Node) SetClockOffset(offset time.Duration) {
	t := n.cluster.site.t
	t.Helper()
	if err := checkBuildTag(binary, clockOffsetTag); err != nil {
		t.Fatal(err)
	}
	n.clockOffset = offset
	n.Env["TROUPE_CLOCK_OFFSET"] = offset.String()
}

// ClockOffset returns what [Node.SetClockOffset] has set.
func (n *Node) ClockOffset() time.Duration { return n.clockOffset }

// StateIn returns the node's state in a view of the cluster, or "" if it is not there.
func (n *Node) StateIn(view gjson.Result) string {
	return view.Get(`nodes.#(address=="` + n.Addr + `").state`).Str
}

var threeNodes = flag.Bool("three-nodes", false, "serve each site with a cluster of three nodes instead of one host")

// UseSingleNode skips the test under -three-nodes, where it would only run again as it has
// without that flag. Command strict knows this one kind of skip by its first words.
func (s *Site) UseSingleNode(why string) {
	s.t.Helper()
	if *threeNodes {
		s.t.Skip("runs only on a single node: " + why)
	}
}

// serveCluster returns a host whose signals and waits reach every node.
func (s *Site) serveCluster(args []string) *Host {
	s.t.Helper()
	if s.cluster == nil {
		s.NewCluster()
	}
	s.cluster.Flags = args
	s.cluster.Start()
	nodes := s.cluster.Nodes()
	h := &Host{Process: nodes[0].Process(), URL: nodes[0].URL}
	for _, n := range nodes[1:] {
		h.peers = append(h.peers, n.Process())
	}
	return h
}
