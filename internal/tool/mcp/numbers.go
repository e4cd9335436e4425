package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// exactNumbers keeps the digits that the SDK loses, since it decodes schemas and structured
// results into float64. It takes each answer's JSON off the connection, and decodes those again.
type exactNumbers struct {
	sdk.Connection

	mu      sync.Mutex
	waiting map[jsonrpc.ID]*json.RawMessage
}

func newExactNumbers(conn sdk.Connection) *exactNumbers {
	return &exactNumbers{Connection: conn, waiting: map[jsonrpc.ID]*json.RawMessage{}}
}

// answerKey leads, in a request's context, to the place for its answer's JSON.
type answerKey struct{}

func (e *exactNumbers) Connect(context.Context) (sdk.Connection, error) { return e, nil }

func (e *exactNumbers) Write(ctx context.Context, message jsonrpc.Message) error {
	answer, wanted := ctx.Value(answerKey{}).(*json.RawMessage)
	if request, ok := message.(*jsonrpc.Request); ok && wanted && request.IsCall() {
		e.mu.Lock()
		e.waiting[request.ID] = answer
		e.mu.Unlock()
		context.AfterFunc(ctx, func() { e.take(request.ID) })
	}
	return e.Connection.Write(ctx, message)
}

func (e *exactNumbers) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := e.Connection.Read(ctx)
	if response, ok := message.(*jsonrpc.Response); ok {
		if answer := e.take(response.ID); answer != nil {
			*answer = response.Result
		}
	}
	return message, err
}

func (e *exactNumbers) take(id jsonrpc.ID) *json.RawMessage {
	e.mu.Lock()
	defer e.mu.Unlock()
	answer := e.waiting[id]
	delete(e.waiting, id)
	return answer
}

// restore is the SDK's middleware that puts the exact values into a result.
func (e *exactNumbers) restore(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if method != "tools/call" && method != "tools/list" {
			return next(ctx, method, request)
		}
		var answer json.RawMessage
		result, err := next(context.WithValue(ctx, answerKey{}, &answer), method, request)
		if err != nil {
			return nil, err
		}
		var exact struct {
			StructuredContent any
			Tools             []struct{ InputSchema any }
		}
		decoder := json.NewDecoder(bytes.NewReader(answer))
		decoder.UseNumber()
		_ = decoder.Decode(&exact) // The SDK has checked the members that count.
		switch result := result.(type) {
		case *sdk.CallToolResult:
			result.StructuredContent = exact.StructuredContent
		case *sdk.ListToolsResult:
			for i, t := range result.Tools {
				if t != nil && i < len(exact.Tools) {
					t.InputSchema = exact.Tools[i].InputSchema
				}
			}
		}
		return result, nil
	}
}
