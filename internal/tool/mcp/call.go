package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
)

// ErrInDoubt is wrapped by a call that was cancelled, timed out or lost its
// server, and has no answer.
var ErrInDoubt = errors.New("the call may have happened")

func (s *server) call(ctx context.Context, tool string, input json.RawMessage) (session.Result, error) {
	params := &sdk.CallToolParams{Name: tool}
	input = bytes.TrimSpace(input)
	if len(input) > 0 {
		if input[0] != '{' || !json.Valid(input) {
			return session.Result{}, errors.New("the input of an MCP tool must be a JSON object")
		}
		params.Arguments = input
	}
	limit := s.pool.limits.calls
	reserved := s.pool.reserve(&s.calls, limit)
	if !reserved {
		return session.Result{}, fmt.Errorf("MCP server %q has %d calls in flight, which is the limit", s.name, limit)
	}
	defer s.pool.free(&s.calls)
	result, err := s.send(ctx, params)
	if errors.Is(err, errExpired) {
		return s.send(ctx, params) // It has not run, so the new session may have it.
	}
	return result, err
}

// send makes one attempt at a call.
func (s *server) send(ctx context.Context, params *sdk.CallToolParams) (session.Result, error) {
	conn, err := s.ready(ctx)
	if err != nil {
		return session.Result{}, fmt.Errorf("the call did not run: %w", err)
	}
	defer conn.users.Done()
	ctx, cancel := requestContext(ctx, s.config.Execution)
	defer cancel()
	answer, err := conn.session.CallTool(ctx, params) // When ctx ends, the SDK tells the server.
	if err == nil {
		return s.withoutSecrets(conn.trust, resultOf(answer)), nil
	}
	if rejected, ok := errors.AsType[*rejection](err); ok {
		return s.rejected(ctx, conn, rejected)
	}
	if refused := refusal(err); refused != nil {
		return failure(s.config.describe(refused)), nil
	}
	conn.toolsStale.Raise()
	if ctx.Err() == nil {
		reason := s.config.describe(causeOr(conn.ctx, err))
		return session.Result{}, fmt.Errorf("MCP server %q gave no answer (%s): %w", s.name, reason, ErrInDoubt)
	}
	// A server does not confirm a cancellation, so wait the whole grace period, unless the
	// connection closes first.
	select {
	case <-time.After(s.pool.options.Grace):
	case <-conn.disconnected:
	}
	return session.Result{}, fmt.Errorf("MCP server %q: %w: %w", s.name, context.Cause(ctx), ErrInDoubt)
}

// rejected returns the outcome of a rejected call. It wraps errExpired only if the call may be sent again.
func (s *server) rejected(ctx context.Context, conn *connection, r *rejection) (session.Result, error) {
	if r.lasting {
		conn.toolsStale.Raise()
	}
	if r.expired && r.echoed {
		// A tool that has run may report a 404 or an unknown session of its own, such as a
		// browser's. If the server has lost our session, it refuses a harmless request too.
		ctx, cancel := requestContext(ctx, s.config.Catalog)
		defer cancel()
		_, err := conn.session.ListTools(ctx, nil)
		r.expired = errors.Is(err, errExpired)
	}
	if r.expired || r.notRun() {
		return session.Result{}, fmt.Errorf("the call did not run: MCP server %q %w", s.name, r)
	}
	return failure(fmt.Sprintf("MCP server %q %v", s.name, r)), nil
}

// ready returns the connection, and waits for it if the server is stopped or restarting.
// The caller must call Done on its users.
func (s *server) ready(ctx context.Context) (*connection, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.wake()
	usable := func() bool { return s.connection != nil && s.connection.current.Err() == nil }
	s.await(ctx, time.Now().Add(s.config.Startup), func() bool { return usable() || s.down })
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case s.retired:
		return nil, fmt.Errorf("MCP server %q has been removed or reconfigured", s.name)
	case !usable():
		return nil, fmt.Errorf("MCP server %q is not connected: %s", s.name, cmp.Or(s.state.Error, "it is still starting"))
	}
	s.connection.users.Add(1)
	return s.connection, nil
}
