// Package trust gives the nodes of a cluster the means to recognise each other.
//
// Every connection made with an Identity is TLS 1.3, and both ends prove that
// their certificate comes from the cluster's authority. Whoever holds the
// secret, or any certificate of that authority, is a full member.
package trust

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"math/big"
	"os"
	"time"
)

const (
	minSecretBytes = 8

	// Nodes of different versions must derive the same authority, so these
	// three never change.
	kdfSalt   = "troupe cluster authority 1"
	kdfRounds = 600_000
	nodeName  = "node.troupe.invalid"
)

// An Identity is a node's certificate and the authority that it trusts.
type Identity struct {
	config *tls.Config
}

// FromSecret derives an authority from secret and has it certify a fresh key.
// The result depends on no clock and on no host name.
func FromSecret(secret string) (*Identity, error) {
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("the cluster secret has %d bytes, and needs at least %d", len(secret), minSecretBytes)
	}
	// Anyone who can connect sees a signature against which to try guesses, so
	// each guess is made slow.
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(kdfSalt), kdfRounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the cluster's authority: %w", err)
	}
	caKey := ed25519.NewKeyFromSeed(seed)
	template := timeless("Troupe cluster")
	template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
	ca, err := sign(template, template, caKey, caKey)
	if err != nil {
		return nil, err
	}

	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, fmt.Errorf("make the node's key: %w", err)
	}
	template = timeless("Troupe node")
	template.DNSNames = []string{nodeName}
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	leaf, err := sign(template, ca, key, caKey)
	if err != nil {
		return nil, err
	}

	roots := x509.NewCertPool()
	roots.AddCert(ca)
	config := mutual(tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: key, Leaf: leaf}, roots)
	config.ServerName = nodeName
	return &Identity{config}, nil
}

// timeless returns the template of a certificate that every clock finds valid.
func timeless(name string) *x509.Certificate {
	return &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Date(1950, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
}

func sign(template, issuer *x509.Certificate, key, issuerKey ed25519.PrivateKey) (*x509.Certificate, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), issuerKey)
	if err != nil {
		return nil, fmt.Errorf("sign a certificate: %w", err)
	}
	return x509.ParseCertificate(der)
}

// FromFiles reads a certificate, its key and the authority from PEM files. The
// certificate must be good for both servers and clients, and must name the host
// at which the other nodes reach this one.
func FromFiles(cert, key, ca string) (*Identity, error) {
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("load the cluster certificate %s with the key %s: %w", cert, key, err)
	}
	pem, err := os.ReadFile(ca)
	if err != nil {
		return nil, fmt.Errorf("load the cluster's authority: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("load the cluster's authority: %s holds no PEM certificate", ca)
	}
	if err := verify(pair, roots); err != nil {
		return nil, fmt.Errorf("other nodes would refuse the certificate %s under the authority %s: %w", cert, ca, err)
	}
	return &Identity{mutual(pair, roots)}, nil
}

func verify(pair tls.Certificate, roots *x509.CertPool) error {
	chain := x509.NewCertPool()
	for _, der := range pair.Certificate[1:] {
		c, err := x509.ParseCertificate(der)
		if err != nil {
			return err
		}
		chain.AddCert(c)
	}
	for role, usage := range map[string]x509.ExtKeyUsage{"server": x509.ExtKeyUsageServerAuth, "client": x509.ExtKeyUsageClientAuth} {
		options := x509.VerifyOptions{Roots: roots, Intermediates: chain, KeyUsages: []x509.ExtKeyUsage{usage}}
		if _, err := pair.Leaf.Verify(options); err != nil {
			return fmt.Errorf("as a %s: %w", role, err)
		}
	}
	return nil
}

func mutual(cert tls.Certificate, roots *x509.CertPool) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{cert},
		RootCAs:      roots,
		ClientCAs:    roots,
		ClientAuth:   tls.RequireAndVerifyClientCert,
	}
}

// Server returns a new configuration for accepting other nodes. It can also
// dial, as NATS requires of the configuration of its routes.
func (id *Identity) Server() *tls.Config { return id.config.Clone() }

// Client returns a new configuration for dialling other nodes. Where ServerName
// is empty the dialler sets it to the host, as gRPC, NATS and tls.Dial do.
func (id *Identity) Client() *tls.Config { return id.config.Clone() }
