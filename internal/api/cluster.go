package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/protocol"
	"github.com/troupe/troupe/internal/seam"
)

var (
	errSingleNode = invalid(protocol.KindPayload, "This host is a single node, and part of no cluster")
	errDrained    = refusal(http.StatusServiceUnavailable, protocol.TagUnavailable, "This node has been drained")
)

func clusterRoutes() []route {
	return []route{
		replies("GET /api/troupe/cluster", "troupe.cluster.status", "List the cluster's nodes and the leaders of its log", (*Server).clusterStatus),
		acts("POST /api/troupe/cluster/drain", "troupe.cluster.drain", "Have a node hand its sessions over", (*Server).drainNode),
	}
}

func (s *Server) clusterStatus(ctx context.Context, _ none) (protocol.Data[seam.Status], error) {
	if s.node == nil {
		return data(seam.Status{Quorum: true, Nodes: []seam.NodeStatus{}, Logs: []seam.LogStatus{}}), nil
	}
	return data(s.node.Status(ctx)), nil
}

func (s *Server) drainNode(ctx context.Context, in struct{ Body seam.Drain }) error {
	if s.node == nil {
		return errSingleNode
	}
	return s.node.Drain(ctx, in.Body.Node)
}

// everywhere marks a route that changes what each node keeps for itself.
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
}

func (p *passedReply) Header() http.Header    { return p.Headers }
func (p *passedReply) WriteHeader(status int) { p.Status = status }

func (p *passedReply) Write(b []byte) (int, error) {
	p.Body = append(p.Body, b...)
	return len(b), nil
}

// serveInCluster passes a request on if it is about a directory that this node
// does not have, or is for all nodes.
func (s *Server) serveInCluster(rt route, w http.ResponseWriter, r *http.Request) error {
	var body bytes.Buffer
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.TeeReader(r.Body, &body), r.Body}
	err := rt.serve(s, w, r)
	lacking := lacksDirectory(err)
	if reply, ok := w.(*passedReply); ok {
		reply.Lacking = lacking
		return err
	}
	if !lacking && (err != nil || !rt.everywhere) {
		return err
	}
	request, _ := json.Marshal(passed{r.Method, r.RequestURI, r.Header, body.Bytes()}) // strings and bytes
	for _, address := range s.node.Others() {
		var reply passedReply
		text, failed := s.node.Call(r.Context(), address, request)
		if failed == nil {
			failed = json.Unmarshal(text, &reply)
		}
		switch {
		case !lacking || reply.Lacking:
		case failed != nil:
			return failed // It may have been served, so no other node is asked.
		default:
			maps.Copy(w.Header(), reply.Headers)
			w.WriteHeader(reply.Status)
			_, _ = w.Write(reply.Body) // The client may have gone.
			if lacking, err = false, nil; !rt.everywhere {
				return nil
			}
		}
	}
	return err
}

func lacksDirectory(err error) bool {
	refused, ok := errors.AsType[*protocol.Error](err)
	return ok && refused.Tag == protocol.TagLocationNotFound || errors.Is(err, session.ErrNoDirectory)
}

// servePassed answers another node's request, which brings its client's password.
func (s *Server) servePassed(ctx context.Context, text []byte) ([]byte, error) {
	var p passed
	if err := json.Unmarshal(text, &p); err != nil {
		return nil, err
	}
	r, err := http.NewRequestWithContext(ctx, p.Method, p.URI, bytes.NewReader(p.Body))
	if err != nil {
		return nil, err
	}
	r.Header = p.Header
	r.Header.Del("Origin") // The first node has checked it, against its own name.
	reply := &passedReply{Status: http.StatusOK, Headers: http.Header{}}
	s.ServeHTTP(reply, r)
	return json.Marshal(reply)
}
