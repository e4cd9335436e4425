package model

import (
	"cmp"
	"io"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// messagesDecoder folds the events of an Anthropic message into a Reply.
type messagesDecoder struct {
	stream
	blocks []*block
	calls  callSet
	usage  session.Usage // with the reasoning still inside Output
	// lastUsage is the latest usage object, to which a gateway adds its bill.
	lastUsage usageJSON
}

// A block is one content block. Those of the provider's own tools are ignored.
type block struct {
	part
	index     int64
	kind      string
	signature []byte
	call      *call
	stopped   bool
}

func decodeMessages(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error) {
	d := messagesDecoder{stream: stream{replyName: "an Anthropic message", onDelta: onDelta}}
	if err := d.read(e, body, progress, d.event); err != nil {
		return Reply{Usage: d.pricedUsage(e)}, err
	}
	return d.reply(d.calls.finishBlocks(d.finish), d.pricedUsage(e)), nil
}

func (d *messagesDecoder) pricedUsage(e *Endpoint) session.Usage {
	u := d.usage
	u.Output = max(u.Output-u.Reasoning, 0)
	u.Cost = d.lastUsage.bill(e, u)
	return u
}

func (d *messagesDecoder) event(data string) error {
	event := gjson.Parse(data)
	switch event.Get("type").Str {
	case "content_block_delta":
		return d.delta(event.Get("index"), event.Get("delta"))
	case "content_block_start":
		return d.start(event.Get("index").Int(), event.Get("content_block"))
	case "content_block_stop":
		return d.stop(d.find(event.Get("index")))
	case "message_start":
		if len(d.blocks) > 0 {
			return begunTwice()
		}
		d.updateUsage(event.Get("message.usage"))
	case "message_delta":
		return d.finishReply(event.Get("delta.stop_reason").Str, event)
	case "message_stop":
		d.ended = true
	case "message": // not streamed
		for i, content := range event.Get("content").Array() {
			if err := d.start(int64(i), content); err != nil {
				return err
			}
		}
		return d.finishReply(event.Get("stop_reason").Str, event)
	default:
		return gatewayError(event)
	}
	return nil
}

// find returns the latest block with this index, or the last block if index is not set.
func (d *messagesDecoder) find(index gjson.Result) *block {
	for _, b := range slices.Backward(d.blocks) {
		if index.Type == gjson.Null || b.index == index.Int() {
			return b
		}
	}
	return nil
}

func (d *messagesDecoder) lastBlock() *block { return d.find(gjson.Result{}) }

// start begins a content block. It first ends the previous one, in case the server did not.
func (d *messagesDecoder) start(index int64, content gjson.Result) error {
	if err := d.stop(d.lastBlock()); err != nil {
		return err
	}
	if err := d.admitBlock(len(d.blocks)); err != nil {
		return err
	}
	b := &block{index: index, kind: clip(content.Get("type").Str, maxLabel), part: part{kind: session.ReasoningPart}}
	d.blocks = append(d.blocks, b)
	d.complete = false
	d.thinking = b.kind == "thinking" || b.kind == "redacted_thinking"
	switch b.kind {
	case "text":
		b.part.kind = session.TextPart
		return d.write(&b.part, content.Get("text").Str, nil)
	case "thinking":
		b.signature = []byte(content.Get("signature").Str)
		if err := d.grow(len(b.signature)); err != nil {
			return err
		}
		return d.write(&b.part, content.Get("thinking").Str, nil)
	case "redacted_thinking":
		return d.write(&b.part, "", append(appendString(nil, `{"redactedData":`, content.Get("data").Str), '}'))
	case "tool_use":
		if len(d.calls) == maxCalls {
			return tooManyCalls()
		}
		c := &call{
			index: index,
			id:    clip(content.Get("id").Str, maxLabel),
			name:  clip(content.Get("name").Str, maxLabel),
		}
		if input := content.Get("input"); len(input.Map()) > 0 {
			c.arguments = []byte(input.Raw)
		}
		b.call = c
		d.calls = append(d.calls, c)
		return d.grow(len(c.arguments))
	}
	return nil
}

func (d *messagesDecoder) delta(index, delta gjson.Result) error {
	b := d.find(index)
	if b == nil {
		return transient(FailureInvalidOutput, "The provider went on with a block that it had not begun")
	}
	switch b.kind {
	case "text":
		return d.write(&b.part, delta.Get("text").Str, nil)
	case "thinking":
		signature := delta.Get("signature").Str
		b.signature = append(b.signature, signature...)
		if err := d.grow(len(signature)); err != nil {
			return err
		}
		return d.write(&b.part, delta.Get("thinking").Str, nil)
	case "tool_use":
		piece := delta.Get("partial_json").Str
		b.call.arguments = append(b.call.arguments, piece...)
		return d.grow(len(piece))
	}
	return nil
}

// stop ends a block. A thinking block's signature is complete only now, so it is sent here.
func (d *messagesDecoder) stop(b *block) error {
	d.thinking = false
	if b == nil || b.stopped || b.kind != "thinking" {
		return nil
	}
	if !b.begun && len(b.signature) == 0 {
		return nil
	}
	b.stopped = true
	return d.write(&b.part, "", append(appendString(nil, `{"signature":`, string(b.signature)), '}'))
}

func (d *messagesDecoder) finishReply(reason string, event gjson.Result) error {
	d.updateUsage(event.Get("usage"))
	if isErrorFinish(reason) {
		return providerError(0, 0, event.Raw)
	}
	if reason == "" {
		return nil
	}
	d.finish = reason
	d.complete = true
	return d.stop(d.lastBlock())
}

// updateUsage records running totals. An event may leave out any of them.
func (d *messagesDecoder) updateUsage(usage gjson.Result) {
	f := usageJSON(usage.Raw)
	d.lastUsage = cmp.Or(f, d.lastUsage)
	u := &d.usage
	u.Input = cmp.Or(f.count("input_tokens"), u.Input)
	u.Output = cmp.Or(f.count("output_tokens"), u.Output)
	u.Reasoning = cmp.Or(f.count("output_tokens_details.thinking_tokens"), u.Reasoning)
	u.CacheRead = cmp.Or(f.count("cache_read_input_tokens"), u.CacheRead)
	u.CacheWrite = cmp.Or(f.count("cache_creation_input_tokens"), u.CacheWrite)
}
