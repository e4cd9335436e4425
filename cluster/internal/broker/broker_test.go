package broker

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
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

func TestNothingIsKeptForALaterConnection(t *testing.T) {
	t.Parallel()
	n := newNode(t, freeAddr(t), nil)
	n.o.URL = addrWithPortOffset(n.o.Addr, clientPort)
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
	for i := range 2 * maxWarnings {
		l.Warnf("stream s%d", i)
	}
	if logs.Len() > maxWarnings {
		t.Errorf("%d warnings were logged", logs.Len())
	}
}
