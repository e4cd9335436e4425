package rig

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/scripted"
)

// privateNetwork is set for tests that have a network namespace of their own.
const privateNetwork = "TROUPE_TEST_PRIVATE_NETWORK"

var (
	errNoNamespaces = errors.New("TestMain does not call MainInNamespace")
	networks        atomic.Int64
)

// NeedNamespaces skips the test unless each node can have namespaces of its own,
// which partitions and [Node.Hidden] need.
func NeedNamespaces(t testing.TB) {
	t.Helper()
	if errNoNamespaces != nil {
		t.Skipf("this test needs network namespaces and nftables: %v", errNoNamespaces)
	}
}

// MainInNamespace is [Main] for tests of clusters. It runs them in a new network namespace,
// if the machine can make one, so that the machine's own network never changes. Their
// waits are long, so it also polls less often.
func MainInNamespace(m *testing.M) {
	poll = slowPoll
	if os.Getenv(privateNetwork) != "" {
		errNoNamespaces = nil
		Main(m)
		return
	}
	flags := "-rn"
	if os.Geteuid() == 0 {
		flags = "-n"
	}
	const probe = "ip link add name b type bridge && ip link add name v type veth && unshare -n true && " +
		"unshare -m mount -t tmpfs tmpfs . && " +
		"nsenter -t $$ -n nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }'"
	errNoNamespaces = runScript([]string{"unshare", flags}, probe)
	if errNoNamespaces != nil {
		Main(m)
		return
	}
	code := 0
	withBinary(func() {
		wrapper := []string{flags, "sh", "-c", adminPath + `ip link set lo up && exec "$@"`, "sh"}
		cmd := exec.Command("unshare", append(wrapper, os.Args...)...)
		cmd.Env = append(os.Environ(), privateNetwork+"=1", "TROUPE_BINARY="+binary)
		cmd.Stdout = os.Stdout
		cmd.Stderr = os.Stderr
		cmd.SysProcAttr = attributes()
		if err := cmd.Run(); err != nil {
			code = 1
		}
	})
	os.Exit(code)
}

const adminPath = "PATH=$PATH:/usr/sbin:/sbin; "

// runScript runs a shell script. enter, if set, is the command that enters a namespace.
func runScript(enter []string, script string) error {
	line := slices.Concat(enter, []string{"sh", "-ec", adminPath + script})
	if out, err := exec.Command(line[0], line[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", line[0], err, strings.TrimSpace(string(out)))
	}
	return nil
}

// A network is a bridge in the tests' namespace, with a namespace for each node.
type network struct {
	t      testing.TB
	bridge string
	prefix string // of its addresses
}

// NewSeparableCluster is [Site.NewCluster] with each node in a network namespace, so
// that [Node.DropPacketsFrom] can cut it off. The nodes always reach the model and
// the test. On a machine without namespaces they share loopback: see [NeedNamespaces].
func (s *Site) NewSeparableCluster(flags ...string) *Cluster {
	s.t.Helper()
	if errNoNamespaces != nil {
		return s.NewCluster(flags...)
	}
	id := networks.Add(1)
	n := &network{t: s.t, bridge: fmt.Sprint("br", id), prefix: fmt.Sprintf("10.%d.%d.", id>>8, id&0xff)}
	Must(s.t, runScript(nil, fmt.Sprintf("ip link add name %[1]s address 02:00:00:00:00:01 type bridge; "+
		"ip addr add %[2]s254/24 dev %[1]s; ip link set %[1]s up", n.bridge, n.prefix)))

	listener, err := net.Listen("tcp", n.prefix+"254:0")
	Must(s.t, err)
	model := &http.Server{Handler: scripted.Handler(s.Model.reply), ReadHeaderTimeout: Timeout}
	go model.Serve(listener) //nolint:errcheck // The nodes report a model that fails.
	s.t.Cleanup(func() { model.Close() })
	s.Config["providers"] = Object{"test": Object{"settings": Object{"baseURL": fmt.Sprintf("http://%s/v1", listener.Addr())}}}
	return s.newCluster(n, flags)
}

// attach makes the namespace of node i. A process holds it until the test ends.
func (n *network) attach(i int) (ip string, enter []string) {
	n.t.Helper()
	holder := exec.Command("unshare", "-n", "sh", "-c", "echo; exec cat")
	stdin, err := holder.StdinPipe()
	Must(n.t, err)
	stdout, err := holder.StdoutPipe()
	Must(n.t, err)
	Must(n.t, holder.Start())
	n.t.Cleanup(func() {
		stdin.Close()
		Must(n.t, holder.Wait())
	})
	_, err = stdout.Read(make([]byte, 1))
	Must(n.t, err)

	pid := strconv.Itoa(holder.Process.Pid)
	ip = n.prefix + strconv.Itoa(i+1)
	enter = []string{"nsenter", "-t", pid, "-n"}
	Must(n.t, runScript(nil, fmt.Sprintf("ip link add name %[1]sn%[2]d type veth peer name eth0 netns %[3]s; "+
		"ip link set %[1]sn%[2]d master %[1]s up", n.bridge, i, pid)))
	Must(n.t, runScript(enter, "ip link set lo up; ip addr add "+ip+"/24 dev eth0; ip link set eth0 up; "+
		"nft 'add table ip faults; add chain ip faults input { type filter hook input priority 0; }'"))
	return ip, enter
}

// DropPacketsFrom drops every packet that comes to the node from the others.
func (n *Node) DropPacketsFrom(others ...*Node) {
	n.cluster.site.t.Helper()
	for _, other := range others {
		n.nft("add rule ip faults input ip saddr " + other.ip + " drop")
	}
}

// DropConnectionsFrom is [Node.DropPacketsFrom] for the connections that the others open. Those
// that the node opens itself go on working.
func (n *Node) DropConnectionsFrom(others ...*Node) {
	n.cluster.site.t.Helper()
	for _, other := range others {
		n.nft(fmt.Sprintf("add rule ip faults input ip saddr %s tcp dport %d-%d drop", other.ip, n.port, n.port+nodePorts-1))
	}
}

// Reconnect ends every partition.
func (c *Cluster) Reconnect() {
	c.site.t.Helper()
	for _, n := range c.Nodes() {
		n.nft("flush chain ip faults input")
	}
}

func (n *Node) nft(command string) {
	t := n.cluster.site.t
	t.Helper()
	if n.namespace == nil {
		t.Fatalf("%s has no network namespace of its own", n.Addr)
	}
	Must(t, runScript(n.namespace, "nft "+command))
}
