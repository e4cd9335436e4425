package model

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// The types of output item that make a reply.
const (
	itemMessage   = "message"
	itemReasoning = "reasoning"
	itemCall      = "function_call"
)

// plainReasoning is the type of content that holds a model's reasoning in full.
const plainReasoning = "reasoning_text"

// responsesDecoder folds the events of an OpenAI response into a Reply.
type responsesDecoder struct {
	stream
	items []*item
	calls callSet
	usage usageJSON
}

// An item is one output item.
type item struct {
	part
	label
	phase   string
	summary int64 // the index of the summary being written
	// plain marks reasoning that arrived in full and unencrypted, as open models send it.
	plain bool
	call  *call
	done  bool
}

// A label says which item an event is about. Some servers leave out the index,
// and others change the id from event to event.
type label struct {
	itemType, id string
	index        int64
}

func labelOf(itemType string, id, index gjson.Result) label {
	l := label{itemType: clip(itemType, maxLabel), id: clip(id.Str, maxLabel), index: noIndex}
	if index.Type != gjson.Null {
		l.index = index.Int()
	}
	return l
}

func decodeResponses(e *Endpoint, body io.Reader, progress func(), onDelta func(Delta)) (Reply, error) {
	d := responsesDecoder{stream: stream{replyName: "an OpenAI response", onDelta: onDelta}}
	if err := d.read(e, body, progress, d.event); err != nil {
		return Reply{Usage: responsesUsage(d.usage, e)}, err
	}
	return d.reply(d.calls.finish(), responsesUsage(d.usage, e)), nil
}

func (d *responsesDecoder) event(data string) error {
	event := gjson.Parse(data)
	kind := event.Get("type").Str
	switch kind {
	case "response.output_text.delta", "response.refusal.delta":
		return d.delta(itemMessage, event)
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		return d.delta(itemReasoning, event)
	case "response.function_call_arguments.delta", "response.function_call_arguments.done":
		return d.delta(itemCall, event)
	case "response.output_item.added", "response.output_item.done":
		body := event.Get("item")
		l := labelOf(body.Get("type").Str, body.Get("id"), event.Get("output_index"))
		if kind == "response.output_item.done" {
			return d.finishItem(d.find(l), l, body)
		}
		_, err := d.add(l, body)
		return err
	case "response.completed", "response.incomplete", "response.failed":
		return d.finishReply(strings.TrimPrefix(kind, "response."), event.Get("response"))
	case "response.created":
		if len(d.items) > 0 {
			return begunTwice()
		}
		return nil
	}
	if event.Get("object").Str == "response" { // not streamed
		return d.finishReply(event.Get("status").Str, event)
	}
	return gatewayError(event)
}

// find returns the item with l's id, or else the latest unfinished one that l could refer to.
func (d *responsesDecoder) find(l label) *item {
	var likely *item
	for _, it := range slices.Backward(d.items) {
		indexFits := l.index == noIndex || it.index == noIndex || it.index == l.index
		if it.itemType != l.itemType || !indexFits {
			continue
		}
		if l.id != "" && it.id == l.id {
			return it
		}
		if likely == nil && !it.done {
			likely = it
		}
	}
	return likely
}

// add begins an output item.
func (d *responsesDecoder) add(l label, body gjson.Result) (*item, error) {
	if err := d.admitBlock(len(d.items)); err != nil {
		return nil, err
	}
	it := &item{label: l, part: part{kind: session.TextPart}, phase: clip(body.Get("phase").Str, maxLabel)}
	d.items = append(d.items, it)
	d.thinking = l.itemType == itemReasoning
	switch l.itemType {
	case itemReasoning:
		it.kind = session.ReasoningPart
	case itemCall:
		if len(d.calls) == maxCalls {
			return nil, tooManyCalls()
		}
		it.call = &call{}
		d.calls = append(d.calls, it.call)
		it.updateCall(body)
	}
	return it, nil
}

// updateCall copies the id and the name of a tool call from the item's body.
func (it *item) updateCall(body gjson.Result) {
	it.call.id = cmp.Or(clip(body.Get("call_id").Str, maxLabel), it.call.id)
	it.call.name = cmp.Or(clip(body.Get("name").Str, maxLabel), it.call.name)
	it.call.native = string(it.native("", ""))
}

// native returns a Native object with the item's id, and with key unless value is empty.
// It returns nil if there is neither.
func (it *item) native(key, value string) []byte {
	b := appendString(nil, `{"itemId":`, it.id)
	if value != "" {
		b = appendString(appendString(b, ",", key), ":", value)
	} else if it.id == "" {
		return nil
	}
	return append(b, '}')
}

