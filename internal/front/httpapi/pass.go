package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/internal/port"
)

// maxPassedReplyBytes bounds a reply that goes by way of another node, since both hold it whole.
const maxPassedReplyBytes = 32 << 20

var errPassedReplyTooLarge = invalid(protocol.KindQuery,
	fmt.Sprintf("The reply is larger than %d MiB. Ask a node that has the directory", maxPassedReplyBytes>>20))

// everywhere marks a route that changes what each node keeps for itself. It must
// answer 204, and be safe to repeat.
func everywhere(rt route) route {
	rt.everywhere = true
	return rt
}

// passed is a request on its way to another node.
type passed struct {
	Method, URI string
	Header      http.Header
	Body        []byte
}

// passedReply is the [http.ResponseWriter] of a passed request.
type passedReply struct {
	Status  int
	Headers http.Header
	Body    []byte
	// Lacking says that this node does not have the directory either.
	Lacking bool

	overflowed bool
}

func newPassedReply() *passedReply {
	return &passedReply{Status: http.StatusOK, Headers: http.Header{}}
}

func (p *passedReply) Header() http.Header    { return p.Headers }
func (p *passedReply) WriteHeader(status int) { p.Status = status }

func (p *passedReply) Write(b []byte) (int, error) {
	if len(p.Body)+len(b) > maxPassedReplyBytes {
		p.overflowed = true
		return 0, errPassedReplyTooLarge
	}
	p.Body = append(p.Body, b...)
	return len(b), nil
}

func (p *passedReply) copyTo(w http.ResponseWriter) {
	maps.Copy(w.Header(), p.Headers)
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.Body) // The client may have gone.
}

type passedKey struct{}

// replyToPeer returns the reply to a request that another node has passed, or nil.
func replyToPeer(ctx context.Context) *passedReply {
	reply, _ := ctx.Value(passedKey{}).(*passedReply)
	return reply
}

// servePassed answers a request that another node has admitted, from a client or
// from a plugin. Nodes know each other by their certificates.
func (s *Server) servePassed(ctx context.Context, p *passed) ([]byte, error) {
	reply := newPassedReply()
	r, err := http.NewRequestWithContext(context.WithValue(ctx, passedKey{}, reply), p.Method, p.URI, bytes.NewReader(p.Body))
	if err != nil {
		return nil, err
	}
	maps.Copy(r.Header, p.Header)
	s.ServeHTTP(reply, r)
	if reply.overflowed {
		reply = newPassedReply()
		s.fail(reply, r, errPassedReplyTooLarge)
	}
	return json.Marshal(reply)
}

// serveInCluster passes a request on if it is about a directory that this node
// does not have, or is for all nodes.
func (s *Server) serveInCluster(rt route, w http.ResponseWriter, r *http.Request) error {
	// A plugin that serves a passed request may make one of its own, with that context.
	if reply := replyToPeer(r.Context()); reply != nil && !plugins.FromPlugin(r.Context()) {
		err := rt.serve(s, w, r)
		reply.Lacking = lacksDirectory(err)
		return err
	}
	body := bodyOf(r)
	message := func() peerMessage {
		return peerMessage{Request: &passed{r.Method, r.RequestURI, r.Header, body.text}}
	}
	if rt.everywhere {
		err := rt.serve(s, newPassedReply(), r)
		if err != nil && describe(r, err).Status != http.StatusNotFound && !lacksDirectory(err) {
			return err
		}
		return s.passToAll(r.Context(), w, message(), err)
	}
	err := rt.serve(s, w, r)
	if !lacksDirectory(err) {
		return err
	}
	if body.rest != nil {
		return fmt.Errorf("%w. A body of this size must go to a node that has the directory", err)
	}
	for _, address := range s.node.Peers.Others() {
		answer := askPeer[passedReply](r.Context(), s, address, message())
		if answer.err != nil {
			return answer.err // It may have been served, so no other node is asked.
		}
		if !answer.value.Lacking {
			answer.value.copyTo(w)
			return nil
		}
	}
	return err
}

// passToAll has all other nodes serve a request too. ownErr is nil if this node has
// made the change. A node that lacks the directory, or what is to be removed, has
// nothing to do; any other failure is the request's.
func (s *Server) passToAll(ctx context.Context, w http.ResponseWriter, m peerMessage, ownErr error) error {
	done := ownErr == nil
	var failures []string
	var refused *passedReply
	for _, answer := range askPeers[passedReply](ctx, s, m) {
		switch reply := &answer.value; {
		case answer.err != nil:
			failures = append(failures, fmt.Sprintf("%s (%v)", answer.address, answer.err))
		case reply.Lacking:
		case reply.Status == http.StatusNoContent:
			done = true
		case reply.Status == http.StatusNotFound:
			refused = reply
		default:
			refused = reply
			failures = append(failures, fmt.Sprintf("%s (%s)", answer.address, gjson.GetBytes(reply.Body, "message").Str))
		}
	}
	for _, node := range s.node.Admin.Status(ctx).Nodes {
		if node.State == port.Silent {
			failures = append(failures, node.Address+" (it does not answer)")
		}
	}
	switch {
	case !done && refused != nil:
		refused.copyTo(w)
	case len(failures) > 0:
		return refusal(http.StatusServiceUnavailable, protocol.TagUnavailable,
			"The change has not reached every node. It is safe to send again. It failed on "+strings.Join(failures, ", "))
	case !done:
		return ownErr
	default:
		w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

func lacksDirectory(err error) bool {
	refused, ok := errors.AsType[*protocol.Error](err)
	return ok && refused.Tag == protocol.TagLocationNotFound || errors.Is(err, session.ErrNoDirectory)
}
