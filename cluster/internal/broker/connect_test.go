//go:build slow

package broker

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/troupe/troupe/cluster/internal/trust"
)

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	peers := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	members := []*node{newNode(t, peers[0], peers).start(), newNode(t, peers[1], peers).start()}
	other, err := trust.FromSecret("another secret")
	must(t, err)
	otherPeers := []string{peers[0], peers[1], freeAddr(t)}
	for _, c := range []struct {
		name, addr string
		peers      []string
		trust      *trust.Identity
		cause      string
	}{
		{"a worker", freeAddr(t), peers, other, "different cluster secret"},
		{"a voter", peers[2], peers, other, "different cluster secret"},
		{"a worker", freeAddr(t), otherPeers, members[0].o.Trust, "different peer list"},
		{"a voter", otherPeers[2], otherPeers, members[0].o.Trust, "different peer list"},
	} {
		t.Run(c.name+" with a "+c.cause, func(t *testing.T) {
			n := newNode(t, c.addr, c.peers)
			n.o.Trust = c.trust
			n.start()
			eventually(t, "the node is refused", func() bool { return len(n.Failed()) > 0 })
			wantError(t, <-n.Failed(), c.cause, peers[0], peers[1])
			eventually(t, "a member says why", func() bool { return members[0].said(c.cause) > 0 })
			if n.voter == nil && n.conn.IsConnected() || n.voter != nil && n.voter.server().NumRemotes() > 0 {
				t.Error("the stranger is connected")
			}
		})
	}
	for _, m := range members {
		if len(m.Failed()) > 0 {
			t.Errorf("a minority turned a member out: %v", <-m.Failed())
		}
	}
	bare := members[0].o.Trust.Client()
	bare.Certificates = nil
	conn, err := nats.Connect(addrWithPortOffset(peers[0], clientPort), nats.Secure(bare), nats.TLSHandshakeFirst(), nats.Token(members[0].o.clusterName()))
	if err == nil {
		conn.Close()
		t.Error("a client without a certificate is let in")
	}
}

func TestAnExistingNATSCluster(t *testing.T) {
	t.Parallel()
	addrs := []string{freeAddr(t), freeAddr(t), freeAddr(t)}
	var routes []*url.URL
	var urls []string
	for _, addr := range addrs {
		routes = append(routes, &url.URL{Scheme: "nats", Host: addrWithPortOffset(addr, routePort)})
		urls = append(urls, "nats://me:hunter2@"+addrWithPortOffset(addr, clientPort))
	}
	n := newNode(t, freeAddr(t), nil)
	n.o.URL, n.o.Trust = strings.Join(urls, ","), nil
	n.start()
	for i, addr := range addrs {
		host, port := splitAddr(addr)
		s, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("n", i), Host: host, Port: port + clientPort, Username: "me", Password: "hunter2",
			NoSigs: true, NoLog: true, JetStream: true, StoreDir: t.TempDir(),
			Routes: routes, Cluster: server.ClusterOpts{Name: "theirs", Host: host, Port: port + routePort},
		})
		must(t, err)
		s.Start()
		t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	}
	l := n.open("log")
	want, _ := fill(t, l, "key", 3)
	same(t, want, history(t, l))
	if h := awaitHealth(t, l); !strings.HasPrefix(h.Leader, "n") {
		t.Errorf("the leader is %q", h.Leader)
	}

	intruder := newNode(t, freeAddr(t), nil)
	intruder.o.URL = strings.ReplaceAll(n.o.URL, "hunter2", "hunter3")
	intruder.start()
	eventually(t, "the refusal is logged", func() bool { return intruder.said("uthorization") > 0 })
	if n.said("hunter")+intruder.said("hunter") > 0 {
		t.Error("a password is logged")
	}
}
