package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/port"
)

// A request that finds its session between owners looks again, ever less often.
const (
	firstLook = 2 * time.Millisecond
	lastLook  = 100 * time.Millisecond
)

var errNoTaker = errors.New("no node takes sessions: all are draining, joining or outside the skew bound")

// ranked returns the nodes that take sessions, by rendezvous hashing. So a change
// of nodes moves only the sessions that it must.
func (n *node) ranked(session string) []member {
	takers := n.members.where(func(m member) bool { return m.State == port.Up && !m.silent() })
	weight := func(m member) uint64 {
		sum := sha256.Sum256([]byte(m.address + " " + session))
		return binary.BigEndian.Uint64(sum[:])
	}
	slices.SortFunc(takers, func(a, b member) int { return cmp.Compare(weight(b), weight(a)) })
	return takers
}

func (n *node) Favoured(session string) bool {
	ranked := n.ranked(session)
	return len(ranked) == 0 || ranked[0].address == n.config.Addr
}

// place returns where a session's requests go first: to its owner, or else to the
// favoured node.
func (n *node) place(session string) (member, bool) {
	m, err := n.mark(session)
	if err != nil {
		return member{}, false
	}
	ctx, cancel := context.WithTimeout(n.life, n.beat())
	defer cancel()
	if owner, alive, err := n.members.holder(ctx, m.Owner); alive || err != nil {
		return owner, alive
	}
	if ranked := n.ranked(session); len(ranked) > 0 {
		return ranked[0], true
	}
	return member{}, false
}

func (n *node) Due(visit func(stream string, note []byte)) error {
	return n.copy.Recoverable(func(stream string, note []byte) {
		if first, ok := n.place(stream); ok && first.address == n.config.Addr {
			visit(stream, note)
		}
	})
}

func (n *node) Ask(ctx context.Context, session string, request []byte, manner port.Manner) ([]byte, error) {
	// Long enough to outlast a dead owner's lease.
	deadline := time.Now().Add(n.config.Lease + n.config.MaxSkew + writePatience)
	for wait := firstLook; ; wait = min(2*wait, lastLook) {
		reply, err := n.askOnce(ctx, envelope{Service: sessionService, Session: session, Manner: manner}, request)
		again := errors.Is(err, port.ErrMoved) || errors.Is(err, errNoTaker) || errors.Is(err, errNoAnswer) && manner != port.Write
		switch {
		case err == nil || errors.Is(err, port.ErrNoWorkspace):
			return reply, err
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !again || time.Now().After(deadline):
			return nil, unavailable(err)
		case n.Ready() != nil:
			return nil, cmp.Or(n.Ready(), unavailable(err))
		case !await.Sleep(ctx, wait):
			return nil, ctx.Err()
		}
	}
}

// askOnce tries the nodes that could take the session until one has its directory.
// If none has, the first serves it all the same, and starts no work.
func (n *node) askOnce(ctx context.Context, e envelope, request []byte) ([]byte, error) {
	first := n.members.at(n.grid.locate(e.Session))
	if !first.alive() {
		return nil, errNoTaker
	}
	// What is sent to a node that may be dead is in doubt, so this waits to see. With
	// no quorum every node is silent, and an interrupt must still reach its owner.
	if first.silent() && n.Ready() == nil {
		return nil, fmt.Errorf("%w: its owner %s is silent", port.ErrMoved, first.address)
	}
	reply, err := n.call(ctx, first, e, request)
	if !errors.Is(err, port.ErrNoWorkspace) {
		return reply, err
	}
	ranked := n.ranked(e.Session)
	for _, m := range ranked {
		if m.address == first.address {
			continue
		}
		if reply, err = n.call(ctx, m, e, request); !errors.Is(err, port.ErrNoWorkspace) {
			return reply, err
		}
	}
	if e.Manner == port.Wake {
		return nil, err
	}
	if len(ranked) == 0 {
		return nil, errNoTaker
	}
	e.Anywhere = true
	return n.call(ctx, ranked[0], e, request)
}
