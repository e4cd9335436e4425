package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/troupe/troupe/actors/session"
)

// ErrInDoubt is wrapped by a call that was cancelled, timed out or lost its
// server, and has no answer.
var ErrInDoubt = errors.New("the call may have happened")

func (s *server) call(ctx context.Context, tool string, input json.RawMessage) (session.Result, error) {
	params := &sdk.CallToolParams{Name: tool}
	if input = bytes.TrimSpace(input); len(input) > 0 {
		if input[0] != '{' || !json.Valid(input) {
			return session.Result{}, errors.New("the input of an MCP tool must be a JSON object")
		}
		params.Arguments = input
	}
	if !s.pool.reserve(&s.calls, s.pool.limits.calls) {
		return session.Result{}, fmt.Errorf("MCP server %q has %d calls in flight, which is the limit", s.name, s.pool.limits.calls)
	}
	defer s.pool.free(&s.calls)
	l, err := s.ready(ctx)
	if err != nil {
		return session.Result{}, err
	}
	ctx, cancel := within(ctx, s.config.Execution)
	defer cancel()
	answer, err := l.session.CallTool(ctx, params) // When ctx ends, the SDK tells the server.
	if err == nil {
		return resultOf(answer), nil
	}
	if refused := refusal(err); refused != nil {
		return failure(s.config.describe(refused)), nil
	}
	l.toolsInDoubt.Raise()
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return session.Result{}, fmt.Errorf("MCP server %q cannot be reached: %w", s.name, failed)
	}
	if ctx.Err() == nil {
		err = cmp.Or(context.Cause(l.life), err)
		return session.Result{}, fmt.Errorf("MCP server %q gave no answer (%s): %w", s.name, s.config.describe(err), ErrInDoubt)
	}
	// A server does not confirm a cancellation, so only its end cuts this short.
	select {
	case <-time.After(s.pool.options.Grace):
	case <-l.hungUp:
	}
	return session.Result{}, fmt.Errorf("MCP server %q: %w: %w", s.name, context.Cause(ctx), ErrInDoubt)
}

// ready returns the link, and waits for it if the server is asleep or restarting.
func (s *server) ready(ctx context.Context) (*link, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.wake()
	usable := func() bool { return s.link != nil && s.link.life.Err() == nil }
	s.await(ctx, time.Now().Add(s.config.Startup), func() bool { return usable() || s.down })
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case s.retired:
		return nil, fmt.Errorf("MCP server %q has been removed or reconfigured", s.name)
	case !usable():
		return nil, fmt.Errorf("MCP server %q is not connected: %s", s.name, cmp.Or(s.state.Error, "it is still starting"))
	}
	return s.link, nil
}

func failure(message string) session.Result {
	return session.Result{Failure: &session.Failure{Type: session.FailureTool, Message: message}}
}

func resultOf(answer *sdk.CallToolResult) session.Result {
	if answer.NeedsInput() {
		return failure("The tool asks for more input, which this host cannot give.")
	}
	var blocks []string
	for _, content := range answer.Content {
		if text := textOf(content); text != "" {
			blocks = append(blocks, text)
		}
	}
	if len(blocks) == 0 && answer.StructuredContent != nil {
		encoded, _ := json.Marshal(answer.StructuredContent) // It was decoded from JSON.
		blocks = []string{string(encoded)}
	}
	switch {
	case answer.IsError:
		return failure(cmp.Or(strings.Join(blocks, "\n"), "The tool failed and gave no reason."))
	case len(blocks) == 0:
		blocks = []string{"(no output)"}
	}
	return session.Result{Output: blocks}
}

// textOf returns content as text, or else says what it was.
func textOf(content sdk.Content) string {
	omitted := func(what, media string, data []byte) string {
		return fmt.Sprintf("[%s not shown: %s, %d bytes]", what, cmp.Or(media, "unknown type"), len(data))
	}
	switch c := content.(type) {
	case *sdk.TextContent:
		return c.Text
	case *sdk.ImageContent:
		return omitted("Image", c.MIMEType, c.Data)
	case *sdk.AudioContent:
		return omitted("Audio", c.MIMEType, c.Data)
	case *sdk.ResourceLink:
		return fmt.Sprintf("[Resource %s: %s]", c.Name, c.URI)
	case *sdk.EmbeddedResource:
		if r := c.Resource; r != nil && len(r.Blob) > 0 {
			return omitted("Resource "+r.URI, r.MIMEType, r.Blob)
		} else if r != nil {
			return r.Text
		}
	}
	return ""
}
