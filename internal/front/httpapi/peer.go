package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/identity/users"
	"github.com/troupe/troupe/internal/port"
	"github.com/troupe/troupe/internal/tool/mcp"
)

// Each node runs its own plugins and MCP servers. The messages here let any node answer
// a client for the whole cluster.

// peerTimeout is how long a list waits for another node's part of it.
const peerTimeout = 2 * time.Second

// peerMessage is what one node's server sends to another's. It has one field set.
type peerMessage struct {
	// Request is a client's or a plugin's.
	Request *forwardedRequest `json:",omitempty"`
	// News holds live events for the receiver's subscribers.
	News []liveEvent `json:",omitempty"`
	// FailedMCP asks for the failed MCP servers of this scope.
	FailedMCP *identity.Scope `json:",omitempty"`
	// MCPOverrides asks for the MCP servers that clients have added or removed.
	MCPOverrides bool `json:",omitempty"`
	// Users asks about the users that the receiver has in memory.
	Users *users.Question `json:",omitempty"`
	// ReloadSecrets is answered once the receiver has every change to this owner's secrets.
	ReloadSecrets *string `json:",omitempty"`
	// HeldKeys asks for the ids of the keys that the receiver can unseal with.
	HeldKeys bool `json:",omitempty"`
	// FailedPlugins asks for the failed plugins that this caller sees.
	FailedPlugins *identity.Caller `json:",omitempty"`
}

// servePeer is the server's [port.PeerHandler].
func (s *Server) servePeer(ctx context.Context, request []byte, reply port.ReplyWriter) error {
	var m peerMessage
	if err := json.Unmarshal(request, &m); err != nil {
		return err
	}
	switch {
	case m.Request != nil:
		return s.serveForwarded(ctx, m.Request, reply)
	case m.FailedMCP != nil:
		return writeToPeer(reply, s.offer.MCP.Failures(s.localScope(*m.FailedMCP)))
	case m.MCPOverrides:
		return writeToPeer(reply, s.offer.MCP.Overrides())
	case m.Users != nil:
		return writeToPeer(reply, s.host.Users.Answer(*m.Users))
	case m.ReloadSecrets != nil:
		return writeToPeer(reply, s.reloadSecrets(*m.ReloadSecrets))
	case m.HeldKeys:
		return writeToPeer(reply, s.heldKeys())
	case m.FailedPlugins != nil:
		return writeToPeer(reply, s.offer.Plugins.Failed(*m.FailedPlugins, s.node.Membership.Address()))
	}
	s.publishLiveEvents(m.News)
	return writeToPeer(reply, none{})
}

// localScope returns another node's scope with this node's path.
func (s *Server) localScope(at identity.Scope) identity.Scope {
	return s.offer.At(at.User, at.Directory).Scope()
}

// writeToPeer writes v as JSON, with no newline after it.
func writeToPeer(reply io.Writer, v any) error {
	text, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = reply.Write(text)
	return err
}

// sendToPeer returns another node's reply as a stream, which the caller must close.
func (s *Server) sendToPeer(ctx context.Context, address string, m peerMessage) (io.ReadCloser, error) {
	request, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	return s.node.Peers.Forward(ctx, address, request)
}

// askPeer sends a message whose reply is one JSON value.
func askPeer[T any](ctx context.Context, s *Server, address string, m peerMessage) (value T, err error) {
	reply, err := s.sendToPeer(ctx, address, m)
	if err != nil {
		return value, err
	}
	defer reply.Close()
	err = json.NewDecoder(reply).Decode(&value)
	return value, err
}

// peerAnswer is another node's answer, or why there is none.
type peerAnswer[T any] struct {
	address string
	value   T
	err     error
}

// fanOut calls ask for all other nodes side by side. A single node has none.
func fanOut[T any](s *Server, ask func(address string) (T, error)) []peerAnswer[T] {
	addresses := s.node.Peers.Others()
	answers := make([]peerAnswer[T], len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() {
			value, err := ask(address)
			answers[i] = peerAnswer[T]{address, value, err}
		})
	}
	wg.Wait()
	return answers
}

// askPeers is askPeer for all other nodes.
func askPeers[T any](ctx context.Context, s *Server, m peerMessage) []peerAnswer[T] {
	return fanOut(s, func(address string) (T, error) { return askPeer[T](ctx, s, address, m) })
}

// peerUsers implements [users.Peers].
type peerUsers struct{ s *Server }

func (p peerUsers) Others() []string { return p.s.node.Peers.Others() }

func (p peerUsers) Voters() (others []string, needed int) {
	others = p.s.node.Peers.Voters()
	needed = len(others)/2 + 1
	if i := slices.Index(others, p.s.node.Membership.Address()); i >= 0 {
		return slices.Delete(others, i, i+1), needed - 1
	}
	return others, needed
}

func (p peerUsers) Ask(ctx context.Context, address string, q users.Question) bool {
	yes, err := askPeer[bool](ctx, p.s, address, peerMessage{Users: &q})
	return yes && err == nil
}

// withPeersFailures shows an MCP server as failed if it has failed on any node, since
// the sessions there lack its tools.
func (s *Server) withPeersFailures(ctx context.Context, at identity.Scope, list []mcp.Status) []mcp.Status {
	if len(list) == 0 {
		return list
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, answer := range askPeers[map[string]mcp.State](ctx, s, peerMessage{FailedMCP: &at}) {
		for i, status := range list {
			if failure, failed := answer.value[status.Name]; failed && status.State.Error == "" {
				failure.Error = fmt.Sprintf("on the node %s: %s", answer.address, failure.Error)
				list[i].State = failure
			}
		}
	}
	return list
}

// peersFailedPlugins lists the other nodes' failed plugins. It skips a node that does not answer in time.
func (s *Server) peersFailedPlugins(ctx context.Context) (failed []session.FailedPlugin) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, answer := range askPeers[[]session.FailedPlugin](ctx, s, peerMessage{FailedPlugins: new(identity.From(ctx))}) {
		failed = append(failed, answer.value...)
	}
	return failed
}

// adoptMCPOverrides fetches the MCP servers that clients have added or removed while this
// node was away. It reports whether every other node has answered.
func (s *Server) adoptMCPOverrides() (complete bool) {
	ctx, cancel := context.WithTimeout(s.lifetime, peerTimeout)
	defer cancel()
	complete = true
	for _, answer := range askPeers[[]mcp.Overrides](ctx, s, peerMessage{MCPOverrides: true}) {
		if answer.err != nil {
			complete = false
		}
		for _, overrides := range answer.value {
			overrides.Scope = s.localScope(overrides.Scope)
			s.offer.MCP.Adopt(overrides)
		}
	}
	return complete
}
