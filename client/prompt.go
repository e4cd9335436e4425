package client

import (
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

// streamTimeout is how long a new turn waits for the event stream.
const streamTimeout = 30 * time.Second

var (
	errNoStream   = fmt.Errorf("the prompt was not sent: there has been no event stream for %v", streamTimeout)
	errCannotWait = errors.New("the prompt was not sent: waiting for subagents needs a Troupe server")
)

// Prompt sends a prompt, and returns its turn once the server has admitted it.
// ctx bounds only the sending, not the turn.
//
// It generates p.ID if that is empty. If the session already has a prompt with that
// id, nothing new is admitted, and the turn replays that prompt's events from the start.
//
// After a [*DoubtError] the prompt may have been admitted. The client then refuses other
// prompts for the session while it is busy, until a [Client.Interrupt] succeeds. After
// any other error, the prompt was not admitted.
func (c *Client) Prompt(ctx context.Context, id string, p Prompt) (*Turn, error) {
	return c.StartTurn(ctx, id, p, TurnOptions{})
}

// Command is [Client.Prompt] for a slash command, whose arguments are p.Text.
// OpenCode ignores p.ID. A command that is in doubt is never repeated, since it may run code.
func (c *Client) Command(ctx context.Context, id, name string, p Prompt) (*Turn, error) {
	if name == "" {
		return nil, errors.New("the command has no name")
	}
	return c.StartTurn(ctx, id, p, TurnOptions{Command: name})
}

// TurnOptions are the options of [Client.StartTurn].
type TurnOptions struct {
	// Command names a slash command to run, as [Client.Command] does.
	Command string
	// WaitForSubagents keeps the turn open until the session and its subagents at any
	// depth are all idle. The turn then yields the events of background subagents, and
	// of the executions that their results start. It also yields those of any other
	// prompt that the session gets meanwhile. It does not wait for background commands.
	//
	// The first execution of the session that fails or is interrupted ends the turn.
	// [Turn.Stop] and [Client.Close] also end the session's background work.
	// Only Troupe has it.
	WaitForSubagents bool
}

// StartTurn is [Client.Prompt] with options.
func (c *Client) StartTurn(ctx context.Context, id string, p Prompt, o TurnOptions) (*Turn, error) {
	t := c.newTurn(id)
	t.waitForSubagents = o.WaitForSubagents
	t.admitOnly = p.Resume != nil && !*p.Resume
	if err := c.join(t); err != nil {
		return nil, err
	}
	ctx, done := withCancelFrom(ctx, t.life)
	defer done()
	before, err := t.submit(ctx, promptBody{Command: o.Command, Prompt: p})
	if _, ok := errors.AsType[*DoubtError](err); ok {
		c.setUntracked(id, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		t.end(err)
		return nil, err
	}
	t.sending = false
	t.applyCatchUp(before)
	if t.behind {
		t.feed.wake.Raise()
	}
	return t, nil
}

// promptBody is the HTTP body of a prompt or a command.
type promptBody struct {
	Command string `json:"name,omitempty"`
	Prompt
}

// submit sends the prompt. It returns the subagents and the requests that were there
// before it, since those can keep it from being delivered.
func (t *Turn) submit(ctx context.Context, body promptBody) (*catchUp, error) {
	c := t.client
	if err := t.awaitStream(ctx); err != nil {
		return nil, err
	}
	if t.waitForSubagents && !t.troupe {
		return nil, errCannotWait
	}
	if err := c.checkNoUntrackedWork(ctx, t.session, body.ID); err != nil {
		return nil, err
	}
	before := &catchUp{}
	if err := before.readTree(ctx, c.read, position{root: t.session, troupe: t.troupe}); err != nil {
		return nil, err
	}
	var (
		isCommand = body.Command != ""
		known     bool
		last      []Message
		err       error
	)
	switch {
	case isCommand && !t.troupe:
		body.ID = ""
		last, err = c.Messages(ctx, t.session, 1)
	case body.ID == "":
		body.ID = ids.New("msg_")
	default:
		known, err = t.admitted(ctx, body.ID)
	}
	if err != nil {
		return nil, err
	}

	c.mu.Lock()
	t.prompt = body.ID
	t.sent = true
	if len(last) > 0 {
		t.previousMessage = last[0].ID
	}
	if known {
		t.fallBehind()
	}
	c.mu.Unlock()

	switch {
	case known && !t.safeToResend(body):
		return before, nil
	case isCommand && t.troupe:
		return before, t.sendCommand(ctx, body)
	}
	// Troupe gets a known prompt too, so that it can refuse the same id with other content.
	return before, t.send(ctx, body)
}

// safeToResend reports whether sending body twice has the effect of sending it once.
// Only Troupe promises that, and not for a command, which may run code.
func (t *Turn) safeToResend(body promptBody) bool { return t.troupe && body.Command == "" }

// send gets the prompt admitted. If the response is lost, it finds out whether it was.
func (t *Turn) send(ctx context.Context, body promptBody) error {
	c := t.client
	r := rest.Request{
		Method:  http.MethodPost,
		Path:    sessionPath(t.session) + "/prompt",
		Body:    body,
		Once:    true,
		Timeout: c.requestTimeout(),
	}
	if body.Command != "" {
		r.Path = sessionPath(t.session) + "/command"
		r.Timeout = 0 // A command's template may run programs, for any length of time.
	}
	err := c.do(ctx, r, nil)
	if err == nil {
		return nil
	}
	notAdmitted := refused(err) || rest.Unsent(err)
	if notAdmitted && !endedByContext(ctx, err) {
		return err
	}
	// Without an id, there is nothing to look up.
	for attempt := 1; body.ID != ""; attempt++ {
		if !c.backOff(ctx, attempt) {
			break
		}
		known, attemptErr := t.admitted(ctx, body.ID)
		if attemptErr == nil && !known {
			if !t.safeToResend(body) {
				break // The first request may still arrive.
			}
			attemptErr = c.do(ctx, r, nil)
		}
		if attemptErr == nil {
			return nil
		}
		err = attemptErr
		if permanent(err) {
			break
		}
	}
	return &DoubtError{PromptID: body.ID, Err: causeOrErr(ctx, err)}
}

// admitted reports whether the session has a prompt, pending or delivered.
func (t *Turn) admitted(ctx context.Context, prompt string) (bool, error) {
	read := t.client.readForRecovery
	var err error
	if t.troupe {
		_, err = itemOf(ctx, read, t.session, prompt)
	} else { // Read the inbox first, so that a prompt delivered between the reads is found.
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

// setUntracked records why a session may have work that no turn follows. Nil clears that.
func (c *Client) setUntracked(id string, why error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if why == nil {
		delete(c.untracked, id)
	} else {
		c.untracked[id] = why
	}
}

// checkNoUntrackedWork refuses a prompt while the session may be running work that the
// caller thinks has stopped, or never started. The prompt would steer that work.
func (c *Client) checkNoUntrackedWork(ctx context.Context, id, prompt string) error {
	c.mu.Lock()
	why := c.untracked[id]
	c.mu.Unlock()
	if why == nil {
		return nil
	}
	doubt, inDoubt := errors.AsType[*DoubtError](why)
	resolvesDoubt := inDoubt && prompt != "" && doubt.PromptID == prompt
	if !resolvesDoubt {
		busy, err := c.Active(ctx)
		if err != nil {
			return err
		}
		if slices.Contains(busy, id) {
			// The reason is quoted, not wrapped: this prompt is not in doubt.
			return errors.New("the prompt was not sent, because the session is still busy and " + why.Error())
		}
	}
	c.setUntracked(id, nil)
	return nil
}
