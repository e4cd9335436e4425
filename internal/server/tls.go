package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/server/upgrade"
)

// localName is what commands on the host's machine ask for in a handshake. They get a
// certificate that the host has made and put in its record, so they reach it
// whatever names the operator's own is for, and whoever has signed that.
const localName = "local.troupe.invalid"

// certificates serves the operator's certificate, and the local one.
type certificates struct {
	certFile, keyFile string
	local             tls.Certificate
	key               ed25519.PrivateKey // the local one's
	log               *zap.Logger

	mu       sync.Mutex
	current  *tls.Certificate
	modified [2]int64
}

// newCertificates makes a local certificate, unless it inherits one.
func newCertificates(certFile, keyFile string, inherited *upgrade.State, log *zap.Logger) (*certificates, error) {
	c := &certificates{certFile: certFile, keyFile: keyFile, log: log}
	if err := c.reload(); err != nil {
		return nil, err
	}
	if inherited != nil {
		c.setLocal(inherited.Certificate, inherited.Key)
		return c, nil
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	// Its key lives only as long as the process, so its dates need bound nothing.
	template := &x509.Certificate{DNSNames: []string{localName}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(100, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	c.setLocal(der, private)
	return c, err
}

func (c *certificates) setLocal(der []byte, key ed25519.PrivateKey) {
	c.local = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	c.key = key
}

// reload reads the files if they have changed. It keeps what it has if they are unfit.
func (c *certificates) reload() error {
	var modified [2]int64
	for i, path := range []string{c.certFile, c.keyFile} {
		if info, err := os.Stat(path); err == nil {
			modified[i] = info.ModTime().UnixNano()
		}
	}
	if c.current != nil && modified == c.modified {
		return nil
	}
	c.modified = modified
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	if err != nil {
		return fmt.Errorf("load the certificate %s with the key %s: %w", c.certFile, c.keyFile, err)
	}
	c.current = &pair
	return nil
}

func (c *certificates) get(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if hello.ServerName == localName {
		return &c.local, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.reload(); err != nil {
		c.log.Warn("going on with the previous certificate", zap.Error(err))
	}
	return c.current, nil
}

// transport returns what reaches the recorded host, which is on this machine.
func (r Record) transport() (*http.Transport, error) {
	if r.Certificate == nil {
		return &http.Transport{}, nil
	}
	certificate, err := x509.ParseCertificate(r.Certificate)
	if err != nil {
		return nil, fmt.Errorf("read the certificate in the host's record: %w", err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: localName}}, nil
}
