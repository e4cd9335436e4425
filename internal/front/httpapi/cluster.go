package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/port"
)

var (
	errSingleNode = invalid(protocol.KindPayload, "This host is a single node, and part of no cluster")
	errDrained    = refusal(http.StatusServiceUnavailable, protocol.TagUnavailable, "This node has been drained")
)

func clusterRoutes() []route {
	return []route{
		jsonRoute(admins, "GET /api/troupe/cluster", "troupe.cluster.status",
			"List the cluster's nodes and the leaders of its log", (*Server).clusterStatus),
		noContentRoute(admins, "POST /api/troupe/cluster/drain", "troupe.cluster.drain",
			"Have a node hand its sessions over", (*Server).drainNode),
		jsonRoute(admins, "GET /api/troupe/cluster/drain/{node}", "troupe.cluster.drain.status",
			"List what a node's drain waits for and has killed", (*Server).drainStatus),
	}
}

func (s *Server) clusterStatus(ctx context.Context, _ none) (protocol.Data[port.Status], error) {
	return data(s.node.Admin.Status(ctx)), nil
}

func (s *Server) drainNode(ctx context.Context, in struct{ Body port.Drain }) error {
	return refuseOnSingleNode(s.node.Admin.Drain(ctx, in.Body))
}

type ofNode struct {
	Node string `path:"node" doc:"The node's cluster address."`
}

func (s *Server) drainStatus(ctx context.Context, in ofNode) (protocol.Data[port.DrainStatus], error) {
	status, err := s.node.Admin.DrainStatus(ctx, in.Node)
	return data(status), refuseOnSingleNode(err)
}

func refuseOnSingleNode(err error) error {
	if errors.Is(err, port.ErrSingleNode) {
		return errSingleNode
	}
	return err
}
