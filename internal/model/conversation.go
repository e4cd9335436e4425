package model

import (
	"context"
	"io"
	"net/url"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
)

const bytesPerToken = 4

// A format is how one protocol is written and read.
type format struct {
	addUser func(*history, *Endpoint, content)
	addStep func(*history, *Endpoint, step)
	request func(*Endpoint, *Prompt, *history) (request, error)
	decode  func(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error)
}

var formats = [protocols]format{
	Chat:      {addChatUser, addChatStep, chatRequest, decodeChat},
	Messages:  {addMessagesUser, addMessagesStep, messagesRequest, decodeMessages},
	Responses: {addResponsesUser, addResponsesStep, responsesRequest, decodeResponses},
	Converse:  {addConverseUser, addConverseStep, converseRequest, decodeConverse},
	Gemini:    {addGeminiUser, addGeminiStep, geminiRequest, decodeGemini},
}

// Conversation is a session's history, encoded for one endpoint.
type Conversation struct {
	// SessionID lets a provider send all of a session's requests to one cache.
	SessionID string

	client   *Client
	endpoint *Endpoint
	history  history
	callIDs  map[string]bool
	// refused holds the optional fields of a request that the provider has refused.
	refused []string
	// Tokens counts the history's mediaBytes as mediaTokens, instead of by their length.
	mediaBytes, mediaTokens int
	window                  mediaWindow
	// cached is how many tokens the provider should have in its cache, going by the last step's usage.
	cached int64
}

// NewConversation returns an empty Conversation with e.
func (c *Client) NewConversation(e *Endpoint) *Conversation {
	return &Conversation{client: c, endpoint: e}
}

// Model returns the model that the conversation is with.
func (c *Conversation) Model() session.ModelRef { return c.endpoint.Ref }

// Add appends a finished message. It leaves out what a model should not see,
// and repairs what a provider would refuse. See also [Conversation.Overfull].
func (c *Conversation) Add(m session.Message) {
	f := &formats[c.endpoint.Protocol]
	switch m.Kind {
	case session.UserMessage, session.SyntheticMessage:
		in := c.contentOf(m.Input)
		c.mediaTokens += int(splice.Parse([]byte(in.text)).StoredBytes()) / bytesPerToken
		f.addUser(&c.history, c.endpoint, in)
	case session.AssistantMessage:
		if m.Discarded {
			return
		}
		s := c.stepOf(m)
		c.cached = 0
		if u := m.Usage; s.sameModel && u.CacheRead+u.CacheWrite > 0 {
			c.cached = u.Input + u.CacheRead + u.CacheWrite
		}
		if len(s.parts)+len(s.calls) > 0 {
			f.addStep(&c.history, c.endpoint, s)
		}
	}
	c.window.endMessage(c.endpoint.maxMedia())
}

// Tokens estimates the size of the history, in constant time.
func (c *Conversation) Tokens() int {
	return (len(c.history.bytes)-c.mediaBytes)/bytesPerToken + c.mediaTokens
}

// Stream makes one attempt at the next reply, and calls onDelta on the
// caller's goroutine as text arrives. It does not add the reply to c.
// If the provider refuses something that the request can do without, such as a
// temperature, Stream sends it again without that, and c leaves it out from then on.
//
// The error is an *Error, or ctx's error if ctx has ended. The deltas before
// an error are then part of no reply, and the Reply holds only the Usage, which is
// estimated if the model had begun and the provider had reported none.
func (c *Conversation) Stream(ctx context.Context, p *Prompt, onDelta func(Delta)) (Reply, error) {
	for {
		gotDelta := false
		reply, err := c.exchange(ctx, p, func(d Delta) {
			gotDelta = true
			onDelta(d)
		})
		if err == nil || gotDelta {
			return reply, err
		}
		mended := c.mend(err)
		if !mended {
			return reply, err
		}
	}
}

func (c *Conversation) exchange(ctx context.Context, p *Prompt, onDelta func(Delta)) (Reply, error) {
	client, e, err := p.Interceptor.apply(ctx, c.client, c.endpoint.withOverrides(p))
	if err != nil {
		return Reply{}, err
	}
	e = c.withFields(e)
	if err := c.checkFit(e, p); err != nil {
		return Reply{}, err
	}
	f := &formats[e.Protocol]
	req, err := f.request(e, p, &c.history)
	if err != nil {
		return Reply{}, err
	}
	if e.Quirks.RawPredict {
		req.path = "/" + url.PathEscape(e.Name) + ":streamRawPredict"
	}
	if name := e.Quirks.SessionHeader; name != "" {
		req.header.Set(name, c.sessionKey())
	}
	var reply Reply
	splitter := thinkSplitter{onDelta: onDelta, mayBeOpen: e.Quirks.StartsInThinking}
	written := 0
	begun := false
	count := func(d Delta) {
		written += len(d.Text)
		splitter.write(d)
	}
	err = client.post(ctx, e, req, func(body io.Reader, progress func()) (err error) {
		reply, err = f.decode(e, body, func() {
			begun = true
			progress()
		}, count)
		return err
	})
	splitter.flush()
	if err == nil && reply.Finish == session.FinishStop {
		splitter.answerUnclosed()
	}
	if reply.Usage == (session.Usage{}) && (err == nil || begun) {
		reply.Usage = c.estimateUsage(e, p, written, reply.Calls)
	}
	if err != nil {
		return Reply{Usage: e.usageSoFar(reply.Usage, written)}, nameTool(err, p.Tools)
	}
	for i, call := range reply.Calls {
		reply.Calls[i].Tool = e.toolOf(call.Tool)
	}
	return reply, nil
}
