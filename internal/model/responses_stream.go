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

// responsesDecoder folds the events of an OpenAI response into a Reply.
type responsesDecoder struct {
	stream
	items []*item
	calls callSet
	usage figures
}

// An item is one output item.
type item struct {
	part
	label
	phase   string
	summary int64 // the index of the summary being written
	call    *call
	done    bool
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
	d := responsesDecoder{stream: stream{what: "an OpenAI response", onDelta: onDelta}}
	if err := d.read(e, body, progress, d.event); err != nil {
		return Reply{}, err
	}
	return d.reply(d.calls.finish(), d.usage.split("input_tokens", "output_tokens", e)), nil
}

func (d *responsesDecoder) event(data string) error {
	event := gjson.Parse(data)
	switch kind := event.Get("type").Str; kind {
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
			return d.complete(d.find(l), l, body)
		}
		_, err := d.add(l, body)
		return err
	case "response.completed", "response.incomplete", "response.failed":
		return d.conclude(strings.TrimPrefix(kind, "response."), event.Get("response"))
	case "response.created":
		if len(d.items) > 0 { // A gateway's own retry, which would double the text.
			return passing(FailureInvalidOutput, "The provider began its reply a second time")
		}
		return nil
	}
	if event.Get("object").Str == "response" { // not streamed
		return d.conclude(event.Get("status").Str, event)
	}
	return strayError(event)
}

// find returns the item with l's id, else the latest open one that l may mean.
func (d *responsesDecoder) find(l label) *item {
	var likely *item
	for _, it := range slices.Backward(d.items) {
		switch {
		case it.itemType != l.itemType:
		case l.id != "" && it.id == l.id && (l.index == noIndex || it.index == noIndex || it.index == l.index):
			return it
		case likely == nil && !it.done && (l.index == noIndex || it.index == noIndex || it.index == l.index):
			likely = it
		}
	}
	return likely
}

func (d *responsesDecoder) add(l label, body gjson.Result) (*item, error) {
	if err := d.open(len(d.items)); err != nil {
		return nil, err
	}
	it := &item{label: l, part: part{kind: session.TextPart}, phase: clip(body.Get("phase").Str, maxLabel)}
	d.items = append(d.items, it)
	switch l.itemType {
	case itemReasoning:
		it.kind = session.ReasoningPart
	case itemCall:
		if len(d.calls) == maxCalls {
			return nil, tooManyCalls()
		}
		it.call = &call{}
		d.calls = append(d.calls, it.call)
		it.name(body)
	}
	return it, nil
}

// name takes a call's labels from its item.
func (it *item) name(body gjson.Result) {
	it.call.id = cmp.Or(clip(body.Get("call_id").Str, maxLabel), it.call.id)
	it.call.name = cmp.Or(clip(body.Get("name").Str, maxLabel), it.call.name)
	it.call.native = string(it.native("", ""))
}

// native returns the item's id, and key unless value is empty.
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
		return cmp.Or(d.grow(len(text)), d.settle(it.call, event.Get("arguments")))
	case text == "":
		return nil
	case itemType == itemMessage && !it.begun:
		// With the first text, so that a reply that is cut short has it too.
		return d.write(&it.part, text, it.native("phase", it.phase))
	case itemType == itemReasoning:
		summary := event.Get("summary_index").Int()
		if it.begun && summary != it.summary {
			text = "\n\n" + text
		}
		it.summary = summary
	}
	return d.write(&it.part, text, nil)
}

// settle replaces a call's pieces by the whole, if the provider gives that.
func (d *responsesDecoder) settle(c *call, arguments gjson.Result) error {
	whole, had := arguments.String(), len(c.arguments)
	if whole == "" {
		return nil
	}
	c.arguments = []byte(whole)
	return d.grow(len(whole) - had)
}

// complete takes a finished item, and from it whatever was not streamed.
func (d *responsesDecoder) complete(it *item, l label, body gjson.Result) (err error) {
	if it == nil {
		if it, err = d.add(l, body); err != nil {
			return err
		}
	}
	if it.done {
		return nil
	}
	it.done, it.id = true, cmp.Or(l.id, it.id)
	switch it.itemType {
	case itemCall:
		it.name(body)
		return d.settle(it.call, body.Get("arguments"))
	case itemReasoning:
		var text string
		if !it.begun {
			text = cmp.Or(joinTexts(body.Get("summary"), "\n\n"), joinTexts(body.Get("content"), ""))
		}
		return d.write(&it.part, text, it.native("reasoningEncryptedContent", body.Get("encrypted_content").Str))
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

func joinTexts(list gjson.Result, separator string) string {
	var texts []string
	for _, entry := range list.Array() {
		texts = append(texts, cmp.Or(entry.Get("text").Str, entry.Get("refusal").Str))
	}
	return strings.Join(texts, separator)
}

func (d *responsesDecoder) conclude(status string, response gjson.Result) error {
	if failure := response.Get("error"); status == "failed" || present(failure) {
		// The rest of a response repeats the whole prompt.
		return reported(0, 0, `{"error":`+cmp.Or(failure.Raw, "null")+"}")
	}
	if status != "completed" && status != "incomplete" {
		return passing(FailureInvalidOutput, "The provider's reply ended with no finish reason")
	}
	streamed := len(d.items) > 0
	for _, body := range response.Get("output").Array() {
		l := labelOf(body.Get("type").Str, body.Get("id"), gjson.Result{})
		// After items, one that matches none only repeats them under another id.
		if it := d.find(l); it != nil || !streamed {
			if err := d.complete(it, l, body); err != nil {
				return err
			}
		}
	}
	d.usage = figures(response.Get("usage").Raw)
	d.finish = cmp.Or(response.Get("incomplete_details.reason").Str, status)
	d.whole, d.over = true, true
	return nil
}
