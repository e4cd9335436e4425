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

func (n *node) Post(ctx context.Context, call port.SessionCall) {
	go func() { _ = n.Route(ctx, call) }() // A sweep makes up for one that is lost.
}

func (n *node) Route(ctx context.Context, call port.SessionCall) error {
	session, manner := call.Session(), call.Idempotency()
	// Long enough to outlast a dead owner's lease.
	deadline := time.Now().Add(n.config.Lease + n.config.MaxSkew + writePatience)
	for wait := firstLook; ; wait = min(2*wait, lastLook) {
		err := n.askOnce(ctx, envelope{Service: sessionService, Session: session, Manner: manner}, call)
		again := errors.Is(err, port.ErrMoved) || errors.Is(err, errNoTaker) || errors.Is(err, errNoAnswer) && manner != port.AtMostOnce
		switch {
		case err == nil || errors.Is(err, port.ErrNoWorkspace):
			return err
		case ctx.Err() != nil:
			return ctx.Err()
		case !again || time.Now().After(deadline):
			return unavailable(err)
		case n.Ready() != nil:
			return cmp.Or(n.Ready(), unavailable(err))
		case !await.Sleep(ctx, wait):
			return ctx.Err()
		}
	}
}

// askOnce tries the nodes that could take the session until one has its directory.
// If none has, the first serves it all the same, and starts no work.
func (n *node) askOnce(ctx context.Context, e envelope, call port.SessionCall) error {
	first := n.members.at(n.grid.locate(e.Session))
	if !first.alive() {
		return errNoTaker
	}
	// What is sent to a node that may be dead is in doubt, so this waits to see. With
	// no quorum every node is silent, and an interrupt must still reach its owner.
	if first.silent() && n.Ready() == nil {
		return fmt.Errorf("%w: its owner %s is silent", port.ErrMoved, first.address)
	}
	err := n.callSession(ctx, first, e, call)
	if !errors.Is(err, port.ErrNoWorkspace) {
		return err
	}
	ranked := n.ranked(e.Session)
	for _, m := range ranked {
		if m.address == first.address {
			continue
		}
		if err = n.callSession(ctx, m, e, call); !errors.Is(err, port.ErrNoWorkspace) {
			return err
		}
	}
	if e.Manner == port.RepeatableInWorkspace {
		return err
	}
	if len(ranked) == 0 {
		return errNoTaker
	}
	e.Anywhere = true
	return n.callSession(ctx, ranked[0], e, call)
}

// callSession encodes the call only if it leaves this node.
func (n *node) callSession(ctx context.Context, to member, e envelope, call port.SessionCall) error {
	if to.address == n.config.Addr {
		if own := n.lease.tenure(); own == 0 || to.Tenure != own {
			return port.ErrMoved
		}
		return call.Perform(ctx, e.Anywhere)
	}
	operation, err := call.Encode()
	if err != nil {
		return call.Decode(port.Result{Error: &port.ResultError{Message: err.Error(), Kinds: []string{"invalid"}}})
	}
	text, err := n.call(ctx, to, e, pack(port.Operation{Name: operation.Name, Caller: operation.Caller}, operation.Body))
	if err != nil {
		return err
	}
	var result port.Result
	parts, err := unpack(text, &result, 1)
	if err != nil {
		return err
	}
	result.Body = parts[0]
	return call.Decode(result)
}

func (n *node) performSession(ctx context.Context, e envelope) ([]byte, error) {
	var operation port.Operation
	parts, err := unpack(e.body, &operation, 1)
	if err != nil {
		return nil, err
	}
	operation.Body = parts[0]
	result, err := n.host.Sessions.Perform(ctx, e.Session, operation, e.Anywhere)
	return pack(port.Result{Error: result.Error}, result.Body), err
}
