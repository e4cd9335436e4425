package httpapi

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity/audit"
	"github.com/troupe/troupe/internal/secret"
)

func (s *Server) getSeal(ctx context.Context, _ none) (reply protocol.Data[protocol.Seal], err error) {
	status, err := s.host.Vault.Sealer().Status()
	if err != nil {
		return reply, err
	}
	count, locked, err := s.host.Vault.Check()
	seal := protocol.Seal{Key: status.Current, InFile: status.InFile, Secrets: count, Locked: []protocol.Secret{}}
	for _, l := range locked {
		described := secretOf(l.Entry)
		described.User = l.User
		seal.Locked = append(seal.Locked, described)
	}
	if seal.Key != "" {
		seal.Lacking = s.peersWithout(ctx, seal.Key)
	}
	return data(seal), err
}

// heldKeys answers another node's peersWithout.
func (s *Server) heldKeys() (ids []string) {
	status, _ := s.host.Vault.Sealer().Status() // A key that cannot be read is not held.
	return status.Held
}

// peersWithout returns the other nodes that are up, and do not say that they have a key.
func (s *Server) peersWithout(ctx context.Context, id string) (addresses []string) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, answer := range askPeers[[]string](ctx, s, peerMessage{HeldKeys: true}) {
		if !slices.Contains(answer.value, id) {
			addresses = append(addresses, answer.address)
		}
	}
	return addresses
}

func (s *Server) rotateSeal(ctx context.Context, _ none) (reply protocol.Data[protocol.Seal], err error) {
	before, err := s.host.Vault.Sealer().Status()
	if err != nil {
		return reply, err
	}
	if len(before.Held) > 0 {
		if lacking := s.peersWithout(ctx, before.Held[0]); lacking != nil {
			return reply, fmt.Errorf("%w: nothing has changed, since %s did not answer with this node's %s; give every node the same",
				session.ErrConflict, strings.Join(lacking, " and "), secret.KeyVariable)
		}
	}
	// A client that tires of waiting must not keep a long rotation from ever ending.
	ctx, cancel := s.whileOpen(context.WithoutCancel(ctx))
	defer cancel()
	id, err := s.host.Vault.Rotate(ctx, s.host.Sealed...)
	if err != nil {
		return reply, err
	}
	s.host.Audit.Record(ctx, audit.Entry{Action: "key.rotate", Target: id})
	reply, err = s.getSeal(ctx, none{})
	if before.Current != id {
		reply.Data.Previous = before.Current
	}
	return reply, err
}
