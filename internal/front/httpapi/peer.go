package httpapi

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/await"
	"github.com/troupe/troupe/internal/tool/mcp"
)

// Plugins and MCP servers run on each node by itself. The messages here let any node
// speak for all of them.

const (
	// peerTimeout is how long a list waits for another node's part of it.
	peerTimeout = 2 * time.Second
	// joinPoll is how often a node looks whether it has joined its cluster anew.
	joinPoll = 100 * time.Millisecond
)

// peerMessage is what one node's server sends to another's. It has one field set.
type peerMessage struct {
	// Request is a client's or a plugin's, and is answered with a [passedReply].
	Request *passed `json:",omitempty"`
	// News is for the receiver's subscribers.
	News []pluginNews `json:",omitempty"`
	// FailedMCP asks for the failed MCP servers of this directory.
	FailedMCP string `json:",omitempty"`
	// MCPOverrides asks for the MCP servers that clients have added or removed.
	MCPOverrides bool `json:",omitempty"`
	// FailedPlugins asks for the failed plugins of all directories.
	FailedPlugins bool `json:",omitempty"`
}

func (s *Server) servePeer(ctx context.Context, request []byte, w io.Writer) error {
	reply, err := s.answerPeer(ctx, request)
	if err != nil {
		return err
	}
	_, err = w.Write(reply)
	return err
}

func (s *Server) answerPeer(ctx context.Context, text []byte) ([]byte, error) {
	var m peerMessage
	if err := json.Unmarshal(text, &m); err != nil {
		return nil, err
	}
	switch {
	case m.Request != nil:
		return s.servePassed(ctx, m.Request)
	case m.FailedMCP != "":
		return json.Marshal(s.offer.MCP.Failures(m.FailedMCP))
	case m.MCPOverrides:
		return json.Marshal(s.offer.MCP.Overrides())
	case m.FailedPlugins:
		return json.Marshal(s.offer.Plugins.Failed(s.node.Membership.Address()))
	}
	s.publishNews(m.News)
	return json.Marshal(none{})
}

// peerAnswer is another node's answer, or why there is none.
type peerAnswer[T any] struct {
	address string
	value   T
	err     error
}

func askPeer[T any](ctx context.Context, s *Server, address string, m peerMessage) peerAnswer[T] {
	answer := peerAnswer[T]{address: address}
	text, err := json.Marshal(m)
	var reply io.ReadCloser
	if err == nil {
		reply, err = s.node.Peers.Forward(ctx, address, text)
	}
	if err == nil {
		defer reply.Close()
		err = json.NewDecoder(reply).Decode(&answer.value)
	}
	answer.err = err
	return answer
}

// askPeers asks all other nodes side by side. Outside a cluster there are none.
func askPeers[T any](ctx context.Context, s *Server, m peerMessage) []peerAnswer[T] {
	addresses := s.node.Peers.Others()
	answers := make([]peerAnswer[T], len(addresses))
	var wg sync.WaitGroup
	for i, address := range addresses {
		wg.Go(func() { answers[i] = askPeer[T](ctx, s, address, m) })
	}
	wg.Wait()
	return answers
}

// withPeersFailures shows an MCP server as failed if it has failed on any node, since
// the sessions there lack its tools.
func (s *Server) withPeersFailures(ctx context.Context, directory string, list []mcp.Status) []mcp.Status {
	if len(list) == 0 {
		return list
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, answer := range askPeers[map[string]mcp.State](ctx, s, peerMessage{FailedMCP: directory}) {
		for i, status := range list {
			if failure, failed := answer.value[status.Name]; failed && status.State.Error == "" {
				failure.Error = fmt.Sprintf("on the node %s: %s", answer.address, failure.Error)
				list[i].State = failure
			}
		}
	}
	return list
}

// peersFailedPlugins leaves out those of a node that does not answer in time.
func (s *Server) peersFailedPlugins(ctx context.Context) (failed []session.FailedPlugin) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	for _, answer := range askPeers[[]session.FailedPlugin](ctx, s, peerMessage{FailedPlugins: true}) {
		failed = append(failed, answer.value...)
	}
	return failed
}

// followMCPOverrides fetches, each time that this node joins its cluster, the MCP
// servers that clients have added or removed while it was away.
func (s *Server) followMCPOverrides() {
	caughtUp := false
	for await.Sleep(s.life, joinPoll) {
		if s.node.Membership.Ready() != nil {
			caughtUp = false
		} else if !caughtUp {
			caughtUp = s.adoptMCPOverrides()
		}
	}
}

// adoptMCPOverrides reports whether every other node has answered.
func (s *Server) adoptMCPOverrides() (complete bool) {
	ctx, cancel := context.WithTimeout(s.life, peerTimeout)
	defer cancel()
	complete = true
	for _, answer := range askPeers[map[string]mcp.Overrides](ctx, s, peerMessage{MCPOverrides: true}) {
		if answer.err != nil {
			complete = false
		}
		for directory, overrides := range answer.value {
			s.offer.MCP.Adopt(directory, overrides)
		}
	}
	return complete
}
