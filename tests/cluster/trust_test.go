//go:build slow

package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/troupe/troupe/tests/internal/rig"
)

// loopbackStage is newFixture with every node on 127.0.0.1.
func loopbackStage(t *testing.T) *fixture {
	t.Parallel()
	site := rig.New(t)
	return fixtureOf(t, site, site.NewCluster(longLease...))
}

// checkTurn runs a turn on one node by way of another.
func (s *fixture) checkTurn() {
	s.t.Helper()
	nodes := s.Nodes()
	session := nodes[1].Via.Session(s.sessionOn(nodes[0]).ID)
	session.Prompt("run true")
	session.AwaitHistory(toolHistory("run true"))
}

func TestAMisconfiguredNodeIsRefusedClearly(t *testing.T) {
	s := loopbackStage(t)
	voters := s.startAll()
	extra := s.Add()
	refusal := func() string { return extra.Start().Exits(1).Stderr() }

	extra.Env["TROUPE_CLUSTER_SECRET"] = "another secret, long enough"
	rig.Contains(t, refusal(), "different cluster secret")
	extra.Env["TROUPE_CLUSTER_SECRET"] = ""
	rig.Contains(t, refusal(), "TROUPE_CLUSTER_SECRET")
	extra.Env = map[string]string{"OPENCODE_PASSWORD": ""}
	rig.Contains(t, extra.Start().Exits(2).Stderr(), "TROUPE_PASSWORD")
	extra.Env = nil
	extra.Flags = []string{"--peers", voters[0].Addr + "," + voters[1].Addr + "," + extra.Addr}
	rig.Contains(t, refusal(), "different peer list")
	extra.Flags = []string{"--peers", voters[0].Addr}
	rig.Contains(t, refusal(), "--peers")

	rig.Equal(t, "the refused node's state", extra.StateIn(s.Call(http.StatusOK, "GET", "/api/troupe/cluster", nil).Get("data")), "")
	s.checkTurn()
	session := s.NewSession()
	session.Prompt("run env > environment")
	session.Await("idle")
	if env := s.Read("environment"); env == "" || strings.Contains(env, s.Env["TROUPE_CLUSTER_SECRET"]) {
		t.Errorf("a tool's environment is %q, which must not hold the secret", env)
	}
}

func TestGivenCertificatesTakeTheSecretsPlace(t *testing.T) {
	s := loopbackStage(t)
	delete(s.Env, "TROUPE_CLUSTER_SECRET")
	flags, roots := certify(t)
	s.Flags = flags
	s.Flags = append(s.Flags, longLease...)
	first := netip.MustParseAddrPort(s.startAll()[0].Addr)
	s.checkTurn()

	// Each port speaks TLS under that authority, and wants a certificate in return.
	for i := range uint16(3) {
		address := netip.AddrPortFrom(first.Addr(), first.Port()+i).String()
		config := &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}}
		conn, err := tls.Dial("tcp", address, config)
		rig.Must(t, err)
		rig.Must(t, conn.SetDeadline(time.Now().Add(rig.Timeout)))
		if said, err := io.ReadAll(conn); len(said) > 0 || err == nil || os.IsTimeout(err) {
			t.Errorf("%s told a client with no certificate %q, and then %v", address, said, err)
		}
		conn.Close()
	}

	stranger := s.Add()
	stranger.Flags, _ = certify(t)
	rig.Contains(t, stranger.Start().Exits(1).Stderr(), "certificate")
}

// certify makes an authority and a certificate for loopback, and returns their flags.
func certify(t *testing.T) (flags []string, roots *x509.CertPool) {
	dir := t.TempDir()
	save := func(flag, kind string, der []byte, err error) {
		rig.Must(t, err)
		path := filepath.Join(dir, flag+".pem")
		rig.Must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		flags = append(flags, "--cluster-"+flag, path)
	}
	caPublic, caKey, _ := ed25519.GenerateKey(nil)
	public, key, _ := ed25519.GenerateKey(nil)
	tomorrow := time.Now().Add(24 * time.Hour)
	ca := &x509.Certificate{
		Subject: pkix.Name{CommonName: "authority"}, NotAfter: tomorrow,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der, err := x509.CreateCertificate(rand.Reader, ca, ca, caPublic, caKey)
	save("ca", "CERTIFICATE", der, err)
	ca, err = x509.ParseCertificate(der)
	rig.Must(t, err)
	der, err = x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "node"}, NotAfter: tomorrow, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, public, caKey)
	save("cert", "CERTIFICATE", der, err)
	der, err = x509.MarshalPKCS8PrivateKey(key)
	save("key", "PRIVATE KEY", der, err)
	roots = x509.NewCertPool()
	roots.AddCert(ca)
	return flags, roots
}

func TestAnExistingNATSClusterHoldsTheLog(t *testing.T) {
	s := loopbackStage(t)
	// Nodes that hold no replica leave a voter's two further ports free.
	var routes []*url.URL
	var urls []string
	port := func(n *rig.Node, after int) int { return int(netip.MustParseAddrPort(n.Addr).Port()) + after }
	for _, n := range s.Nodes() {
		routes = append(routes, &url.URL{Scheme: "nats", Host: fmt.Sprint("127.0.0.1:", port(n, 1))})
		urls = append(urls, fmt.Sprint("nats://127.0.0.1:", port(n, 2)))
	}
	for i, n := range s.Nodes() {
		nats, err := server.NewServer(&server.Options{
			ServerName: fmt.Sprint("nats", i), Host: "127.0.0.1", Port: port(n, 2), NoSigs: true,
			JetStream: true, StoreDir: t.TempDir(), Routes: routes,
			Cluster: server.ClusterOpts{Name: "existing", Host: "127.0.0.1", Port: port(n, 1)},
		})
		rig.Must(t, err)
		nats.Start()
		t.Cleanup(func() { nats.Shutdown(); nats.WaitForShutdown() })
	}
	s.Flags = append([]string{"--nats", strings.Join(urls, ",")}, longLease...)
	nodes := s.startAll()
	s.checkTurn()

	rig.Contains(t, s.Troupe("verify", "--server", nodes[0].URL).Exits(0).Stderr(), "replicas were not compared")

	session := s.sessionOn(nodes[0])
	session.Prompt("say hello")
	session.Await("idle")
	for _, n := range nodes[:2] { // The nodes are no quorum of anything.
		n.Stop()
		n.Wipe()
	}
	session.Prompt("say more")
	session.AwaitHistory("user: say hello | Done. | succeeded | user: say more | Done. | succeeded")
}
