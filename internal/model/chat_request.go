package model

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// chatRequest puts a chat completions request together around the encoded
// prompt and history, without copying either.
func chatRequest(e *Endpoint, p *Prompt, history []byte) (request, error) {
	p.chat.once.Do(p.encodeChat)
	if p.chat.err != nil {
		return request{}, permanent(FailureInvalidRequest, "The request cannot be encoded: %v", p.chat.err)
	}
	head, err := chatOptions(e)
	if err != nil {
		return request{}, err
	}
	if len(p.chat.system) == 0 {
		history = bytes.TrimPrefix(history, []byte(","))
	}
	header := http.Header{"Accept": {"text/event-stream"}}
	if e.APIKey != "" {
		header.Set("Authorization", "Bearer "+e.APIKey)
	}
	return request{
		path:   "/chat/completions",
		header: header,
		body:   [][]byte{head, p.chat.tools, []byte(`,"messages":[`), p.chat.system, history, []byte("]}")},
	}, nil
}

// chatOptions returns the start of a request: every field but tools and messages.
func chatOptions(e *Endpoint) ([]byte, error) {
	b := appendString(make([]byte, 0, 160), `{"model":`, e.Name)
	b = append(b, `,"stream":true`...)
	if _, set := e.Body["stream_options"]; !set && !e.NoStreamUsage {
		b = append(b, `,"stream_options":{"include_usage":true}`...)
	}
	limit := cmp.Or(e.MaxTokensField, "max_completion_tokens")
	if _, set := e.Body[limit]; !set && e.MaxOutput > 0 {
		b = strconv.AppendInt(append(appendString(b, ",", limit), ':'), int64(e.MaxOutput), 10)
	}
	for _, key := range slices.Sorted(maps.Keys(e.Body)) {
		switch {
		case key == "model" || key == "messages" || key == "tools" || key == "stream":
		case !json.Valid(e.Body[key]):
			return nil, permanent(FailureInvalidRequest, "The request field %q of %s is not JSON", key, e.Ref)
		default:
			b = append(append(appendString(b, ",", key), ':'), e.Body[key]...)
		}
	}
	return b, nil
}

func (p *Prompt) encodeChat() {
	if !blank(p.System) {
		p.chat.system = append(appendString(nil, `{"role":"system","content":`, p.System), '}')
	}
	if len(p.Tools) == 0 {
		return // Providers refuse an empty list.
	}
	b := []byte(`,"tools":[`)
	for _, tool := range p.Tools {
		schema := []byte(`{"type":"object","properties":{}}`)
		if len(tool.Parameters) > 0 {
			if schema, p.chat.err = json.Marshal(tool.Parameters); p.chat.err != nil {
				p.chat.err = fmt.Errorf("parameters of the tool %q: %w", tool.Name, p.chat.err)
				return
			}
		}
		b = appendString(b, `{"type":"function","function":{"name":`, tool.Name)
		b = appendString(b, `,"description":`, tool.Description)
		b = fmt.Appendf(b, `,"parameters":%s}},`, schema)
	}
	p.chat.tools = closeList(b)
}

func appendChatStep(b []byte, s step) []byte {
	b = append(b, `,{"role":"assistant","content":`...)
	if s.text == "" {
		b = append(b, "null"...)
	} else {
		b = appendString(b, "", s.text)
	}
	if s.reasoning != "" {
		b = appendString(b, ",", cmp.Or(s.reasoningField, "reasoning_content"))
		b = appendString(b, ":", s.reasoning)
	}
	if len(s.calls) > 0 {
		b = append(b, `,"tool_calls":[`...)
		for _, call := range s.calls {
			b = appendString(b, `{"id":`, call.id)
			b = appendString(b, `,"type":"function","function":{"name":`, call.tool)
			b = append(appendString(b, `,"arguments":`, call.arguments), "}},"...)
		}
		b = closeList(b)
	}
	b = append(b, '}')
	for _, call := range s.calls {
		b = appendString(b, `,{"role":"tool","tool_call_id":`, call.id)
		b = append(appendString(b, `,"content":`, call.result), '}')
	}
	return b
}

// appendChatUser uses a list of parts only for images and PDFs, since not
// every server takes one.
func appendChatUser(b []byte, in session.Input) []byte {
	var texts []string
	var media []byte
	if !blank(in.Text) {
		texts = append(texts, in.Text)
	}
	for _, f := range in.Files {
		name := cmp.Or(f.Name, f.URI, "attachment")
		switch kind, _, _ := mime.ParseMediaType(f.MIME); {
		case len(f.Data) == 0:
			texts = append(texts, fmt.Sprintf("The attached file %q is empty.", name))
		case kind == "image/png" || kind == "image/jpeg" || kind == "image/gif" || kind == "image/webp":
			media = append(media, `{"type":"image_url","image_url":{"url":`...)
			media = append(appendDataURI(media, kind, f.Data), "}},"...)
		case kind == "application/pdf":
			media = appendString(media, `{"type":"file","file":{"filename":`, name)
			media = append(appendDataURI(append(media, `,"file_data":`...), kind, f.Data), "}},"...)
		case strings.HasPrefix(kind, "text/") || utf8.Valid(f.Data) && bytes.IndexByte(f.Data, 0) < 0:
			texts = append(texts, fmt.Sprintf("<file name=%q>\n%s\n</file>", name, f.Data))
		default:
			texts = append(texts, fmt.Sprintf("The attached file %q has the type %q, which cannot be shown.", name, f.MIME))
		}
	}
	text := strings.Join(texts, "\n\n")
	b = append(b, `,{"role":"user","content":`...)
	if media == nil {
		return append(appendString(b, "", cmp.Or(text, noText)), '}')
	}
	b = append(b, '[')
	if text != "" {
		b = append(appendString(b, `{"type":"text","text":`, text), "},"...)
	}
	return append(closeList(append(b, media...)), '}')
}

func appendDataURI(b []byte, kind string, data []byte) []byte {
	b = fmt.Appendf(b, `"data:%s;base64,`, kind)
	return append(base64.StdEncoding.AppendEncode(b, data), '"')
}

// appendString appends raw as it is, then s as a JSON string.
func appendString(b []byte, raw, s string) []byte {
	return gjson.AppendJSONString(append(b, raw...), s)
}

// closeList turns the comma after a list's last element into its bracket.
func closeList(b []byte) []byte { return append(b[:len(b)-1], ']') }
