package model

import (
	"cmp"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

const (
	// ReasoningContent is the usual field for reasoning in chat completions.
	ReasoningContent = "reasoning_content"
	// chunkField is the Field of reasoning that came as a chunk of the content, as Mistral's does.
	chunkField = "thinking"
)

// chatDecoder folds the chunks of a chat completion into a Reply.
type chatDecoder struct {
	stream
	field   string // the provider's name for the field that holds reasoning
	calls   callSet
	usage   usageJSON // the last usage object
	details details

	textStarted bool
	// hasOwnText says that reasoning has come in a field of its own, and not only in details.
	hasOwnText bool
}

func decodeChat(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error) {
	d := chatDecoder{stream: stream{replyName: "a chat completion", onDelta: onDelta}}
	d.thinking = e.Quirks.ThinksSilently // This format marks no blocks, so the thinking lasts until the answer begins.
	if err := d.read(e, body, progress, d.chunk); err != nil {
		return Reply{Usage: chatUsage(d.usage, e)}, err
	}
	d.sendDetails()
	return d.reply(d.calls.finish(), chatUsage(d.usage, e)), nil
}

// chunk takes one chunk, or a whole completion, as valid JSON.
func (d *chatDecoder) chunk(data string) error {
	root := gjson.Parse(data)
	if root.IsArray() {
		root = root.Get("0")
	}
	var choice gjson.Result
	var failed, explained bool
	for key, value := range root.ForEach {
		switch key.Str {
		case "choices":
			choice = value.Get("0")
		case "usage":
			if value.IsObject() {
				d.usage = usageJSON(value.Raw)
			}
		case "error", "errors":
			failed = failed || isSet(value)
		case "object", "type":
			failed = failed || value.Str == "error"
		case "message", "detail", "msg":
			explained = explained || value.Str != "" || value.IsArray()
		}
	}
	var delta, message gjson.Result
	var finish string
	for key, value := range choice.ForEach {
		switch key.Str {
		case "delta":
			delta = value
		case "message":
			message = value
		case "usage": // Kimi's place for it
			if value.IsObject() && !root.Get("usage").IsObject() {
				d.usage = usageJSON(value.Raw)
			}
		case "finish_reason":
			finish = value.Str
		case "error":
			failed = failed || isSet(value)
		}
	}
	// Some gateways report an error as a bare message, with no choices.
	bareError := explained && !choice.Exists()
	if failed || bareError || isErrorFinish(finish) {
		return providerError(0, 0, data)
	}
	// After deltas, a message only repeats them.
	if !delta.IsObject() && message.IsObject() && d.size == 0 {
		delta = message
		finish = cmp.Or(finish, "unknown")
	}
	if err := d.delta(delta); err != nil {
		return err
	}
	if finish != "" {
		// Some servers send the reason early. If content follows it, the reply is
		// incomplete again until [DONE].
		d.finish = finish
		d.thinking = false
		d.complete = true
	}
	return nil
}

// isSet reports whether an error field holds an error. Some servers put a null
// or empty one in every chunk.
func isSet(v gjson.Result) bool {
	if v.Type != gjson.JSON {
		return v.Str != "" || v.Bool()
	}
	for _, member := range v.ForEach {
		if member.Type == gjson.JSON || member.Str != "" || member.Bool() {
			return true
		}
	}
	return false
}

// isErrorFinish reports whether a finish reason means that the provider failed.
func isErrorFinish(finish string) bool {
	switch finish {
	case "error", "network_error", "abort", "insufficient_system_resource":
		return true
	}
	return false
}

// delta takes the text, reasoning and tool call fragments of one chunk.
func (d *chatDecoder) delta(delta gjson.Result) error {
	var text, reasoning, field string
	var calls, details gjson.Result
	for key, value := range delta.ForEach {
		switch key.Str {
		case "content", "refusal":
			text += contentText(value)
			if thinking := thinkingText(value); thinking != "" {
				reasoning = thinking
				field = chunkField
			}
		case ReasoningContent, "reasoning", "reasoning_text":
			if reasoning == "" { // Some servers send the same text under two names.
				reasoning = value.Str
				field = key.Str
			}
		case "tool_calls":
			calls = value
		case "reasoning_details":
			details = value
		}
	}
	before := d.size
	d.hasOwnText = d.hasOwnText || reasoning != ""
	if details.IsArray() {
		shown, shownField, grown := d.details.add(details)
		d.size += grown
		// Kimi's details only summarize what it sends in the field.
		isSummary := d.hasOwnText && shownField == ReasoningContent
		if reasoning == "" && !isSummary {
			reasoning = shown
			field = shownField
		}
	}
	if calls.IsArray() {
		for _, call := range calls.ForEach {
			grown, err := d.calls.add(chatFragment(call))
			if err != nil {
				return err
			}
			d.size += grown
		}
	}
	text = validText(text)
	reasoning = validText(reasoning)
	if err := d.grow(len(text) + len(reasoning)); err != nil {
		return err
	}
	if d.size != before {
		d.complete = false
	}
	if text != "" || len(d.calls) > 0 {
		d.thinking = false
	}
	d.send(reasoning, field, text)
	return nil
}

// send passes on a chunk's reasoning, which came in field, and its text.
func (d *chatDecoder) send(reasoning, field, text string) {
	if reasoning != "" {
		d.field = cmp.Or(d.field, field)
		d.onDelta(Delta{Kind: session.ReasoningPart, Ordinal: d.reasoningParts, Field: d.field, Text: reasoning})
	}
	if text != "" {
		if !d.textStarted {
			d.textStarted = true
			d.sendDetails()
		}
		d.onDelta(Delta{Kind: session.TextPart, Text: text})
	}
}

// sendDetails ends the current reasoning part. Details that come later start a new one.
func (d *chatDecoder) sendDetails() {
	native := d.details.take(d.field)
	if native != nil {
		d.onDelta(Delta{Kind: session.ReasoningPart, Ordinal: d.reasoningParts, Field: d.field, Native: native})
		d.reasoningParts++
	}
}

// contentText reads content that is a string or a list of parts.
func contentText(content gjson.Result) string {
	if !content.IsArray() {
		return content.Str
	}
	var text strings.Builder
	for _, part := range content.ForEach {
		text.WriteString(part.Get("text").Str)
	}
	return text.String()
}

// thinkingText reads the thinking chunks of content that is a list of parts.
func thinkingText(content gjson.Result) string {
	if !content.IsArray() {
		return ""
	}
	var text strings.Builder
	for _, part := range content.ForEach {
		text.WriteString(contentText(part.Get("thinking")))
	}
	return text.String()
}

func chatFragment(call gjson.Result) fragment {
	function := call.Get("function")
	f := fragment{
		index:     noIndex,
		id:        clip(call.Get("id").String(), maxLabel),
		name:      clip(function.Get("name").Str, maxLabel),
		arguments: function.Get("arguments").String(), // An object comes out as its text.
	}
	if extra := call.Get("extra_content"); extra.IsObject() { // Gemini's thought signature
		f.native = `{"extraContent":` + validText(extra.Raw) + "}"
	}
	if index := call.Get("index"); index.Type != gjson.Null {
		f.index = index.Int()
	}
	return f
}
