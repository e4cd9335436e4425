package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/identity"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
)

// maxRefusalBytes bounds what is kept of each node's reply to a request for all nodes.
const maxRefusalBytes = 1 << 20

// everywhere marks a route that changes what each node keeps for itself. It must
// answer 204, and be safe to repeat.
func everywhere(rt route) route {
	rt.everywhere = true
	return rt
}

// forwardedRequest is an HTTP request on its way to another node. The reply is a stream:
// a [forwardedHead] as JSON, and right after it the body.
type forwardedRequest struct {
	Caller identity.Caller
	Method string
	URI    string
	Header http.Header
	Body   []byte
}

type forwardedHead struct {
	Status int
	Header http.Header
	// LacksDirectory says that the other node does not have the directory either.
	LacksDirectory bool
	// OtherHome says that this is because it is not the home of a managed workspace.
	OtherHome bool `json:",omitempty"`
}

// addsNothingTo reports whether a node's reply is no better than this node's own error. That
// a workspace's home lacks a folder is the answer, since no other node can have it.
func (h forwardedHead) addsNothingTo(own error) bool {
	if hasOtherHome(own) {
		return h.OtherHome
	}
	return h.LacksDirectory
}

// forwardedWriter is the [http.ResponseWriter] of a request that another node has forwarded.
type forwardedWriter struct {
	stream   port.ReplyWriter
	head     forwardedHead
	headSent bool
}

func (w *forwardedWriter) Header() http.Header    { return w.head.Header }
func (w *forwardedWriter) WriteHeader(status int) { w.head.Status = status }

func (w *forwardedWriter) Write(b []byte) (int, error) {
	if err := w.sendHead(); err != nil {
		return 0, err
	}
	return w.stream.Write(b)
}

// SetWriteDeadline is for [http.ResponseController].
func (w *forwardedWriter) SetWriteDeadline(deadline time.Time) error {
	return w.stream.SetWriteDeadline(deadline)
}

func (w *forwardedWriter) sendHead() error {
	if w.headSent {
		return nil
	}
	w.headSent = true
	return writeToPeer(w.stream, w.head)
}

type forwardedKey struct{}

// replyToPeer returns the writer of a request that another node has forwarded, or nil.
func replyToPeer(ctx context.Context) *forwardedWriter {
	w, _ := ctx.Value(forwardedKey{}).(*forwardedWriter)
	return w
}

// serveForwarded answers a request that another node has admitted, from a client or
// from a plugin. Nodes know each other by their certificates.
func (s *Server) serveForwarded(ctx context.Context, request *forwardedRequest, stream port.ReplyWriter) error {
	w := &forwardedWriter{stream: stream, head: forwardedHead{Status: http.StatusOK, Header: http.Header{}}}
	ctx = context.WithValue(ctx, forwardedKey{}, w)
	ctx = identity.With(ctx, request.Caller)
	r, err := http.NewRequestWithContext(ctx, request.Method, request.URI, bytes.NewReader(request.Body))
	if err != nil {
		return err
	}
	maps.Copy(r.Header, request.Header)
	s.ServeHTTP(w, r)
	return w.sendHead()
}

// serveOrForward serves a request here. It forwards one that is about a directory which
// this node does not have, and one that is for all nodes.
func (s *Server) serveOrForward(rt route, w http.ResponseWriter, r *http.Request) error {
	// A plugin that serves a forwarded request may make one of its own, with that context.
	if peer := replyToPeer(r.Context()); peer != nil && !plugins.FromPlugin(r.Context()) {
		err := rt.serve(s, w, r)
		peer.head.LacksDirectory = lacksDirectory(err)
		peer.head.OtherHome = hasOtherHome(err)
		return err
	}
	if rt.everywhere {
		return s.serveEverywhere(rt, w, r)
	}
	err := rt.serve(s, w, r)
	if !lacksDirectory(err) {
		return err
	}
	for _, address := range s.peersToAsk(err) {
		if bodyOf(r).rest != nil {
			return fmt.Errorf("%w. A body of this size must go to a node that has the directory", err)
		}
		served, forwardErr := s.proxyTo(address, err, w, r)
		if served || forwardErr != nil {
			return forwardErr // After an error it may have been served, so no other node is asked.
		}
	}
	return err
}

// peersToAsk returns the nodes that may have what this one lacks. A workspace's home comes
// first, so that a node which has nothing to do with it cannot hold the request up.
func (s *Server) peersToAsk(own error) []string {
	others := s.node.Peers.Others()
	moved, ok := errors.AsType[port.OtherHomeError](own)
	if !ok {
		return others
	}
	if i := slices.Index(others, s.node.Peers.Home(moved.Workspace)); i > 0 {
		others[0], others[i] = others[i], others[0]
	}
	return others
}

