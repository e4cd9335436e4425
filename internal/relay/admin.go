package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/relay/internal/store"
)

const (
	adminSocket = "admin.sock"
	// maxSocketPath is the longest path that fits in a Unix socket address on every system.
	maxSocketPath        = 100
	maxAdminRequestBytes = 64 << 10
	// adminTimeout limits one admin request, and also the wait for the store's lock.
	adminTimeout = time.Minute
	adminRetry   = 20 * time.Millisecond
)

// The records of the relay's store.
type (
	User     = store.User
	Token    = store.Token
	Repaired = store.Repaired
)

// Admin manages the users of the relay in a data folder. If that relay is running, Admin sends
// its requests to it, through a socket that only the folder's owner can reach. Otherwise it
// opens the store itself.
type Admin struct{ DataDir string }

// Issue creates a token for a user, and creates the user if needed. Only a hash of the secret
// is stored, so it cannot be shown again. With a zero expires it lasts until it is revoked.
func (a Admin) Issue(user, label string, expires time.Time) (t Token, secret string, err error) {
	r, err := a.do(adminRequest{Verb: "issue", User: user, Label: label, Expires: expires})
	return r.Token, r.Secret, err
}

// Revoke erases a token, given its id or its secret, and ends its connections.
func (a Admin) Revoke(id string) (Token, error) {
	r, err := a.do(adminRequest{Verb: "revoke", TokenID: id})
	return r.Token, err
}

// SetOrgs replaces a user's organizations. The first is the user's account.
func (a Admin) SetOrgs(user string, orgs []string) error {
	_, err := a.do(adminRequest{Verb: "orgs", User: user, Orgs: orgs})
	return err
}

// List returns all users by name, and all tokens, oldest first.
func (a Admin) List() ([]User, []Token, error) {
	r, err := a.do(adminRequest{Verb: "list"})
	return r.Users, r.Tokens, err
}

// Repair salvages a damaged store. The relay must not be running.
func (a Admin) Repair(ctx context.Context) (Repaired, error) {
	if _, err := os.Stat(folder(a.DataDir)); err != nil {
		return Repaired{}, fmt.Errorf("%s holds no relay store: %w", a.DataDir, err)
	}
	return store.Repair(ctx, folder(a.DataDir))
}

// adminRequest and adminReply cross the admin socket as JSON, one of each per connection.
type adminRequest struct {
	// Verb is "issue", "revoke", "orgs" or "list". It says which other fields are set.
	Verb    string
	User    string
	Label   string
	Expires time.Time
	TokenID string
	Orgs    []string
}

type adminReply struct {
	Token  Token
	Secret string
	Users  []User
	Tokens []Token
	Error  string
}

// do runs req on the store, or sends it to the running relay that has the store locked.
func (a Admin) do(req adminRequest) (adminReply, error) {
	deadline := time.Now().Add(adminTimeout)
	for {
		s, err := open(a.DataDir, zap.NewNop())
		if err == nil {
			reply, err := s.handleAdmin(req)
			return reply, errors.Join(err, s.Close())
		}
		if !errors.Is(err, store.ErrLocked) {
			return adminReply{}, err
		}
		conn, err := dialAdmin(folder(a.DataDir))
		if err == nil {
			return callAdmin(conn, req)
		}
		// The store is locked but nothing listens: a relay is starting or stopping,
		// or another admin command has the store open.
		if time.Now().After(deadline) {
			return adminReply{}, fmt.Errorf("connect to the relay that uses %s: %w", a.DataDir, err)
		}
		time.Sleep(adminRetry)
	}
}

// callAdmin sends req to a running relay, reads its reply and closes conn.
func callAdmin(conn net.Conn, req adminRequest) (adminReply, error) {
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(adminTimeout)); err != nil {
		return adminReply{}, fmt.Errorf("ask the running relay: %w", err)
	}
	if err := json.NewEncoder(conn).Encode(req); err != nil {
		return adminReply{}, fmt.Errorf("ask the running relay: %w", err)
	}
	var reply adminReply
	if err := json.NewDecoder(conn).Decode(&reply); err != nil {
		return adminReply{}, fmt.Errorf("read the running relay's reply: %w", err)
	}
	if reply.Error != "" {
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

func dialAdmin(dir string) (net.Conn, error) {
	return withSocketPath(dir, func(path string) (net.Conn, error) { return net.Dial("unix", path) })
}

// withSocketPath calls use with the path of the admin socket in dir. If that path is too
// long for a socket address, use gets a shorter one that leads through a temporary symlink.
func withSocketPath[T any](dir string, use func(path string) (T, error)) (T, error) {
	var zero T
	dir, err := filepath.Abs(dir)
	if err != nil {
		return zero, err
	}
	if path := filepath.Join(dir, adminSocket); len(path) <= maxSocketPath {
		return use(path)
	}
	short, err := os.MkdirTemp("/tmp", "troupe") // Not $TMPDIR, which may be too long as well.
	if err != nil {
		return zero, err
	}
	defer os.RemoveAll(short)
	if err := os.Symlink(dir, filepath.Join(short, "relay")); err != nil {
		return zero, err
	}
	return use(filepath.Join(short, "relay", adminSocket))
}
