package plugins

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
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

// validID matches the ids of plugins and RPCs, and the names of commands.
var validID = regexp.MustCompile(`^[^\s\pC]{1,200}$`)

type rpc struct{ methods map[string]method }

type method struct {
	plugin.Method
	input, output schema
}

// Serve implements [plugin.Host].
func (g *generation) Serve(r plugin.RPC) (dispose func(), err error) {
	served := &rpc{map[string]method{}}
	for name, m := range r.Methods {
		input, inErr := compile(m.Input)
		output, outErr := compile(m.Output)
		if err := cmp.Or(inErr, outErr); err != nil {
			return nil, fmt.Errorf("the method %.100q: %w", name, err)
		}
		served.methods[name] = method{m, input, output}
	}
	l := g.location
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case g.closed.Load():
		return nil, errUnloaded
	case !validID.MatchString(r.ID) || l.server(r.ID) != nil:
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
	case !validID.MatchString(event) || !isObject(data) || len(data) > maxEventBytes:
		return fmt.Errorf("the event %.100q needs a name, and a JSON object of at most %d bytes", event, maxEventBytes)
	}
	l.announce(Emitted{RPC: id, Event: event, Data: data})
	return nil
}

// Call calls a method of an RPC. Its error is a [*plugin.Error] with a type.
func (l *Location) Call(ctx context.Context, id, name string, input json.RawMessage) (output json.RawMessage, err error) {
	var g *generation
	var m method
	var found bool
	if l != nil {
		l.mu.Lock()
		if g = l.server(id); g != nil {
			m, found = g.rpcs[id].methods[name]
		}
		l.mu.Unlock()
	}
	switch {
	case g == nil:
		return nil, &plugin.Error{Type: rpcUnavailable, Message: fit("No plugin serves " + id)}
	case !found:
		return nil, &plugin.Error{Type: rpcNoMethod, Message: fit("The RPC " + id + " has no method " + name)}
	}
	if err := m.input.check(input); err != nil {
		return nil, &plugin.Error{Type: rpcInvalidInput, Message: fit(err.Error())}
	}
	err = l.call(func() (err error) { output, err = m.Call(ctx, input); return err })
	declared, _ := errors.AsType[*plugin.Error](err)
	switch {
	case declared != nil && declared.Type != "" && (len(declared.Data) == 0 || json.Valid(declared.Data)):
		return nil, declared
	case err != nil:
		g.log.Warn("an RPC failed", zap.String("rpc", id), zap.String("method", name), zap.Error(err))
		return nil, &plugin.Error{Type: RPCInternal, Message: "The RPC failed. Check server logs for details."}
	}
	if err := m.output.check(output); err != nil {
		return nil, &plugin.Error{Type: RPCInvalidOutput, Message: fit(err.Error())}
	}
	return output, nil
}

// schema checks JSON values. The zero one takes any.
type schema struct{ resolved *jsonschema.Resolved }

// compile refuses only what is no schema at all. One that is beyond the
// validator, say for a pattern with a look-ahead, is not enforced.
func compile(text json.RawMessage) (schema, error) {
	if len(text) > 0 && !isObject(text) {
		return schema{}, errors.New("a schema is not a JSON object")
	}
	var parsed jsonschema.Schema
	var s schema
	if json.Unmarshal(text, &parsed) == nil {
		// The validator knows two versions, each by one spelling.
		if strings.Contains(parsed.Schema, "draft-0") {
			parsed.Schema = "http://json-schema.org/draft-07/schema#"
		} else {
			parsed.Schema = ""
		}
		s.resolved, _ = parsed.Resolve(nil)
	}
	return s, nil
}

// check takes an absent value for null.
func (s schema) check(text json.RawMessage) error {
	var value any
	if len(text) > 0 {
		if err := json.Unmarshal(text, &value); err != nil {
			return err
		}
	}
	if s.resolved == nil {
		return nil
	}
	return s.resolved.Validate(value)
}

func isObject(text []byte) bool {
	return bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) && json.Valid(text)
}
