package client

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/troupe/troupe/bench/internal/provider"
)

// Turn is a prompt and all that follows from it.
type Turn struct {
	Script *provider.Script

	session         *Session
	streaming, done chan struct{}

	// The session's mutex guards these.
	order       []string // the events that must come
	views       []view   // one for each subscriber
	unfinished  int      // subscribers that have not seen the turn's end
	began       bool     // streaming is closed
	interrupted bool
}

// Run prompts the session and waits for the turn to succeed.
func (s *Session) Run(ctx context.Context, script *provider.Script) error {
	t, err := s.Prompt(ctx, script)
	if err != nil {
		return err
	}
	return t.Wait(ctx)
}

// Prompt starts a turn in which the model follows script. It returns once the
// server has admitted the prompt.
func (s *Session) Prompt(ctx context.Context, script *provider.Script) (*Turn, error) {
	c := s.client
	t := &Turn{
		Script:     script,
		session:    s,
		streaming:  make(chan struct{}),
		done:       make(chan struct{}),
		order:      eventOrder(len(script.Calls)),
		views:      make([]view, c.subscribers),
		unfinished: c.subscribers,
	}
	mark := c.model.Add(script, s.turns)
	s.mu.Lock()
	s.turn = t
	s.mu.Unlock()
	if _, err := c.Call(ctx, http.MethodPost, s.Path()+"/prompt", []byte(`{"text":"Please do `+mark+`"}`)); err != nil {
		c.model.Remove(script)
		return nil, err
	}
	s.turns++
	return t, nil
}

// Streaming waits for the first text of the answer.
func (t *Turn) Streaming(ctx context.Context) error { return t.await(ctx, t.streaming) }

// Wait returns once every subscriber has seen the turn end as it should.
func (t *Turn) Wait(ctx context.Context) error {
	defer t.session.client.model.Remove(t.Script)
	if err := t.await(ctx, t.done); err != nil {
		return err
	}
	if got, want := len(t.Script.Asked()), len(t.Script.Calls)+1; got != want {
		return fmt.Errorf("%s: the turn made %d model requests, not %d", t.session.ID, got, want)
	}
	return nil
}

// Interrupt stops a turn that is streaming, and waits until it has ended.
func (t *Turn) Interrupt(ctx context.Context) error {
	s := t.session
	s.mu.Lock()
	t.interrupted = true
	copy(t.order[len(t.order)-2:], []string{stepFailed, executionInterrupted})
	s.mu.Unlock()
	reply, err := s.client.Call(ctx, http.MethodPost, s.Path()+"/interrupt", nil)
	if err != nil {
		return err
	}
	if !reply.Get("interrupted").Bool() {
		return fmt.Errorf("%s: the interrupt found nothing to stop", s.ID)
	}
	return t.Wait(ctx)
}

func (t *Turn) await(ctx context.Context, reached <-chan struct{}) error {
	s := t.session
	select {
	case <-reached:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.client.life.Done():
		return context.Cause(s.client.life)
	case <-time.After(s.client.timeout):
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	slowest := len(t.order) - 1
	for _, v := range t.views {
		slowest = min(slowest, v.next)
	}
	return fmt.Errorf("%s: waited %v, and %s has not come", s.ID, s.client.timeout, t.order[slowest])
}
