package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/troupe/troupe/plugin"
)

// The types of the host's own RPC errors. The last two are the plugin's fault.
const (
	rpcUnavailable  = "rpc.unavailable"
	rpcNoMethod     = "rpc.method_not_found"
	rpcInvalidInput = "rpc.invalid_input"

	RPCInternal      = "rpc.internal"
	RPCInvalidOutput = "rpc.invalid_output"
)

const (
	// maxRPCs bounds the RPCs of one setup.
	maxRPCs = 256
	// maxEventBytes bounds an RPC's event and a tool's progress.
	maxEventBytes = 1 << 20
)

// idForm is that of the ids of plugins and RPCs, and of the names of commands.
const idForm = "1 to 200 characters, with no blank or control character"

// The pattern leaves the length out, since a repeat count would take 14 ms to compile at every start.
var idPattern = regexp.MustCompile(`^[^\s\pC]+$`)

func validID(id string) bool { return utf8.RuneCountInString(id) <= 200 && idPattern.MatchString(id) }

type rpc struct{ methods map[string]method }

type method struct {
	plugin.Method
	input, output schema
}

func newMethod(m plugin.Method) (method, error) {
	input, err := compileSchema(m.Input)
	if err != nil {
		return method{}, err
	}
	output, err := compileSchema(m.Output)
	if err != nil {
		return method{}, err
	}
	return method{Method: m, input: input, output: output}, nil
}

// Serve implements [plugin.Host].
func (g *generation) Serve(r plugin.RPC) (dispose func(), err error) {
	served := &rpc{map[string]method{}}
	for name, m := range r.Methods {
		served.methods[name], err = newMethod(m)
		if err != nil {
			return nil, fmt.Errorf("the method %.100q: %w", name, err)
		}
	}
	l := g.location
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case g.closed.Load():
		return nil, errUnloaded
	case !validID(r.ID) || l.server(r.ID) != nil:
		return nil, fmt.Errorf("the RPC id %.100q is malformed or taken", r.ID)
	case len(g.rpcs) >= maxRPCs:
		return nil, fmt.Errorf("a plugin may serve at most %d RPCs", maxRPCs)
	}
	g.rpcs[r.ID] = served
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if g.rpcs[r.ID] == served {
			delete(g.rpcs, r.ID)
		}
	}, nil
}

// server returns the generation that serves an RPC, or nil. The caller holds the lock.
func (l *Location) server(id string) *generation {
	for _, s := range l.slots {
		if g := s.running(); g != nil && g.rpcs[id] != nil {
			return g
		}
	}
	return nil
}

// Emit implements [plugin.Host].
func (g *generation) Emit(id, event string, data json.RawMessage) error {
	l := g.location
	l.mu.Lock()
	own := l.server(id) == g
	l.mu.Unlock()
	switch {
	case !own:
		return fmt.Errorf("the plugin does not serve the RPC %.100q", id)
	case !validID(event) || !isObject(data) || len(data) > maxEventBytes:
		return fmt.Errorf("the event %.100q needs a name, and a JSON object of at most %d bytes", event, maxEventBytes)
	}
	l.announce(Emitted{RPC: id, Event: event, Data: data})
	return nil
}

// Call calls a method of an RPC. Its error is a [*plugin.Error] with a type.
func (l *Location) Call(ctx context.Context, id, name string, input json.RawMessage) (json.RawMessage, error) {
	var g *generation
	var m method
	var found bool
	if l != nil {
		l.mu.Lock()
		g = l.server(id)
		if g != nil {
			m, found = g.rpcs[id].methods[name]
		}
		l.mu.Unlock()
	}
	switch {
	case g == nil:
		return nil, &plugin.Error{Type: rpcUnavailable, Message: clipMessage("No plugin serves " + id)}
	case !found:
		return nil, &plugin.Error{Type: rpcNoMethod, Message: clipMessage("The RPC " + id + " has no method " + name)}
	}
	if err := m.input.check(input); err != nil {
		return nil, &plugin.Error{Type: rpcInvalidInput, Message: clipMessage(err.Error())}
	}
	var output json.RawMessage
	err := l.call(func() (err error) {
		output, err = m.Call(ctx, input)
		return err
	})
	if declared := declaredError(err); declared != nil {
		return nil, declared
	}
	if err != nil {
		g.log.Warn("an RPC failed", zap.String("rpc", id), zap.String("method", name), zap.Error(err))
		return nil, &plugin.Error{Type: RPCInternal, Message: "The RPC failed. Check server logs for details."}
	}
	if err := m.output.check(output); err != nil {
		return nil, &plugin.Error{Type: RPCInvalidOutput, Message: clipMessage(err.Error())}
	}
	return output, nil
}

// declaredError returns the error that a method means its caller to see: one with a type,
// and with valid JSON or nothing as its data. It returns nil for any other error.
func declaredError(err error) *plugin.Error {
	declared, _ := errors.AsType[*plugin.Error](err)
	if declared == nil || declared.Type == "" {
		return nil
	}
	if len(declared.Data) > 0 && !json.Valid(declared.Data) {
		return nil
	}
	return declared
}
