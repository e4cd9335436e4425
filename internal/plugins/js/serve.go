package js

import (
	"context"
	"encoding/json"
	"fmt"
)

// A handler answers one method of a script's calls.
type handler struct {
	run func(ctx context.Context, params json.RawMessage) (any, error)
	// ordered calls run one at a time, in the order that the script made them,
	// whether or not it awaited them.
	ordered bool
}

// canServe reports whether a call has an id of its own and fits the limits. c.mu is held.
func (c *conn) canServe(m message) bool {
	if c.serving[m.ID] != nil {
		return false
	}
	return len(c.serving) < maxCalls && c.servedBytes+len(m.Params) <= maxCallBytes
}

// serve starts to answer a call. c.mu is held.
func (c *conn) serve(m message) {
	ctx, cancel := context.WithCancel(c.ctx)
	c.serving[m.ID] = cancel
	c.servedBytes += len(m.Params)
	h := c.handlers[m.Method]
	previous := c.lastOrdered
	done := make(chan struct{})
	if h.ordered {
		c.lastOrdered = done
	}
	go func() {
		defer cancel()
		if h.ordered {
			<-previous
		}
		reply := h.answer(ctx, m)
		close(done)
		_ = c.send(c.ctx, reply) // It fails only if the script is gone.
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.serving, m.ID)
		c.servedBytes -= len(m.Params)
	}()
}

func (h handler) answer(ctx context.Context, m message) (reply message) {
	reply.ID = m.ID
	defer func() {
		if p := recover(); p != nil { // It may have called another plugin's tool.
			reply.Error = &wireError{Message: fmt.Sprint("panic: ", p)}
		}
	}()
	var result any
	err := context.Cause(ctx)
	switch {
	case h.run == nil:
		err = fmt.Errorf("the host has no method %q", m.Method)
	case err == nil:
		result, err = h.run(ctx, m.Params)
	}
	if err == nil && result != nil {
		reply.Result, err = json.Marshal(result)
	}
	if err != nil {
		reply.Error = &wireError{Message: err.Error()}
	}
	return reply
}

func (c *conn) handle(handlers map[string]handler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.handlers = handlers
}

// concurrent makes a handler of a function that takes its parameters decoded.
func concurrent[P any](f func(context.Context, P) (any, error)) handler {
	return handler{run: func(ctx context.Context, params json.RawMessage) (any, error) {
		var p P
		if err := json.Unmarshal(params, &p); err != nil {
			return nil, fmt.Errorf("an argument has the wrong shape: %w", err)
		}
		return f(ctx, p)
	}}
}

// ordered makes an ordered handler that has a result.
func ordered[P any](f func(P) (any, error)) handler {
	h := concurrent(func(_ context.Context, p P) (any, error) { return f(p) })
	h.ordered = true
	return h
}

// orderedNoResult makes an ordered handler that has no result.
func orderedNoResult[P any](f func(P) error) handler {
	return ordered(func(p P) (any, error) { return nil, f(p) })
}
