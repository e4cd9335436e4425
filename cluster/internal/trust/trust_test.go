package trust

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// handshake connects a client to a server on loopback, and returns both ends' errors.
func handshake(client, server *tls.Config) error {
	l := must(tls.Listen("tcp", "127.0.0.1:0", server))
	defer l.Close()
	served := make(chan error)
	go func() {
		conn := must(l.Accept())
		defer conn.Close()
		served <- conn.(*tls.Conn).Handshake()
	}()
	conn, err := tls.Dial("tcp", l.Addr().String(), client)
	if err == nil {
		defer conn.Close()
	}
	return errors.Join(err, <-served)
}

func TestOnlyTheSameSecretConnects(t *testing.T) {
	a, b, stranger := must(FromSecret("12345678")), must(FromSecret("12345678")), must(FromSecret("12345679"))
	for _, year := range []int{1970, 2030, 3000} {
		client, server := a.Client(), b.Server()
		client.Time = func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }
		server.Time = client.Time
		if err := handshake(client, server); err != nil {
			t.Errorf("in %d: %v", year, err)
		}
	}

	credulous, anonymous, old := stranger.Client(), a.Client(), a.Client()
	credulous.InsecureSkipVerify = true
	anonymous.Certificates = nil
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for name, client := range map[string]*tls.Config{"a stranger": credulous, "nobody": anonymous, "TLS 1.2": old} {
		if handshake(client, a.Server()) == nil {
			t.Errorf("the server accepts %s", name)
		}
	}
	open := stranger.Server()
	open.ClientAuth = tls.NoClientCert
	if handshake(a.Client(), open) == nil {
		t.Error("the client accepts a stranger")
	}

	// A change here would cut upgraded nodes off from the rest.
	chains := must(a.config.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: a.config.RootCAs}))
	const want = "3249406fb388501fae36a7b561c1724c55d23b271c99f31f9733d9b57ac663ad"
	if got := hex.EncodeToString(chains[0][1].PublicKey.(ed25519.PublicKey)); got != want {
		t.Errorf("the authority's key is %s, want %s", got, want)
	}
}

func TestAShortSecretIsRefused(t *testing.T) {
	for _, secret := range []string{"", "1234567"} {
		if _, err := FromSecret(secret); err == nil {
			t.Errorf("%q is accepted", secret)
		}
	}
}

func TestCertificatesFromFiles(t *testing.T) {
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600); err != nil {
			t.Fatal(err)
		}
		return file
	}
	newKey := func(seed byte) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(append(make([]byte, 31), seed)) }
	authority := timeless("authority")
	authority.IsCA, authority.KeyUsage = true, x509.KeyUsageCertSign
	caFile := func(seed byte) string {
		return write("CERTIFICATE", must(sign(authority, authority, newKey(seed), newKey(seed))).Raw)
	}
	certFile := func(host string, usages ...x509.ExtKeyUsage) string {
		leaf := timeless("node")
		leaf.IPAddresses, leaf.ExtKeyUsage = []net.IP{net.ParseIP(host)}, usages
		return write("CERTIFICATE", must(sign(leaf, authority, newKey(2), newKey(1))).Raw)
	}
	cert, key, ca := certFile("127.0.0.1"), write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(newKey(2)))), caFile(1)

	here, elsewhere := must(FromFiles(cert, key, ca)), must(FromFiles(certFile("127.0.0.2"), key, ca))
	if err := handshake(elsewhere.Client(), here.Server()); err != nil {
		t.Error(err)
	}
	if handshake(here.Client(), elsewhere.Server()) == nil {
		t.Error("a certificate for another host is accepted")
	}
	for want, files := range map[string][3]string{
		"with the key":      {cert, ca, ca},
		"no such file":      {cert, key, ca + "x"},
		"holds no PEM":      {cert, key, key},
		"unknown authority": {cert, key, caFile(3)},
		"as a client":       {certFile("127.0.0.1", x509.ExtKeyUsageServerAuth), key, ca},
	} {
		if _, err := FromFiles(files[0], files[1], files[2]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
