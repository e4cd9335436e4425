package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/ids"
	"github.com/troupe/troupe/internal/front/protocol"
	"github.com/troupe/troupe/internal/front/rest"
)

// recoveryPatience is how long a new turn waits for the event stream.
const recoveryPatience = 30 * time.Second

var errRecovering = fmt.Errorf("the prompt was not sent: there has been no event stream for %v", recoveryPatience)

// Prompt sends a prompt, and returns its turn once the server has admitted it.
// ctx bounds only that.
//
// It mints p.ID if that is empty. If the session has a prompt with that id already,
// no other is admitted, and the turn is that prompt's, from its beginning.
//
// After any error but a [*DoubtError], the prompt was not admitted. After that one,
// the client sends the session no other prompt while it is busy, until a
// [Client.Interrupt] succeeds.
func (c *Client) Prompt(ctx context.Context, id string, p Prompt) (*Turn, error) {
	return c.begin(ctx, id, submission{Prompt: p})
}

// Command is [Client.Prompt] for a slash command, whose arguments are p.Text.
// OpenCode ignores p.ID. A command that is in doubt is never repeated, since it may run code.
func (c *Client) Command(ctx context.Context, id, name string, p Prompt) (*Turn, error) {
	if name == "" {
		return nil, errors.New("the command has no name")
	}
	return c.begin(ctx, id, submission{Name: name, Prompt: p})
}

// submission is the body of a prompt or, with a Name, of a command.
type submission struct {
	Name string `json:"name,omitempty"`
	Prompt
}

func (c *Client) begin(ctx context.Context, id string, s submission) (*Turn, error) {
	t := &Turn{client: c, session: id, news: make(chan struct{}, 1), gap: gap{sending: true}, progress: newProgress(id)}
	t.admitOnly = s.Resume != nil && !*s.Resume
	t.life, t.finish = context.WithCancelCause(context.Background())
	if err := c.join(t); err != nil {
		return nil, err
	}
	ctx, done := bind(ctx, t.life)
	defer done()
	found, err := t.submit(ctx, s)
	if _, ok := errors.AsType[*DoubtError](err); ok {
		c.markUnsettled(id, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		t.end(err)
		return nil, err
	}
	t.sending = false
	t.absorb(found)
	if t.behind {
		raise(t.feed.nudge)
	}
	return t, nil
}

// submit returns the subagents and the requests that were there before the
// prompt, since those can keep it from being delivered.
func (t *Turn) submit(ctx context.Context, s submission) (*snapshot, error) {
	c := t.client
	if err := t.awaitFeed(ctx); err != nil {
		return nil, err
	}
	if err := c.checkSettled(ctx, t.session, s.ID); err != nil {
		return nil, err
	}
	found := &snapshot{}
	if err := found.survey(ctx, c.read, place{root: t.session, troupe: t.troupe}); err != nil {
		return nil, err
	}
	var (
		known bool
		last  []Message
		err   error
	)
	switch {
	case s.Name != "" && !t.troupe:
		s.ID = ""
		last, err = c.Messages(ctx, t.session, 1)
	case s.ID == "":
		s.ID = ids.New("msg_")
	default:
		known, err = t.admitted(ctx, s.ID)
	}
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	t.prompt, t.sent = s.ID, true
	if len(last) > 0 {
		t.predecessor = last[0].ID
	}
	if known {
		t.fallBehind()
	}
	c.mu.Unlock()
	// OpenCode would run an empty execution, and a plugin's command its code. Of a
	// prompt, Troupe only compares the content.
	if known && (!t.troupe || s.Name != "") {
		return found, nil
	}
	if s.Name != "" && t.troupe {
		return found, t.sendCommand(ctx, s)
	}
	return found, t.send(ctx, s)
}

// send gets the prompt admitted, or finds out that it was.
func (t *Turn) send(ctx context.Context, s submission) error {
	c := t.client
	r := rest.Request{Method: http.MethodPost, Path: sessionPath(t.session) + "/prompt", Body: s, Once: true, Patience: c.patience()}
	if s.Name != "" { // A command's template may run programs.
		r.Path, r.Patience = sessionPath(t.session)+"/command", 0
	}
	err := c.do(ctx, r, nil)
	if err == nil || !cutShort(ctx, err) && (refused(err) || rest.Unsent(err)) {
		return err
	}
	for attempt := 1; s.ID != "" && c.backOff(ctx, attempt); attempt++ {
		known, failure := t.admitted(ctx, s.ID)
		if failure == nil && !known {
			// The first request may yet arrive. Only Troupe promises that two with one id are one
			// prompt, and not for a command, which runs code that may admit input under any id.
			if !t.troupe || s.Name != "" {
				break
			}
			failure = c.do(ctx, r, nil)
		}
		if failure == nil {
			return nil
		}
		if err = failure; final(err) {
			break
		}
	}
	return &DoubtError{PromptID: s.ID, Err: causeOr(ctx, err)}
}

// admitted reports whether the session has a prompt, pending or delivered.
func (t *Turn) admitted(ctx context.Context, prompt string) (bool, error) {
	read := t.client.reread
	var err error
	if t.troupe {
		_, err = itemOf(ctx, read, t.session, prompt)
	} else { // In this order, a prompt that moves meanwhile is not missed.
		if waiting, err := pending(ctx, read, t.session, prompt); waiting || err != nil {
			return waiting, err
		}
		err = read(ctx, sessionPath(t.session)+"/message/"+url.PathEscape(prompt), nil)
	}
	if notFound(err) && !sessionGone(err) {
		return false, nil
	}
	return err == nil, err
}

func itemOf(ctx context.Context, read reader, id, prompt string) (session.Item, error) {
	return get[session.Item](ctx, read, troupePath(id)+"/inbox/"+url.PathEscape(prompt))
}

func pending(ctx context.Context, read reader, id, prompt string) (bool, error) {
	items, err := get[[]protocol.InboxItem](ctx, read, sessionPath(id)+"/inbox")
	return slices.ContainsFunc(items, func(item protocol.InboxItem) bool { return item.ID == prompt }), err
}

// markUnsettled records why a session may have work that no turn follows, or with nil that it has none.
func (c *Client) markUnsettled(id string, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if why == nil {
		delete(c.unsettled, id)
	} else {
		c.unsettled[id] = why
	}
}

// checkSettled keeps a prompt from steering work that its sender takes to be
// over, or never begun.
func (c *Client) checkSettled(ctx context.Context, id, prompt string) error {
	c.mu.Lock()
	why := c.unsettled[id]
	c.mu.Unlock()
	if why == nil {
		return nil
	}
	if doubt, ok := errors.AsType[*DoubtError](why); !ok || prompt == "" || doubt.PromptID != prompt {
		busy, err := c.Active(ctx)
		if err != nil || slices.Contains(busy, id) {
			// The reason is quoted, not wrapped: this prompt is not in doubt.
			return cmp.Or(err, errors.New("the prompt was not sent, because the session is still busy and "+why.Error()))
		}
	}
	c.markUnsettled(id, nil)
	return nil
}
