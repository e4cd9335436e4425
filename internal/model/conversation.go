package model

import (
	"context"
	"encoding/base64"
	"io"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/splice"
)

const bytesPerToken = 4

// A format is how one protocol is written and read.
type format struct {
	addUser func(*history, content)
	addStep func(*history, *Endpoint, step)
	request func(*Endpoint, *Prompt, *history) (request, error)
	decode  func(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error)
}

var formats = [protocols]format{
	Chat:      {addChatUser, addChatStep, chatRequest, decodeChat},
	Messages:  {addMessagesUser, addMessagesStep, messagesRequest, decodeMessages},
	Responses: {addResponsesUser, addResponsesStep, responsesRequest, decodeResponses},
}

// Conversation is a session's history, encoded for one endpoint.
type Conversation struct {
	client   *Client
	endpoint *Endpoint
	history  history
	callIDs  map[string]bool
	// mediaBytes of the history stand for mediaTokens.
	mediaBytes, mediaTokens int
}

// NewConversation returns an empty Conversation with e.
func (c *Client) NewConversation(e *Endpoint) *Conversation {
	return &Conversation{client: c, endpoint: e}
}

// Model returns the model that the conversation is with.
func (c *Conversation) Model() session.ModelRef { return c.endpoint.Ref }

// Add appends a finished message. It leaves out what a model should not see,
// and repairs what a provider would refuse.
func (c *Conversation) Add(m session.Message) {
	f := &formats[c.endpoint.Protocol]
	switch m.Kind {
	case session.UserMessage, session.SyntheticMessage:
		in := contentOf(c.endpoint, m.Input)
		for _, file := range in.media {
			c.mediaBytes += base64.StdEncoding.EncodedLen(len(file.data))
			c.mediaTokens += file.tokens()
		}
		c.mediaTokens += int(splice.Parse([]byte(in.text)).StoredBytes()) / bytesPerToken
		f.addUser(&c.history, in)
	case session.AssistantMessage:
		if m.Discarded {
			return
		}
		if s := c.stepOf(m); len(s.parts)+len(s.calls) > 0 {
			f.addStep(&c.history, c.endpoint, s)
		}
	}
}

// Tokens estimates the size of the history, in constant time.
func (c *Conversation) Tokens() int {
	return (len(c.history.bytes)-c.mediaBytes)/bytesPerToken + c.mediaTokens
}

// Stream makes one attempt at the next reply, and calls onDelta on the
// caller's goroutine as text arrives. It does not add the reply to c.
//
// The error is an *Error, or ctx's error if ctx has ended. The deltas before
// an error are then part of no reply.
func (c *Conversation) Stream(ctx context.Context, p *Prompt, onDelta func(Delta)) (Reply, error) {
	heard := false
	reply, err := c.exchange(ctx, p, func(d Delta) { heard = true; onDelta(d) })
	// Such a refusal would otherwise end every later turn of the session too.
	if err != nil && !heard && refusesSeal(err) && c.history.unseal() {
		return c.exchange(ctx, p, onDelta)
	}
	return reply, err
}

func (c *Conversation) exchange(ctx context.Context, p *Prompt, onDelta func(Delta)) (Reply, error) {
	client, e, err := p.Detour.take(ctx, c.client, c.endpoint.under(p))
	if err != nil {
		return Reply{}, err
	}
	f := &formats[e.Protocol]
	req, err := f.request(e, p, &c.history)
	if err != nil {
		return Reply{}, err
	}
	var reply Reply
	written := 0
	count := func(d Delta) {
		written += len(d.Text)
		onDelta(d)
	}
	err = client.post(ctx, e, req, func(body io.Reader, progress func()) (err error) {
		reply, err = f.decode(e, body, progress, count)
		return err
	})
	if err != nil {
		return Reply{}, err
	}
	if reply.Usage == (session.Usage{}) {
		reply.Usage = c.estimateUsage(e, p, written, reply.Calls)
	}
	return reply, nil
}

// history is the messages as a format sends them.
type history struct {
	// bytes holds each message after a comma. What it holds never changes.
	bytes []byte
	// sealed are the spans that hold signed or encrypted reasoning, or refer to
	// it. The history is well formed without them.
	sealed []span

	// The rest serves Messages, whose last message stays open for more blocks.
	role   string
	asked  int // where the blocks before the last assistant message end
	called bool
}

type span struct{ from, to int }

// seal appends b as a sealed span.
func (h *history) seal(b []byte) {
	h.sealed = append(h.sealed, span{len(h.bytes), len(h.bytes) + len(b)})
	h.bytes = append(h.bytes, b...)
}

// unseal drops the sealed spans, and reports whether there were any.
func (h *history) unseal() bool {
	if len(h.sealed) == 0 {
		return false
	}
	kept, from := make([]byte, 0, len(h.bytes)), 0
	for _, s := range h.sealed {
		kept, from = append(kept, h.bytes[from:s.from]...), s.to
	}
	h.bytes, h.sealed, h.asked = append(kept, h.bytes[from:]...), nil, 0
	return true
}
