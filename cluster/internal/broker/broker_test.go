package broker

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/troupe/troupe/cluster/internal/trust"
)

func TestBadOptions(t *testing.T) {
	const a, b, c = "127.0.0.1:10", "127.0.0.1:20", "127.0.0.1:30"
	id, err := ourIdentity()
	must(t, err)
	peers := []string{a, b, c}
	for _, c := range []struct {
		want string
		o    Options
	}{
		{"not HOST:PORT", Options{Addr: "127.0.0.1"}},
		{"not HOST:PORT", Options{Addr: ":7100"}},
		{"not HOST:PORT", Options{Addr: "127.0.0.1:65534"}},
		{"not HOST:PORT", Options{Addr: a, Peers: []string{b, c, "x"}, Trust: id}},
		{"no host", Options{Addr: "0.0.0.0:7100"}},
		{"3 voters, not 2", Options{Addr: a, Peers: peers[:2]}},
		{"twice", Options{Addr: a, Peers: []string{b, b, c}, Trust: id}},
		{"secret or certificates", Options{Addr: a, Peers: peers}},
		{"directory", Options{Addr: a, Peers: peers, Trust: id}},
		{"not both", Options{Addr: a, Peers: peers, URL: b}},
		{"none is named", Options{Addr: a, Peers: peers, Credentials: "file"}},
		{"read the credentials", Options{Addr: a, URL: b, Credentials: t.TempDir()}},
		{"URL number 2", Options{Addr: a, URL: b + ",nats://me:hunter2%@" + c}},
		{"URL number 1", Options{Addr: a, URL: "nats://localhost:1/hunter2@" + c}},
		{"URL number 1", Options{Addr: a, URL: "nats://me:hunter2,x@" + c}},
	} {
		err := c.o.validate()
		if err == nil && c.o.Credentials != "" {
			_, err = Start(c.o)
		}
		wantError(t, err, c.want)
		if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q shows the password", err)
		}
	}
}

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
	conn, err := nats.Connect(shift(peers[0], clientPort), nats.Secure(bare), nats.TLSHandshakeFirst(), nats.Token(members[0].o.clusterName()))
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
		routes = append(routes, &url.URL{Scheme: "nats", Host: shift(addr, routePort)})
		urls = append(urls, "nats://me:hunter2@"+shift(addr, clientPort))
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

func TestNothingIsKeptForALaterConnection(t *testing.T) {
	t.Parallel()
	n := newNode(t, freeAddr(t), nil)
	n.o.URL = shift(n.o.Addr, clientPort)
	n.start().Broadcast([]byte("lost"))
	if sent := n.conn.Stats().OutMsgs; sent > 0 {
		t.Errorf("%d messages wait for a connection", sent)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := n.Open(ctx, "log", false)
	wantError(t, err, "open the log", "deadline")
}

func TestTheServersComplaintsDoNotFlood(t *testing.T) {
	core, logs := observer.New(zap.InfoLevel)
	l := &serverLogger{logger: zap.New(core)}
	l.Noticef("Server is ready")
	l.Warnf("Waiting for routing to be established...")
	for i := range 10 {
		for _, host := range []string{"10.0.0.1", "10.0.0.2"} {
			l.Errorf(net.JoinHostPort(host, fmt.Sprint(40000+i))+" - cid:%d - authentication error", i)
		}
		l.Errorf("disk full after %d bytes", i)
	}
	var got []string
	for _, e := range logs.TakeAll() {
		got = append(got, fmt.Sprint(e.Level, " ", e.Message))
	}
	same(t, []string{
		"warn " + wrongPeers + "10.0.0.1:40000 - cid:0 - authentication error",
		"warn " + wrongPeers + "10.0.0.2:40000 - cid:0 - authentication error",
		"error disk full after 0 bytes",
	}, got)
	for i := range 2 * maxComplaints {
		l.Warnf("stream s%d", i)
	}
	if logs.Len() > maxComplaints {
		t.Errorf("%d complaints were logged", logs.Len())
	}
}
