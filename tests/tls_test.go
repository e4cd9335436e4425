package tests

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// certify writes cert.pem and key.pem for a name, and returns a client's config for them.
func certify(t *testing.T, site *rig.Site, name string, modified time.Time) *tls.Config {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	rig.Must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	rig.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	rig.Must(t, err)
	site.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	site.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	rig.Must(t, os.Chtimes(filepath.Join(site.Dir, "cert.pem"), modified, modified))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(site.Read("cert.pem")))
	return &tls.Config{RootCAs: roots, ServerName: name}
}

func TestAHostWithTLSIsFoundAndRenewsItsCertificate(t *testing.T) {
	site := newSite(t)
	site.UseSingleNode("the rig's nodes speak plain HTTP")
	flags := []string{"--tls-cert", "cert.pem", "--tls-key", "key.pem"}
	rig.Contains(t, site.Troupe(append([]string{"serve", "--port=0"}, flags...)...).Exits(1).Stderr(), "load the certificate cert.pem")
	site.Troupe("serve", "--port=0", "--tls-cert=", "--tls-key=").Exits(2)

	first := certify(t, site, "first.example", time.Unix(1, 0))
	host := site.Serve(flags...)
	handshake := func(config *tls.Config) {
		t.Helper()
		conn, err := tls.Dial("tcp", strings.TrimPrefix(host.URL, "https://"), config)
		rig.Must(t, err)
		conn.Close()
	}
	handshake(first)
	site.Write("cert.pem", "half a renewal")
	handshake(first)
	handshake(certify(t, site, "second.example", time.Unix(2, 0)))

	site.Model.Expect(scripted.Run(scripted.Use("read", rig.Object{"path": "key.pem"})), scripted.Say("Over TLS."))
	rig.Contains(t, site.Troupe("run", "Hello.").Exits(0).Stdout(), "Over TLS.")
	if runtime.GOOS == "linux" { // Elsewhere there is no sandbox.
		rig.Contains(t, site.Model.Await(2).Results()[0], "the sandbox hides")
	}
	site.Troupe("session", "list", "--server", host.URL).Exits(0)
	// Without the host's record, a certificate that nobody has signed is refused.
	rig.Contains(t, site.Troupe("session", "list", "--server", host.URL, "--data", t.TempDir()).Exits(1).Stderr(), "certificate")
}
