package client

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"github.com/troupe/troupe/bench/internal/provider"
)

// Session is a session on the server, and what the subscribers have seen of it.
type Session struct {
	ID string

	client *Client
	turns  int

	mu       sync.Mutex
	turn     *Turn
	nextSeq  []int64 // for each subscriber, the lowest seq that may come next
	durable  int     // durable events seen by the first subscriber
	enqueued int     // inbox.enqueued events seen by all subscribers together
}

// Create makes a session and returns its id. It has a title, so that OpenCode does
// not ask a model for one, and it names the scripted model, so that the load never
// reaches a server's default model.
func (c *Client) Create(ctx context.Context, directory string) (string, error) {
	body := fmt.Appendf(nil, `{"title":"Benchmark","model":{"providerID":%q,"id":%q},"location":{"directory":%s}}`,
		provider.ID, provider.Model, quote(directory))
	reply, err := c.Call(ctx, http.MethodPost, "/api/session", body)
	if err != nil {
		return "", err
	}
	id := reply.Get("data.id").Str
	if id == "" {
		return "", fmt.Errorf("the new session has no id: %.300s", reply.Raw)
	}
	return id, nil
}

// Delete removes a session from the server.
func (c *Client) Delete(ctx context.Context, id string) error {
	_, err := c.Call(ctx, http.MethodDelete, "/api/session/"+id, nil)
	return err
}

// Follow starts to check the events of a session that has had no turn.
func (c *Client) Follow(id string) *Session {
	s := &Session{ID: id, client: c, nextSeq: make([]int64, c.subscribers)}
	c.sessions.Store(id, s)
	return s
}

// Adopt follows a session of an earlier run of the server.
func (c *Client) Adopt(old *Session) *Session {
	s := c.Follow(old.ID)
	s.turns = old.turns
	return s
}

// Path returns the session's route.
func (s *Session) Path() string { return "/api/session/" + s.ID }

// Seen counts the durable events so far, and the admissions that subscribers saw.
func (s *Session) Seen() (durable, enqueued int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.durable, s.enqueued
}

// Admit puts a prompt in the inbox without starting a turn.
func (s *Session) Admit(ctx context.Context, text string) error {
	body := fmt.Appendf(nil, `{"text":%s,"resume":false}`, quote(text))
	_, err := s.client.Call(ctx, http.MethodPost, s.Path()+"/prompt", body)
	return err
}

func (s *Session) observe(subscriber int, e event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.durable.Exists() {
		seq := e.durable.Get("seq").Int()
		if seq < s.nextSeq[subscriber] {
			return fmt.Errorf("%s has seq %d, after %d", e.kind, seq, s.nextSeq[subscriber]-1)
		}
		s.nextSeq[subscriber] = seq + 1
		if subscriber == 0 {
			s.durable++
		}
	}
	if e.kind == inboxEnqueued {
		s.enqueued++
	}
	if s.turn == nil {
		return nil
	}
	return s.turn.observe(subscriber, e)
}
