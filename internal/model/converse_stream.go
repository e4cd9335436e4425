package model

import (
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// converseDecoder folds the events of Bedrock's ConverseStream into a Reply.
type converseDecoder struct {
	stream
	open  *converseBlock // the text or reasoning that is being streamed, if any
	calls callSet
	usage session.Usage
}

// A converseBlock is text or reasoning. Unlike a call, it has no event that begins it.
type converseBlock struct {
	part
	index               int64
	signature, redacted []byte
}

func decodeConverse(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error) {
	d := converseDecoder{stream: stream{replyName: "a Bedrock event stream", onDelta: onDelta}}
	err := d.readFrames(e, body, progress, d.event)
	d.usage.Cost = e.cost(d.usage)
	if err != nil {
		return Reply{Usage: d.usage}, err
	}
	return d.reply(d.calls.finishBlocks(d.finish), d.usage), nil
}

func (d *converseDecoder) event(kind string, event gjson.Result) error {
	index := event.Get("contentBlockIndex").Int()
	switch kind {
	case "contentBlockDelta":
		return d.delta(index, event.Get("delta"))
	case "contentBlockStart":
		return d.startCall(index, event.Get("start.toolUse"))
	case "contentBlockStop":
		if d.open != nil && d.open.index == index {
			return d.stop()
		}
	case "messageStart":
		if d.size > 0 {
			return begunTwice()
		}
	case "messageStop":
		d.finish = event.Get("stopReason").Str
		if strings.HasPrefix(d.finish, "malformed_") {
			return transient(FailureInvalidOutput, "The provider could not read its model's reply: %s", d.finish)
		}
		d.complete = d.finish != ""
		return d.stop()
	case "metadata":
		usage := usageJSON(event.Get("usage").Raw)
		d.usage = session.Usage{
			Input:      usage.count("inputTokens"),
			Output:     usage.count("outputTokens"),
			CacheRead:  usage.count("cacheReadInputTokens"),
			CacheWrite: usage.count("cacheWriteInputTokens"),
		}
		d.ended = d.complete
	}
	return nil
}

// startCall begins a call. It ignores any other block, and a call of the provider's own tools.
func (d *converseDecoder) startCall(index int64, use gjson.Result) error {
	if !use.IsObject() || use.Get("type").Str == "server_tool_use" {
		return nil
	}
	if len(d.calls) == maxCalls {
		return tooManyCalls()
	}
	d.calls = append(d.calls, &call{
		index: index,
		id:    clip(use.Get("toolUseId").Str, maxLabel),
		name:  clip(use.Get("name").Str, maxLabel),
	})
	d.complete = false
	if err := d.grow(1); err != nil {
		return err
	}
	return d.stop()
}

func (d *converseDecoder) delta(index int64, delta gjson.Result) error {
	if text := delta.Get("text").Str; text != "" {
		if err := d.enter(index, session.TextPart); err != nil {
			return err
		}
		return d.write(&d.open.part, text, nil)
	}
	if reasoning := delta.Get("reasoningContent"); reasoning.IsObject() {
		return d.reason(index, reasoning)
	}
	for _, c := range slices.Backward(d.calls) {
		if c.index == index {
			piece := delta.Get("toolUse.input").Str
			c.arguments = append(c.arguments, piece...)
			return d.grow(len(piece))
		}
	}
	return nil
}

// reason takes a piece of reasoning: its text, its signature, or encrypted bytes in place of both.
func (d *converseDecoder) reason(index int64, piece gjson.Result) error {
	if err := d.enter(index, session.ReasoningPart); err != nil {
		return err
	}
	// Each piece is padded by itself, so only the bytes can be joined.
	redacted, err := base64.StdEncoding.DecodeString(piece.Get("redactedContent").Str)
	if err != nil {
		return transient(FailureInvalidOutput, "The provider sent redacted reasoning that is not base64")
	}
	signature := piece.Get("signature").Str
	d.open.redacted = append(d.open.redacted, redacted...)
	d.open.signature = append(d.open.signature, signature...)
	if err := d.grow(len(redacted) + len(signature)); err != nil {
		return err
	}
	return d.write(&d.open.part, piece.Get("text").Str, nil)
}

// enter makes the block of this index and kind the open one.
func (d *converseDecoder) enter(index int64, kind session.PartKind) error {
	if d.open != nil && d.open.index == index && d.open.kind == kind {
		return nil
	}
	if err := d.stop(); err != nil {
		return err
	}
	d.open = &converseBlock{part: part{kind: kind}, index: index}
	d.complete = false
	return d.admitBlock(d.textParts + d.reasoningParts)
}

// stop ends the open block, and sends what the provider needs to take its reasoning back.
func (d *converseDecoder) stop() error {
	b := d.open
	d.open = nil
	switch {
	case b == nil:
	case len(b.signature) > 0:
		return d.write(&b.part, "", append(appendString(nil, `{"signature":`, validText(string(b.signature))), '}'))
	case len(b.redacted) > 0:
		data := base64.StdEncoding.EncodeToString(b.redacted)
		return d.write(&b.part, "", append(appendString(nil, `{"redactedData":`, data), '}'))
	}
	return nil
}
