package model

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A detail is an entry of reasoning_details, which OpenRouter and Kimi send.
type detail struct {
	kind  string
	index int64
	text  []byte
	// others holds every member but the text, as JSON.
	others map[string]string
}

// The types of Kimi's details.
const (
	kimiSummary   = "summary"
	kimiEncrypted = "encrypted"
)

// textKeys names the member that is streamed in pieces, by the type of detail.
var textKeys = map[string]string{"reasoning.text": "text", "reasoning.summary": "summary", kimiSummary: "summary"}

// details joins streamed pieces into the entries that the provider wants back.
type details []*detail

// add merges pieces into the entries. It returns their text, the field that such text
// is sent back in, and how many bytes the entries grew by.
func (ds *details) add(pieces gjson.Result) (shown, field string, grown int) {
	var text []byte
	field = "reasoning"
	for _, piece := range pieces.ForEach {
		if !piece.IsObject() {
			continue
		}
		kind := piece.Get("type").Str
		index := piece.Get("index").Int()
		textKey := textKeys[kind]
		if kind == kimiSummary {
			field = ReasoningContent
		}
		var d *detail
		if n := len(*ds); n > 0 && textKey != "" {
			d = (*ds)[n-1]
		}
		continues := d != nil && d.kind == kind && d.index == index
		if continues && d.others["signature"] != "" && piece.Get(textKey).Str != "" {
			continues = false // A signature covers the text before it, so more text is a new entry.
		}
		if !continues {
			d = &detail{kind: kind, index: index, others: map[string]string{}}
			*ds = append(*ds, d)
			grown += maxLabel // A fixed cost, so that empty entries count towards the limit too.
		}
		for key, value := range piece.ForEach {
			switch {
			case key.Str == textKey:
				d.text = append(d.text, value.Str...)
				text = append(text, value.Str...)
				grown += len(value.Str)
			case d.others[key.Str] == "" && value.Type != gjson.Null && value.Raw != `""`:
				d.others[key.Str] = validText(value.Raw)
				grown += len(key.Str) + len(value.Raw)
			}
		}
	}
	return string(text), field, grown
}

// take empties ds, and returns its entries as a part's Native, or nil if there were none.
func (ds *details) take(field string) json.RawMessage {
	if len(*ds) == 0 {
		return nil
	}
	b := []byte("{")
	if field != "" {
		b = append(appendString(b, `"reasoningField":`, field), ',')
	}
	b = append(b, `"reasoningDetails":[`...)
	for _, d := range *ds {
		b = appendString(b, `{"type":`, d.kind)
		if key := textKeys[d.kind]; key != "" {
			b = appendString(appendString(b, ",", key), ":", string(d.text))
		}
		for _, key := range slices.Sorted(maps.Keys(d.others)) {
			if key != "type" {
				b = append(append(appendString(b, ",", key), ':'), d.others[key]...)
			}
		}
		b = append(b, "},"...)
	}
	*ds = nil
	return append(closeList(b), '}')
}

// replayedDetail returns a stored entry as it is sent back. Kimi refuses the index that it streams.
func replayedDetail(e *Endpoint, detail gjson.Result) string {
	kind := detail.Get("type").Str
	dropsIndex := e.Quirks.NoDetailIndex || kind == kimiSummary || kind == kimiEncrypted
	if !dropsIndex || !detail.IsObject() {
		return detail.Raw
	}
	var members []string
	for key, value := range detail.ForEach {
		if key.Str != "index" {
			members = append(members, key.Raw+":"+value.Raw)
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}
