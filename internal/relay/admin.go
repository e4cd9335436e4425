package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/troupe/troupe/internal/relay/internal/store"
)

const (
	adminSocket = "admin.sock"
	// maxSocketPath is the length that every system's socket addresses can hold.
	maxSocketPath = 100
	maxOrderBytes = 64 << 10
	// adminTimeout bounds an order, and the wait for whoever has the store.
	adminTimeout = time.Minute
	adminRetry   = 20 * time.Millisecond
)

// The records of the relay's store.
type (
	User     = store.User
	Token    = store.Token
	Repaired = store.Repaired
)

// Admin manages the users of the relay in a data folder. If that relay runs, the
// orders go to it, through a socket that only the folder's owner can reach.
type Admin struct{ DataDir string }

// Issue makes a token for a user, and the user too if it is the first. The
// secret cannot be had again.
func (a Admin) Issue(user, label string) (t Token, secret string, err error) {
	r, err := a.give(order{Verb: "issue", User: user, Label: label})
	return r.Token, r.Secret, err
}

// Revoke erases a token, given its id or its secret, and ends its connections.
func (a Admin) Revoke(id string) (Token, error) {
	r, err := a.give(order{Verb: "revoke", TokenID: id})
	return r.Token, err
}

// SetOrgs replaces a user's organizations. The first is the user's account.
func (a Admin) SetOrgs(user string, orgs []string) error {
	_, err := a.give(order{Verb: "orgs", User: user, Orgs: orgs})
	return err
}

// List returns all users by name, and all tokens, oldest first.
func (a Admin) List() ([]User, []Token, error) {
	r, err := a.give(order{Verb: "list"})
	return r.Users, r.Tokens, err
}

// Repair salvages a damaged store. The relay must not be running.
func (a Admin) Repair(ctx context.Context) (Repaired, error) {
	if _, err := os.Stat(folder(a.DataDir)); err != nil {
		return Repaired{}, fmt.Errorf("%s has no relay's store: %w", a.DataDir, err)
	}
	return store.Repair(ctx, folder(a.DataDir))
}

type order struct {
	Verb, User, Label, TokenID string
	Orgs                       []string
}

type report struct {
	Token  Token
	Secret string
	Users  []User
	Tokens []Token
	Error  string
}

func (a Admin) give(o order) (report, error) {
	for deadline := time.Now().Add(adminTimeout); ; time.Sleep(adminRetry) {
		s, err := open(a.DataDir, zap.NewNop())
		if err == nil {
			r, err := s.obey(o)
			return r, errors.Join(err, s.Close())
		}
		if !errors.Is(err, store.ErrLocked) {
			return report{}, err
		}
		conn, err := atSocket(folder(a.DataDir), func(path string) (net.Conn, error) { return net.Dial("unix", path) })
		if err == nil {
			return ask(conn, o)
		}
		// A relay is starting or stopping, or another order has the store.
		if time.Now().After(deadline) {
			return report{}, fmt.Errorf("reach the relay that has %s: %w", a.DataDir, err)
		}
	}
}

func ask(conn net.Conn, o order) (r report, err error) {
	defer conn.Close()
	if err = errors.Join(conn.SetDeadline(time.Now().Add(adminTimeout)), json.NewEncoder(conn).Encode(o)); err == nil {
		err = json.NewDecoder(conn).Decode(&r)
	}
	if err != nil {
		return r, fmt.Errorf("ask the running relay: %w", err)
	}
	if r.Error != "" {
		return r, errors.New(r.Error)
	}
	return r, nil
}

// atSocket calls use with a path of the admin socket that fits in an address.
func atSocket[T any](dir string, use func(path string) (T, error)) (none T, err error) {
	if dir, err = filepath.Abs(dir); err != nil {
		return none, err
	}
	if path := filepath.Join(dir, adminSocket); len(path) <= maxSocketPath {
		return use(path)
	}
	short, err := os.MkdirTemp("/tmp", "troupe") // $TMPDIR may be as deep.
	if err != nil {
		return none, err
	}
	defer os.RemoveAll(short)
	if err := os.Symlink(dir, filepath.Join(short, "relay")); err != nil {
		return none, err
	}
	return use(filepath.Join(short, "relay", adminSocket))
}

// listenForAdmin needs the store's lock, which makes any socket there a stale one.
func listenForAdmin(dir string) (net.Listener, error) {
	// A socket's own mode is set too late, and some systems ignore it.
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Remove(filepath.Join(dir, adminSocket)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return atSocket(dir, func(path string) (net.Listener, error) { return net.Listen("unix", path) })
}

func (s *Server) serveAdmin() {
	for {
		conn, err := s.admin.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // Out of descriptors, for now.
			time.Sleep(adminRetry)
		default:
			go s.answer(conn)
		}
	}
}

func (s *Server) answer(conn net.Conn) {
	defer conn.Close()
	var (
		o order
		r report
	)
	err := errors.Join(conn.SetDeadline(time.Now().Add(adminTimeout)), json.NewDecoder(io.LimitReader(conn, maxOrderBytes)).Decode(&o))
	if err == nil {
		r, err = s.obey(o)
	}
	if err != nil {
		r = report{Error: err.Error()}
	}
	_ = json.NewEncoder(conn).Encode(r) // Whoever asked reports that no answer came.
}

func (s *Server) obey(o order) (r report, err error) {
	if err := s.enter(); err != nil {
		return r, err
	}
	defer s.work.Done()
	switch o.Verb {
	case "issue":
		if r.Token, r.Secret, err = s.store.Issue(o.User, o.Label); err == nil {
			s.log.Info("issued a token", zap.String("user", o.User), zap.String("tokenId", r.Token.ID))
		}
	case "revoke":
		r.Token, err = s.revoke(o.TokenID)
	case "orgs":
		err = s.setOrgs(o.User, o.Orgs)
	case "list":
		r.Users, r.Tokens, err = s.store.List()
	default:
		err = fmt.Errorf("the running relay does not know the order %q: restart it", o.Verb)
	}
	return r, err
}

func (s *Server) revoke(id string) (Token, error) {
	t, err := s.store.Revoke(id)
	if err != nil {
		return t, err
	}
	s.log.Info("revoked a token", zap.String("user", t.User), zap.String("tokenId", t.ID))
	h, err := s.hub(t.User)
	if err == nil {
		h.revoked(t)
	}
	return t, err
}

func (s *Server) setOrgs(user string, orgs []string) error {
	if err := s.store.SetOrgs(user, orgs); err != nil {
		return err
	}
	s.log.Info("set organizations", zap.String("user", user), zap.Strings("orgs", orgs))
	h, err := s.hub(user)
	if err != nil {
		return err
	}
	return h.reloadOrgs()
}
