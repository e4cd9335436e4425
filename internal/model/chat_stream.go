package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/sse"
)

const (
	defaultMaxLine = 16 << 20
	// maxContent bounds a reply's text, reasoning and arguments together.
	maxContent = 16 << 20
	// maxLabel bounds a call's id and name, and a finish reason.
	maxLabel = 256
	// maxShallow is the most JSON that is given to a validator that recurses
	// without a limit.
	maxShallow = 64 << 10
)

// chatDecoder folds the chunks of a chat completion into a Reply.
type chatDecoder struct {
	onDelta func(Delta)

	begun  bool // a chunk has arrived
	size   int  // bytes of content, and of the labels that calls gained
	field  string
	calls  callSet
	usage  string // the last usage object
	finish string
	// whole is set by a finish reason. Content after one clears it until
	// [DONE], because some servers give the reason early.
	whole bool
}

func decodeChat(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error) {
	d := chatDecoder{onDelta: onDelta}
	maxLine := cmp.Or(e.MaxLine, defaultMaxLine)
	events := sse.NewReader(body, maxLine)
	for {
		event, err := events.Next()
		if errors.Is(err, sse.ErrTooLong) {
			return Reply{}, permanent(FailureOutputLimit, "The provider sent an event of more than %d bytes", maxLine)
		}
		data := strings.TrimSpace(string(event.Data))
		if event.Type == "error" {
			return Reply{}, reported(0, 0, data)
		}
		if data == "[DONE]" {
			d.whole, err = d.finish != "", io.EOF
		}
		if err != nil {
			if err := d.end(string(events.Leftover()), err); err != nil {
				return Reply{}, err
			}
			return d.reply(e.Price), nil
		}
		if data == "" || event.Type == "ping" {
			continue
		}
		if !validJSON(data) {
			failure := passing(FailureInvalidOutput, "The provider sent an event that is not JSON: %s", data)
			failure.Failure.Body = data
			return Reply{}, failure
		}
		size, finish := d.size, d.finish
		if err := d.chunk(data); err != nil {
			return Reply{}, err
		}
		if d.size > size || finish == "" && d.finish != "" {
			progress()
		}
	}
}

// end decides what a stream came to, given what it held outside its events: a
// completion that was not streamed, a bare error, a web page, or nothing.
func (d *chatDecoder) end(leftover string, cause error) error {
	leftover = strings.TrimSpace(leftover)
	if text, ok := strings.CutPrefix(leftover, "error:"); ok { // llama.cpp's own field
		return reported(0, 0, strings.TrimSpace(text))
	}
	streamed := d.begun
	structured := strings.HasPrefix(leftover, "{") || strings.HasPrefix(leftover, "[")
	valid := structured && validJSON(leftover)
	if valid {
		if err := d.chunk(leftover); err != nil {
			return err
		}
	}
	switch {
	case d.whole, leftover == "[DONE]" && d.finish != "":
		return nil
	case !errors.Is(cause, io.EOF):
		return cause
	case streamed || leftover == "" || structured && (!valid || gjson.Get(leftover, "choices").Exists()):
		return passing(FailureInvalidOutput, "The provider's reply ended with no finish reason")
	}
	failure := permanent(FailureInvalidOutput, "The provider's answer is not a chat completion; check its base URL")
	if message, _, _ := describe(leftover); message != "" {
		failure.Failure.Message += ". It says: " + message
	}
	failure.Failure.Body = leftover
	return failure
}

func validJSON(s string) bool {
	if len(s) > maxShallow {
		return json.Valid([]byte(s))
	}
	return gjson.Valid(s)
}

// chunk takes one chunk, or a whole completion, as valid JSON.
func (d *chatDecoder) chunk(data string) error {
	d.begun = true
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
				d.usage = value.Raw
			}
		case "error", "errors":
			failed = failed || present(value)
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
		case "finish_reason":
			finish = value.Str
		case "error":
			failed = failed || present(value)
		}
	}
	if failed || explained && !choice.Exists() || brokenOff(finish) {
		return reported(0, 0, data)
	}
	// After deltas, a message only repeats them.
	if !delta.IsObject() && message.IsObject() && d.size == 0 {
		delta, finish = message, cmp.Or(finish, "unknown")
	}
	if err := d.delta(delta); err != nil {
		return err
	}
	if finish != "" {
		d.finish, d.whole = finish, true
	}
	return nil
}

// present tells an error from the null or empty one that some servers put in
// every chunk.
func present(v gjson.Result) bool {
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

func brokenOff(finish string) bool {
	switch finish {
	case "error", "network_error", "abort", "insufficient_system_resource":
		return true
	}
	return false
}

func (d *chatDecoder) delta(delta gjson.Result) error {
	var text, reasoning, field string
	var calls gjson.Result
	for key, value := range delta.ForEach {
		switch key.Str {
		case "content", "refusal":
			text += contentText(value)
		case "reasoning_content", "reasoning", "reasoning_text":
			if reasoning == "" { // Some servers send the same text under two names.
				reasoning, field = value.Str, key.Str
			}
		case "tool_calls":
			calls = value
		}
	}
	before := d.size
	if calls.IsArray() {
		for _, call := range calls.ForEach {
			grown, err := d.calls.add(chatFragment(call))
			if err != nil {
				return err
			}
			d.size += grown
		}
	}
	text, reasoning = validText(text), validText(reasoning)
	if d.size += len(text) + len(reasoning); d.size > maxContent {
		return permanent(FailureOutputLimit, "The model's reply is longer than %d MiB", maxContent>>20)
	}
	d.whole = d.whole && d.size == before
	if reasoning != "" {
		d.field = cmp.Or(d.field, field)
		d.onDelta(Delta{Kind: session.ReasoningPart, Field: d.field, Text: reasoning})
	}
	if text != "" {
		d.onDelta(Delta{Kind: session.TextPart, Text: text})
	}
	return nil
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

func chatFragment(call gjson.Result) fragment {
	function := call.Get("function")
	f := fragment{
		index:     noIndex,
		id:        clip(call.Get("id").String(), maxLabel),
		name:      clip(function.Get("name").Str, maxLabel),
		arguments: function.Get("arguments").String(), // An object comes out as its text.
	}
	if index := call.Get("index"); index.Type != gjson.Null {
		f.index = index.Int()
	}
	return f
}

func (d *chatDecoder) reply(price Price) Reply {
	r := Reply{Calls: d.calls.finish(), RawFinish: clip(d.finish, maxLabel), Usage: chatUsage(d.usage, price)}
	switch strings.ToLower(d.finish) {
	case "length", "max_tokens", "model_length":
		r.Finish = session.FinishLength
	case "content_filter", "safety":
		r.Finish = session.FinishContentFilter
	case "stop", "eos", "end_turn", "tool_calls", "function_call":
		r.Finish = session.FinishStop
	default:
		r.Finish = session.FinishUnknown
	}
	if len(r.Calls) > 0 && (r.Finish == session.FinishStop || r.Finish == session.FinishUnknown) {
		r.Finish = session.FinishToolCalls
	}
	return r
}