// proxyTo streams another node's reply to w, unless that adds nothing to this node's own error.
func (s *Server) proxyTo(address string, own error, w http.ResponseWriter, r *http.Request) (served bool, err error) {
	head, body, err := s.forward(r.Context(), address, r)
	if err != nil {
		return false, err
	}
	defer body.Close()
	if head.addsNothingTo(own) {
		return false, nil
	}
	maps.Copy(w.Header(), head.Header)
	w.WriteHeader(head.Status)
	if _, err := io.Copy(deadlineWriter{w, s.timeouts.write}, body); err != nil {
		panic(http.ErrAbortHandler) // The client must not take a part of the reply for the whole.
	}
	return true, nil
}

// forward sends a request to another node. The caller must close the reply's body.
func (s *Server) forward(ctx context.Context, address string, r *http.Request) (forwardedHead, io.ReadCloser, error) {
	request := &forwardedRequest{
		Caller: identity.From(r.Context()),
		Method: r.Method,
		URI:    r.RequestURI,
		Header: r.Header,
		Body:   bodyOf(r).text,
	}
	stream, err := s.sendToPeer(ctx, address, peerMessage{Request: request})
	if err != nil {
		return forwardedHead{}, nil, err
	}
	var head forwardedHead
	decoder := json.NewDecoder(stream)
	if err := decoder.Decode(&head); err != nil {
		return forwardedHead{}, nil, errors.Join(err, stream.Close())
	}
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(decoder.Buffered(), stream), stream}
	return head, body, nil
}

// shortReply is a node's whole reply to a request for all nodes.
type shortReply struct {
	forwardedHead
	body []byte
}

func (s *Server) forwardForShortReply(ctx context.Context, address string, r *http.Request) (shortReply, error) {
	head, body, err := s.forward(ctx, address, r)
	if err != nil {
		return shortReply{}, err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, maxRefusalBytes))
	return shortReply{head, text}, err
}

// discardedReply takes this node's own 204 to a request for all nodes.
type discardedReply struct{}

func (discardedReply) Header() http.Header         { return http.Header{} }
func (discardedReply) WriteHeader(int)             {}
func (discardedReply) Write(b []byte) (int, error) { return len(b), nil }

// serveEverywhere has every node serve a request. A node that lacks the directory, or
// what is to be removed, has nothing to do. Any other failure is the request's.
func (s *Server) serveEverywhere(rt route, w http.ResponseWriter, r *http.Request) error {
	ownErr := rt.serve(s, discardedReply{}, r)
	if ownErr != nil && toAPIError(r, ownErr).Status != http.StatusNotFound && !lacksDirectory(ownErr) {
		return ownErr
	}
	// The other nodes make the change even if the client leaves.
	ctx, cancel := s.whileOpen(context.WithoutCancel(r.Context()))
	defer cancel()
	answers := fanOut(s, func(address string) (shortReply, error) { return s.forwardForShortReply(ctx, address, r) })

	changed := ownErr == nil
	var failures []string
	var refused *shortReply
	for _, answer := range answers {
		reply := &answer.value
		switch {
		case answer.err != nil:
			failures = append(failures, fmt.Sprintf("%s (%v)", answer.address, answer.err))
		case reply.LacksDirectory:
		case reply.Status == http.StatusNoContent:
			changed = true
		case reply.Status == http.StatusNotFound:
			refused = reply
		default:
			refused = reply
			failures = append(failures, fmt.Sprintf("%s (%s)", answer.address, gjson.GetBytes(reply.body, "message").Str))
		}
	}
	for _, node := range s.node.Admin.Status(ctx).Nodes {
		if node.State == port.Silent {
			failures = append(failures, node.Address+" (it does not answer)")
		}
	}
	switch {
	case !changed && refused != nil:
		maps.Copy(w.Header(), refused.Header)
		w.WriteHeader(refused.Status)
		_, _ = w.Write(refused.body) // The client may have gone.
	case len(failures) > 0:
		return refusal(http.StatusServiceUnavailable, protocol.TagUnavailable,
			"The change has not reached every node. It is safe to send again. It failed on "+strings.Join(failures, ", "))
	case !changed:
		return ownErr
	default:
		w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

func lacksDirectory(err error) bool {
	if refused, ok := errors.AsType[*protocol.Error](err); ok {
		return refused.Tag == protocol.TagLocationNotFound || refused.Tag == protocol.TagProjectNotFound
	}
	return errors.Is(err, session.ErrNoDirectory) || hasOtherHome(err)
}

func hasOtherHome(err error) bool {
	_, ok := errors.AsType[port.OtherHomeError](err)
	return ok
}
