package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/plugins"
	"github.com/troupe/troupe/plugin"
)

func pluginRoutes() []route {
	return []route{
		jsonRoute(locationUser, "GET /api/plugin", "plugin.list", "List plugins, once each is active or has failed", (*Server).listPlugins),
		jsonRoute(locationUser, "POST /api/rpc/{rpcID}/{method}", "rpc.call", "Call a method of a plugin", (*Server).callRPC),
	}
}

func (s *Server) listPlugins(ctx context.Context, in atLocation) (list protocol.Located[[]protocol.Plugin], err error) {
	at, err := s.open(ctx, in)
	if err != nil {
		return list, err
	}
	defer at.release()
	statuses, err := s.offer.Plugins.List(ctx, at.place.Scope())
	return located(at.shown, orEmpty(each(statuses, pluginOf))), err
}

func pluginOf(status plugins.Status) protocol.Plugin {
	p := protocol.Plugin{
		ID:       status.ID,
		Source:   protocol.PluginSource{Type: status.Source.Type},
		Features: protocol.PluginFeatures{Server: true, RPC: status.RPC},
		State:    protocol.PluginState{Status: "active"},
	}
	switch status.Source.Type {
	case "local":
		p.Source.Path = status.Source.Target
	case "package":
		p.Source.Target = status.Source.Target
	}
	if f := status.Failure; f != nil {
		p.State = protocol.PluginState{Status: "failed", Error: f.Message, Ref: f.Ref}
	}
	return p
}

type rpcCall struct {
	atLocation
	ID     string `path:"rpcID"`
	Method string `path:"method"`
	Body   *protocol.RPCInput
}

func (s *Server) callRPC(ctx context.Context, in rpcCall) (out protocol.RPCOutput, err error) {
	at, err := s.open(ctx, in.atLocation)
	if err != nil {
		return out, err
	}
	defer at.release()
	ctx, cancel := s.whileOpen(ctx)
	defer cancel()
	loaded, err := at.place.Plugins(ctx)
	if err != nil {
		return out, err
	}
	output, err := loaded.Call(ctx, in.ID, in.Method, json.RawMessage(cmp.Or(in.Body, &protocol.RPCInput{}).Input))
	if failed, ok := errors.AsType[*plugin.Error](err); ok {
		e := refusal(http.StatusBadRequest, protocol.TagRPC, failed.Message)
		e.Type = failed.Type
		e.Data = protocol.Value(failed.Data)
		if e.Type == plugins.RPCInternal || e.Type == plugins.RPCInvalidOutput {
			e.Status = http.StatusInternalServerError
			e.Tag = protocol.TagRPCInternal
		}
		return out, e
	}
	return protocol.RPCOutput{Output: protocol.Value(output)}, err
}
