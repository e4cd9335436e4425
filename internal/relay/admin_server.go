package relay

import (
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
)

// listenForAdmin creates the admin socket. The caller holds the store's lock, so a socket that
// is already there was left by a dead relay and can be removed.
func listenForAdmin(dir string) (net.Listener, error) {
	// Restrict the folder and not the socket: a socket's mode can be set only after it
	// accepts connections, and some systems ignore it.
	if err := os.Chmod(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.Remove(filepath.Join(dir, adminSocket)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return withSocketPath(dir, func(path string) (net.Listener, error) { return net.Listen("unix", path) })
}

func (s *Server) serveAdmin() {
	for {
		conn, err := s.admin.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // Probably out of file descriptors, which passes.
			time.Sleep(adminRetry)
		default:
			go s.serveAdminConn(conn)
		}
	}
}

func (s *Server) serveAdminConn(conn net.Conn) {
	defer conn.Close()
	var reply adminReply
	req, err := readAdminRequest(conn)
	if err == nil {
		reply, err = s.handleAdmin(req)
	}
	if err != nil {
		reply = adminReply{Error: err.Error()}
	}
	_ = json.NewEncoder(conn).Encode(reply) // If this fails, the client reports the missing reply.
}

func readAdminRequest(conn net.Conn) (adminRequest, error) {
	var req adminRequest
	if err := conn.SetDeadline(time.Now().Add(adminTimeout)); err != nil {
		return req, err
	}
	err := json.NewDecoder(io.LimitReader(conn, maxAdminRequestBytes)).Decode(&req)
	return req, err
}

func (s *Server) handleAdmin(req adminRequest) (reply adminReply, err error) {
	if err := s.beginWork(); err != nil {
		return reply, err
	}
	defer s.work.Done()
	switch req.Verb {
	case "issue":
		reply.Token, reply.Secret, err = s.issue(req.User, req.Label, req.Expires)
	case "revoke":
		reply.Token, err = s.revoke(req.TokenID)
	case "orgs":
		err = s.setOrgs(req.User, req.Orgs)
	case "list":
		reply.Users, reply.Tokens, err = s.store.List()
	default:
		err = fmt.Errorf("the running relay does not know the admin command %q: restart it", req.Verb)
	}
	return reply, err
}

func (s *Server) issue(user, label string, expires time.Time) (t Token, secret string, err error) {
	t, secret, err = s.store.Issue(user, label, expires)
	if err == nil {
		s.log.Info("issued a token", zap.String("user", user), zap.String("tokenId", t.ID))
	}
	return t, secret, err
}

func (s *Server) revoke(id string) (Token, error) {
	t, err := s.store.Revoke(id)
	if err != nil {
		return t, err
	}
	s.log.Info("revoked a token", zap.String("user", t.User), zap.String("tokenId", t.ID))
	h, err := s.hub(t.User)
	if err == nil {
		h.disconnectToken(t)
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
