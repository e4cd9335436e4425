package model

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/textproto"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/model/schema"
)

const noParameters = `{"type":"object","properties":{}}`

// An encoding is all that a Prompt's bytes depend on.
type encoding struct {
	protocol      Protocol
	dialect       schema.Dialect
	prefixesNames bool
}

// encodedPrompt is a Prompt in one encoding.
type encodedPrompt struct {
	once   sync.Once
	system []byte
	// tools is the request's "tools" member, preceded by a comma. It is empty if there
	// are no tools, because providers refuse an empty list.
	tools []byte
	err   error
}

// encode returns p in e's encoding. It calls system and tool only the first time.
func (p *Prompt) encode(
	e *Endpoint, system func(string) []byte, tool func(b []byte, t Tool) []byte,
) (*encodedPrompt, error) {
	key := encoding{e.Protocol, e.Quirks.Schema, e.prefixesNames()}
	cached, ok := p.encoded.Load(key)
	if !ok {
		cached, _ = p.encoded.LoadOrStore(key, &encodedPrompt{})
	}
	enc := cached.(*encodedPrompt)
	enc.once.Do(func() {
		if !blank(p.System) {
			enc.system = system(p.System)
		}
		if len(p.Tools) == 0 {
			return
		}
		b := []byte(`,"tools":[`)
		for _, t := range p.Tools {
			if len(t.Parameters) == 0 {
				t.Parameters = []byte(noParameters)
			}
			var err error
			if t.Parameters, err = schema.Repair(t.Parameters, key.dialect); err != nil {
				enc.err = fmt.Errorf("parameters of the tool %q: %w", t.Name, err)
				return
			}
			t.Name = e.wireName(t.Name)
			b = append(tool(b, t), ',')
		}
		enc.tools = closeList(b)
	})
	if enc.err != nil {
		return nil, permanent(FailureInvalidRequest, "The request cannot be encoded: %v", enc.err)
	}
	return enc, nil
}

// withOverrides returns e, with its headers and body overridden by p's.
func (e *Endpoint) withOverrides(p *Prompt) *Endpoint {
	if len(p.Headers)+len(p.Body) == 0 {
		return e
	}
	merged := *e
	merged.Headers = map[string]string{}
	merged.Body = map[string]json.RawMessage{}
	for _, headers := range []map[string]string{e.Headers, p.Headers} {
		for name, value := range headers {
			if e.Withholds == nil || !e.Withholds(name) {
				merged.Headers[textproto.CanonicalMIMEHeaderKey(name)] = value
			}
		}
	}
	maps.Copy(merged.Body, e.Body)
	maps.Copy(merged.Body, p.Body)
	return &merged
}

// head is the start of a request: every field but the prompt and the history.
type head struct {
	e     *Endpoint
	bytes []byte
	// fixed are the fields that the endpoint's body cannot set.
	fixed []string
}

func newHead(e *Endpoint, fixed ...string) head {
	b := appendString(make([]byte, 0, 160), `{"model":`, e.Name)
	return head{e: e, bytes: append(b, `,"stream":true`...), fixed: fixed}
}

// addDefault adds a field unless the endpoint's body sets it.
func (h *head) addDefault(key, value string) {
	if _, set := h.e.Body[key]; !set {
		h.add(key, value)
	}
}

// addFixed adds a field whatever the endpoint's body says.
func (h *head) addFixed(key, value string) {
	h.add(key, value)
	h.fixed = append(h.fixed, key)
}

func (h *head) add(key, value string) {
	h.bytes = append(append(appendString(h.bytes, ",", key), ':'), value...)
}

// finish adds the endpoint's body.
func (h *head) finish() ([]byte, error) {
	for _, key := range slices.Sorted(maps.Keys(h.e.Body)) {
		if key == "model" || key == "stream" || key == "tools" || slices.Contains(h.fixed, key) {
			continue
		}
		if !json.Valid(h.e.Body[key]) {
			return nil, fieldNotJSON(h.e, key)
		}
		h.add(key, string(h.e.Body[key]))
	}
	return h.bytes, nil
}

func fieldNotJSON(e *Endpoint, key string) *Error {
	return permanent(FailureInvalidRequest, "The request field %q of %s is not JSON", key, e.Ref)
}

func bearer(e *Endpoint) http.Header {
	header := http.Header{"Accept": {"text/event-stream"}}
	setKey(header, e, "Authorization")
	return header
}

// setKey puts e's key, if it has one, in the protocol's usual header or the one that e wants.
func setKey(header http.Header, e *Endpoint, usual string) {
	switch name := cmp.Or(e.Quirks.KeyHeader, usual); {
	case e.APIKey == "":
	case name == "Authorization":
		header.Set(name, "Bearer "+e.APIKey)
	default:
		header.Set(name, e.APIKey)
	}
}

// appendString appends raw as it is, then s as a JSON string.
func appendString(b []byte, raw, s string) []byte {
	return gjson.AppendJSONString(append(b, raw...), s)
}

// closeList turns the comma after a list's last element into its bracket.
func closeList(b []byte) []byte { return append(b[:len(b)-1], ']') }
