package route

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/cluster/internal/member"
	"github.com/troupe/troupe/cluster/internal/replog"
	"github.com/troupe/troupe/cluster/internal/wire"
	"github.com/troupe/troupe/internal/base/backoff"
	"github.com/troupe/troupe/internal/port"
)

// ownerBackoff paces a call that finds its session between owners.
var ownerBackoff = backoff.Policy{Min: 2 * time.Millisecond, Max: 100 * time.Millisecond}

var errNoTaker = errors.New("no node takes sessions: all are draining, joining or outside the skew bound")

// MayArriveLate implements [port.Router].
func (r *Router) MayArriveLate() bool { return true }

// Post implements [port.Router].
func (r *Router) Post(ctx context.Context, call port.SessionCall) {
	go func() { _ = r.Route(ctx, call) }() // A sweep makes up for one that is lost.
}

// Route implements [port.Router].
func (r *Router) Route(ctx context.Context, call port.SessionCall) error {
	// This is long enough to outlast a dead owner's lease.
	deadline := time.Now().Add(r.config.Lease + r.config.MaxSkew + replog.WriteTimeout)
	for attempt := 1; ; attempt++ {
		err := r.routeOnce(ctx, call)
		if err == nil || errors.Is(err, port.ErrNoWorkspace) || errors.Is(err, session.ErrInvalid) {
			return err
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !safeToRetry(call, err) || time.Now().After(deadline) {
			return replog.Unavailable(err)
		}
		if err := r.config.Self.Ready(); err != nil {
			return err
		}
		if !ownerBackoff.Sleep(ctx, attempt) {
			return ctx.Err()
		}
	}
}

func safeToRetry(call port.SessionCall, err error) bool {
	if errors.Is(err, errOutcomeUnknown) {
		return call.Idempotency() != port.AtMostOnce
	}
	return errors.Is(err, port.ErrMoved) || errors.Is(err, errNoTaker)
}

// routeOnce tries the nodes that could take the session until one has its directory.
// If none has, the favoured one serves it all the same, and starts no work.
func (r *Router) routeOnce(ctx context.Context, call port.SessionCall) error {
	first := r.config.Journal.Place(call.Session())
	if !first.Alive() {
		return errNoTaker
	}
	// What is sent to a node that may be dead is in doubt, so this waits to see. With
	// no quorum every node is silent, and an interrupt must still reach its owner.
	if first.Silent() && r.config.Self.Ready() == nil {
		return fmt.Errorf("%w: its owner %s is silent", port.ErrMoved, first.Address)
	}
	if first.State == port.Restarting && first.Address != r.config.Self.Address() {
		return fmt.Errorf("%w: its owner %s is restarting", port.ErrMoved, first.Address)
	}
	if err := r.performOn(ctx, first, call, false); !errors.Is(err, port.ErrNoWorkspace) {
		return err
	}
	ranked := r.config.Members.Ranked(call.Session())
	for _, m := range ranked {
		if m.Address == first.Address {
			continue
		}
		if err := r.performOn(ctx, m, call, false); !errors.Is(err, port.ErrNoWorkspace) {
			return err
		}
	}
	if call.Idempotency() == port.RepeatableInWorkspace {
		return port.ErrNoWorkspace
	}
	if len(ranked) == 0 {
		return errNoTaker
	}
	return r.performOn(ctx, ranked[0], call, true)
}

// performOn has one node perform a call, and returns once this node has applied all that
// the other had of the session.
func (r *Router) performOn(ctx context.Context, to member.Member, call port.SessionCall, anywhere bool) error {
	if to.Address == r.config.Self.Address() {
		if !r.holdsLease(to.LeaseID) {
			return port.ErrMoved
		}
		return call.Perform(ctx, anywhere)
	}
	request, err := encodeCall(call, anywhere)
	if err != nil {
		return err
	}
	reply, err := r.call(ctx, to, request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, replog.WriteTimeout)
	defer cancel()
	if err := r.config.Journal.Await(ctx, call.Session(), reply.GetPosition()); err != nil {
		return fmt.Errorf("this node is behind the log: %w", err)
	}
	if err := failureOf(to.Address, reply); err != nil {
		return err
	}
	result := port.Result{Body: reply.GetSessionReply()}
	if e := reply.GetSessionError(); e != nil {
		result.Error = &port.ResultError{Message: e.GetMessage(), Kinds: e.GetKinds()}
	}
	return call.Decode(result)
}

func encodeCall(call port.SessionCall, anywhere bool) (*wire.Request, error) {
	operation, err := call.Encode()
	if err != nil {
		return nil, err
	}
	caller, err := json.Marshal(operation.Caller)
	if err != nil {
		return nil, err
	}
	return &wire.Request{
		Repeatable: call.Idempotency() != port.AtMostOnce,
		Service: &wire.Request_Session{Session: &wire.SessionOperation{
			Session:  call.Session(),
			Name:     operation.Name,
			Caller:   caller,
			Body:     operation.Body,
			Anywhere: anywhere,
		}},
	}, nil
}

// serveSession performs another node's operation. It goes on if that node gives up.
func (r *Router) serveSession(o *wire.SessionOperation) (*wire.Reply, error) {
	operation := port.Operation{Name: o.GetName(), Body: o.GetBody()}
	if err := json.Unmarshal(o.GetCaller(), &operation.Caller); err != nil {
		return nil, fmt.Errorf("read the operation's caller: %w", err)
	}
	result, err := r.config.Sessions.Perform(r.life, o.GetSession(), operation, o.GetAnywhere())
	if err != nil {
		return nil, err
	}
	if result.Error != nil {
		e := &wire.SessionError{Message: validText(result.Error.Message), Kinds: result.Error.Kinds}
		return &wire.Reply{Outcome: &wire.Reply_SessionError{SessionError: e}}, nil
	}
	return &wire.Reply{Outcome: &wire.Reply_SessionReply{SessionReply: result.Body}}, nil
}
