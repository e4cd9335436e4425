// Package login gets a token from a host, and keeps it for later commands.
//
// It guarantees that a token is readable only by its owner, and is returned only for the
// addresses that it was stored for.
package login

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/troupe/troupe/internal/base/atomicfile"
	"github.com/troupe/troupe/internal/base/text"
)

// Store is a folder with one file for each server's address. The empty Store holds nothing.
type Store string

var defaultPorts = map[string]string{"http": ":80", "https": ":443"}

// path gives the spellings of one address the same file.
func (s Store) path(address string) string {
	if u, err := url.Parse(address); err == nil {
		u.Host = strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme])
		if u.Hostname() == "localhost" {
			u.Host = strings.Replace(u.Host, "localhost", "127.0.0.1", 1)
		}
		address = u.String()
	}
	return filepath.Join(string(s), url.QueryEscape(strings.TrimRight(address, "/"))+".token")
}

// Token returns the token that is stored for every one of the addresses, or "". A client
// sends its token to any of them, so one that is known to only some would leak.
func (s Store) Token(addresses []string) (secret string, err error) {
	if s == "" {
		return "", nil
	}
	for i, address := range addresses {
		content, err := os.ReadFile(s.path(address))
		if errors.Is(err, fs.ErrNotExist) {
			return "", nil
		}
		if err != nil {
			return "", fmt.Errorf("read the stored token: %w", err)
		}
		found := strings.TrimSpace(text.Decode(content))
		if i > 0 && found != secret {
			return "", nil
		}
		secret = found
	}
	return secret, nil
}

// Prepare makes the folder. Done before there is a token, that gives a running sandbox time to hide it.
func (s Store) Prepare() error {
	if s == "" {
		return errors.New("HOME is not set, so there is nowhere to keep a token")
	}
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return fmt.Errorf("make the folder for tokens: %w", err)
	}
	return nil
}

// Save stores a token for the addresses. The folder must have been prepared.
func (s Store) Save(addresses []string, secret string) error {
	for _, address := range addresses {
		if err := atomicfile.Write(s.path(address), []byte(secret+"\n"), 0o600); err != nil {
			return fmt.Errorf("store the token: %w", err)
		}
	}
	return atomicfile.SyncDir(string(s))
}

// Forget removes the tokens of the addresses.
func (s Store) Forget(addresses []string) error {
	for _, address := range addresses {
		if err := os.Remove(s.path(address)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the stored token: %w", err)
		}
	}
	return nil
}