func (d *responsesDecoder) delta(itemType string, event gjson.Result) (err error) {
	l := labelOf(itemType, event.Get("item_id"), event.Get("output_index"))
	it := d.find(l)
	if it == nil {
		if it, err = d.add(l, gjson.Result{}); err != nil {
			return err
		}
	}
	text := event.Get("delta").Str
	switch {
	case it.done:
		return nil
	case itemType == itemCall:
		it.call.arguments = append(it.call.arguments, text...)
		if err := d.grow(len(text)); err != nil {
			return err
		}
		return d.replaceArguments(it.call, event.Get("arguments"))
	case text == "":
		return nil
	case itemType == itemMessage && !it.begun:
		// Send Native with the first text, so that a reply that is cut short has it too.
		return d.write(&it.part, text, it.native("phase", it.phase))
	case !it.begun && event.Get("type").Str == "response.reasoning_text.delta":
		// Servers may finish the item only after the answer, when its part has long ended.
		it.plain = true
		return d.write(&it.part, text, it.native("reasoningField", plainReasoning))
	case itemType == itemReasoning:
		summary := event.Get("summary_index").Int()
		if it.begun && summary != it.summary {
			text = "\n\n" + text
		}
		it.summary = summary
	}
	return d.write(&it.part, text, nil)
}

// replaceArguments replaces a call's streamed arguments by the complete ones, if the provider sent them.
func (d *responsesDecoder) replaceArguments(c *call, arguments gjson.Result) error {
	whole := arguments.String()
	if whole == "" {
		return nil
	}
	grown := len(whole) - len(c.arguments)
	c.arguments = []byte(whole)
	return d.grow(grown)
}

// finishItem marks an item as done, and takes from body whatever was not streamed.
// it is nil for an item that has not been seen before.
func (d *responsesDecoder) finishItem(it *item, l label, body gjson.Result) (err error) {
	if it == nil {
		if it, err = d.add(l, body); err != nil {
			return err
		}
	}
	if it.done {
		return nil
	}
	it.done = true
	d.thinking = false
	it.id = cmp.Or(l.id, it.id)
	switch it.itemType {
	case itemCall:
		it.updateCall(body)
		return d.replaceArguments(it.call, body.Get("arguments"))
	case itemReasoning:
		return d.finishReasoning(it, body)
	case itemMessage:
		phase := cmp.Or(clip(body.Get("phase").Str, maxLabel), it.phase)
		if text := joinTexts(body.Get("content"), ""); !it.begun && text != "" {
			return d.write(&it.part, text, it.native("phase", phase))
		}
		if it.begun && phase != it.phase {
			return d.write(&it.part, "", it.native("phase", phase))
		}
	}
	return nil
}

// finishReasoning sends what an item of reasoning needs to be replayed, and its text if
// that was not streamed.
func (d *responsesDecoder) finishReasoning(it *item, body gjson.Result) error {
	var summary, content string
	if !it.begun {
		summary = joinTexts(body.Get("summary"), "\n\n")
		content = joinTexts(body.Get("content"), "")
	}
	encrypted := body.Get("encrypted_content").Str
	switch {
	case encrypted == "" && it.plain:
		return nil
	case encrypted == "" && content != "":
		return d.write(&it.part, content, it.native("reasoningField", plainReasoning))
	}
	return d.write(&it.part, cmp.Or(summary, content), it.native("reasoningEncryptedContent", encrypted))
}

func joinTexts(list gjson.Result, separator string) string {
	var texts []string
	for _, entry := range list.Array() {
		texts = append(texts, cmp.Or(entry.Get("text").Str, entry.Get("refusal").Str))
	}
	return strings.Join(texts, separator)
}

// finishReply handles the final response object: its status, its usage, and any item that was not streamed.
func (d *responsesDecoder) finishReply(status string, response gjson.Result) error {
	d.usage = usageJSON(response.Get("usage").Raw)
	if failure := response.Get("error"); status == "failed" || isSet(failure) {
		// Keep only the error: the rest of a response repeats the whole prompt.
		return providerError(0, 0, `{"error":`+cmp.Or(failure.Raw, "null")+"}")
	}
	if status != "completed" && status != "incomplete" {
		return transient(FailureInvalidOutput, "The provider's reply ended with no finish reason")
	}
	streamed := len(d.items) > 0
	for _, body := range response.Get("output").Array() {
		l := labelOf(body.Get("type").Str, body.Get("id"), gjson.Result{})
		it := d.find(l)
		if it == nil && streamed {
			continue // It repeats a streamed item under another id.
		}
		if err := d.finishItem(it, l, body); err != nil {
			return err
		}
	}
	d.finish = cmp.Or(response.Get("incomplete_details.reason").Str, status)
	d.complete = true
	d.ended = true
	return nil
}
