package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

func typed(kind, members string) string { return event(`{"type":"` + kind + `",` + members + `}`) }

func begin(index int, block string) string {
	return typed("content_block_start", fmt.Sprintf(`"index":%d,"content_block":{"type":%s}`, index, block))
}

func more(index int, key, text string) string {
	return typed("content_block_delta", fmt.Sprintf(`"index":%d,"delta":{%q:%q}`, index, key, text))
}

func stopFor(reason string) string {
	return typed("message_delta", `"delta":{"stop_reason":"`+reason+`"}`) + event(`{"type":"message_stop"}`)
}

func itemEvent(stage, labels, item string) string {
	return typed("response.output_item."+stage, labels+`"item":{"type":`+item+`}`)
}

func itemDelta(kind, labels, text string) string {
	return typed("response."+kind+".delta", fmt.Sprintf(`%s"delta":%q`, labels, text))
}

func ended(status, members string) string {
	return typed("response."+status, `"response":{`+members+`}`)
}

const (
	useA, useB   = `"tool_use","id":"a","name":"f","input":{}`, `"tool_use","id":"b","name":"g","input":{}`
	callA, callB = `"function_call","call_id":"a","name":"f"`, `"function_call","call_id":"b","name":"g"`
	out0, out1   = `"output_index":0,`, `"output_index":1,`
	arguments    = "function_call_arguments"
)

var (
	saidA     = begin(0, `"text"`) + more(0, "text", "a")
	wroteA    = itemDelta("output_text", out0, "a")
	completed = ended("completed", "")
)

// partsOf puts deltas together as the host does.
func partsOf(deltas []Delta) []session.Part {
	var parts []session.Part
	open := map[session.PartKind][2]int{} // the ordinal and the index, from 1
	for _, d := range deltas {
		if at := open[d.Kind]; at[1] == 0 || at[0] != d.Ordinal {
			parts = append(parts, session.Part{Kind: d.Kind, Field: d.Field})
			delete(open, session.ReasoningPart)
			open[d.Kind] = [2]int{d.Ordinal, len(parts)}
		}
		p := &parts[open[d.Kind][1]-1]
		p.Text += d.Text
		if d.Native != nil {
			p.Native = d.Native
		}
	}
	return parts
}

func decodeAs(p Protocol, e *Endpoint, body io.Reader) (deltas []Delta, reply Reply, err error) {
	reply, err = formats[p].decode(e, body, func() {}, func(d Delta) { deltas = append(deltas, d) })
	return deltas, reply, err
}

func outcome(p Protocol, body io.Reader) string {
	deltas, reply, err := decodeAs(p, &Endpoint{}, body)
	if e, ok := errors.AsType[*Error](err); ok {
		return fmt.Sprintf("%s %v: %s", strings.TrimPrefix(e.Failure.Type, "provider."), e.Retryable, e)
	}
	var got strings.Builder
	for _, part := range partsOf(deltas) {
		fmt.Fprintf(&got, "%.1s:%s%s|", part.Kind, part.Text, []byte(part.Native))
	}
	for _, c := range reply.Calls {
		if strings.HasPrefix(c.ID, "call_") {
			c.ID = "?"
		}
		fmt.Fprintf(&got, "%s %s %s%s|", c.ID, c.Tool, c.Arguments, c.Native)
	}
	return got.String() + string(reply.Finish)
}

const unfinished = "invalid-output true: The provider's reply ended with no finish reason"

type streamCase struct {
	name       string
	protocol   Protocol
	body, want string
}

var streams = []streamCase{
	{"thinking", Messages, begin(0, `"redacted_thinking","data":"d"`) + begin(1, `"thinking"`) + more(1, "thinking", "h") + more(1, "signature", "s") +
		more(1, "signature", "2") + begin(2, `"text"`) + more(2, "text", "a") + begin(3, `"thinking"`) + more(3, "signature", "t") + stopFor("end_turn"),
		`r:{"redactedData":"d"}|r:h{"signature":"s2"}|t:a|r:{"signature":"t"}|stop`},
	{"interleaved calls", Messages, begin(0, useA) + begin(1, useB) + more(0, "partial_json", `{"x"`) + more(1, "partial_json", "") +
		more(0, "partial_json", ":1}") + stopFor("end_turn"), `a f {"x":1}|b g {}|tool-calls`},
	{"one index and id", Messages, begin(0, useA) + more(0, "partial_json", argX) + begin(0, useA) + more(0, "partial_json", `{"a":`) + stopFor("tool_use"),
		`a f {"x":1}|? f {"a":|tool-calls`},
	{"call cut by length", Messages, begin(0, useA) + stopFor("max_tokens"), "a f |length"},
	{"server tool", Messages, begin(0, `"server_tool_use","name":"f"`) + more(0, "partial_json", argX) + typed("new", `"a":1`) + stopFor("pause_turn"), "unknown"},
	{"refusal", Messages, saidA + stopFor("refusal"), "t:a|content-filter"},
	{"empty", Messages, stopFor("end_turn"), "stop"},
	{"not streamed", Messages, `{"type":"message","content":[{"type":"thinking","thinking":"h","signature":"s"},{"type":"tool_use","id":"a","name":"f","input":{"x":1}}],"stop_reason":"tool_use"}`,
		`r:h{"signature":"s"}|a f {"x":1}|tool-calls`},
	{"half a call", Messages, begin(0, useA) + more(0, "partial_json", "{"), unfinished},
	{"stop with no reason", Messages, saidA + event(`{"type":"message_stop"}`), unfinished},
	{"begun twice", Messages, saidA + typed("message_start", `"message":{}`) + saidA + stopFor("end_turn"), "invalid-output true: The provider began its reply a second time"},
	{"overloaded", Messages, saidA + "event: error\n" + typed("error", `"error":{"type":"overloaded_error","message":"Overloaded"}`), "internal true: Overloaded"},
	{"rate limit", Messages, typed("error", `"error":{"type":"rate_limit_error","message":"slow"}`), "rate-limit true: slow"},
	{"too long", Messages, `{"type":"error","error":{"type":"invalid_request_error","message":"prompt is too long"}}`, "context-overflow false: prompt is too long"},
	{"billing", Messages, typed("error", `"error":{"type":"billing_error","message":"pay"}`), "quota false: pay"},
	{"web page", Messages, "<title>Hi</title>", "invalid-output false: The provider's answer is not an Anthropic message; check its base URL. It says: Hi"},

	{"summaries", Responses, itemEvent("added", out0, `"reasoning","id":"r","encrypted_content":"half"`) + itemDelta("reasoning_summary_text", out0, "h") +
		itemDelta("reasoning_summary_text", out0+`"summary_index":1,`, "m") + itemEvent("done", out0, `"reasoning","id":"r","encrypted_content":"e"`) +
		itemEvent("added", out1, `"message","id":"m"`) + itemDelta("output_text", out1, "a") +
		itemEvent("done", out1, `"message","id":"m","phase":"commentary","content":[{"text":"a"}]`) +
		ended("completed", `"output":[{"type":"message","id":"other","content":[{"text":"a"}]}]`),
		"r:h\n\nm" + `{"itemId":"r","reasoningEncryptedContent":"e"}|t:a{"itemId":"m","phase":"commentary"}|stop`},
	{"plain reasoning that is finished late", Responses, itemEvent("added", out0, `"reasoning","id":"r"`) + itemDelta("reasoning_text", out0, "hm") +
		itemDelta("output_text", out1, "a") + itemEvent("done", out0, `"reasoning","id":"r","encrypted_content":""`) + completed,
		`r:hm{"itemId":"r","reasoningField":"reasoning_text"}|t:a|stop`},
	{"plain reasoning in one piece", Responses, itemEvent("done", out0, `"reasoning","id":"r","content":[{"text":"hm"}]`) + completed,
		`r:hm{"itemId":"r","reasoningField":"reasoning_text"}|stop`},
	{"interleaved calls", Responses, itemEvent("added", out0, callA+`,"id":"i"`) + itemEvent("added", out1, callB) + itemDelta(arguments, `"item_id":"i",`, `{"x"`) +
		itemDelta(arguments, out1, `{"a":`) + itemDelta(arguments, out0+`"item_id":"changed",`, ":1}") + completed, `a f {"x":1}{"itemId":"i"}|b g {"a":|tool-calls`},
	{"only finished calls", Responses, itemEvent("done", out0, callA+`,"arguments":"{}"`) + itemEvent("done", out0, callA+`,"arguments":""`) + completed, "a f {}|? f |tool-calls"},
	{"the whole wins", Responses, itemEvent("added", "", callA) + itemDelta(arguments, "", "{") + typed("response."+arguments+".done", `"arguments":"{}"`) + completed, "a f {}|tool-calls"},
	{"incomplete", Responses, wroteA + ended("incomplete", `"incomplete_details":{"reason":"max_output_tokens"}`), "t:a|length"},
	{"filtered", Responses, itemDelta("refusal", "", "no") + ended("incomplete", `"incomplete_details":{"reason":"content_filter"}`), "t:no|content-filter"},
	{"empty", Responses, completed, "stop"},
	{"not streamed", Responses, `{"object":"response","status":"completed","error":null,"output":[{"type":"message","content":[{"text":"a"}]}]}`, "t:a|stop"},
	{"half a call", Responses, itemEvent("added", out0, callA) + itemDelta(arguments, out0, "{") + done, unfinished},
	{"failed", Responses, wroteA + ended("failed", `"error":{"code":"server_error","message":"oops"}`), "internal true: oops"},
	{"failed for good", Responses, ended("failed", `"error":{"code":"invalid_prompt","message":"no"}`), "invalid-request false: no"},
	{"failed silently", Responses, ended("failed", ""), "internal true: The provider reported an error and gave no reason"},
	{"error event", Responses, typed("error", `"code":"insufficient_quota","message":"spent"`), "quota false: spent"},
	{"gateway's error", Responses, event(`{"detail":"context length exceeded"}`), "context-overflow false: context length exceeded"},

	{"reasoning details", Chat, delta(`{"reasoning":"h","reasoning_details":[{"type":"reasoning.text","text":"h","signature":""}]}`) +
		delta(`{"reasoning_details":[{"type":"reasoning.text","text":"m"}]}`) + delta(`{"reasoning_details":[{"type":"reasoning.text","signature":"s"}]}`) +
		say("a") + delta(`{"reasoning_details":[{"type":"reasoning.encrypted","data":"e"}]}`) + finish("stop"),
		`r:hm{"reasoningField":"reasoning","reasoningDetails":[{"type":"reasoning.text","text":"hm","signature":"s"}]}|t:a|` +
			`r:{"reasoningField":"reasoning","reasoningDetails":[{"type":"reasoning.encrypted","data":"e"}]}|stop`},
	{"thought signature", Chat, piece(at0+idA, "f", "{}") + delta(`{"tool_calls":[{"index":0,"extra_content":{"google":{}}}]}`) + finish("stop"),
		`a f {}{"extraContent":{"google":{}}}|tool-calls`},
}

func TestStreams(t *testing.T) {
	for _, tc := range slices.Concat(streams, geminiStreams) {
		for _, body := range []io.Reader{strings.NewReader(tc.body), iotest.OneByteReader(strings.NewReader(strings.ReplaceAll(tc.body, "\n\n", "\r\n: hi\r\r")))} {
			if got := outcome(tc.protocol, body); got != tc.want {
				t.Errorf("%s in protocol %d:\n got %s\nwant %s", tc.name, tc.protocol, got, tc.want)
			}
		}
	}
}

func TestTypedUsage(t *testing.T) {
	e := &Endpoint{Price: Price{Input: 1e6}, Tiers: []Tier{{10, Price{Input: 9e6}}, {9, Price{Input: 2e6, Output: 1e6}}}}
	for p, body := range map[Protocol]string{
		Messages: typed("message_start", `"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":4,"cache_creation_input_tokens":1,"output_tokens":1}}`) +
			typed("message_delta", `"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":5,"output_tokens_details":{"thinking_tokens":2}}`),
		Responses: ended("completed", `"usage":{"input_tokens":10,"input_tokens_details":{"cached_tokens":4,"cache_write_tokens":1},`+
			`"output_tokens":5,"output_tokens_details":{"reasoning_tokens":2},"total_tokens":15}`),
	} {
		want := session.Usage{Input: 5, Output: 3, Reasoning: 2, CacheRead: 4, CacheWrite: 1, Cost: 15}
		if _, reply, err := decodeAs(p, e, strings.NewReader(body)); err != nil || reply.Usage != want {
			t.Errorf("protocol %d: got %+v and %v", p, reply.Usage, err)
		}
	}
}

func TestTypedLimits(t *testing.T) {
	half := strings.Repeat("x", maxContent/2-maxLabel)
	for _, tc := range []struct {
		protocol         Protocol
		first, each, end string
		times            int
	}{
		{Messages, "", begin(0, useA), stopFor("end_turn"), maxCalls},
		{Messages, "", begin(0, `"text"`), stopFor("end_turn"), maxBlocks},
		{Messages, begin(0, useA), more(0, "partial_json", half), stopFor("end_turn"), 2},
		{Responses, "", itemEvent("added", "", callA), completed, maxCalls},
		{Responses, "", itemEvent("added", "", `"message"`), completed, maxBlocks},
	} {
		full := tc.first + strings.Repeat(tc.each, tc.times)
		if _, _, err := decodeAs(tc.protocol, &Endpoint{}, strings.NewReader(full+tc.end)); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		_, _, err := decodeAs(tc.protocol, &Endpoint{}, strings.NewReader(full+tc.each+tc.end))
		wantFailure(t, err, FailureOutputLimit, false, "")
	}
}

func TestTypedTimeouts(t *testing.T) {
	const idle, total = 7 * time.Second, time.Minute
	for _, tc := range []struct {
		protocol     Protocol
		first, again string
		after        time.Duration
	}{
		{Messages, saidA, "event: ping\n" + event(`{"type":"ping"}`) + event(`{"type":"ping"}`) + more(0, "text", ""), idle},
		{Messages, begin(0, useA), more(0, "partial_json", " "), total},
		{Messages, stopFor("end_turn"), "", drainWait},
		{Responses, wroteA, typed("response.in_progress", `"response":{}`) + event(`{"type":"keepalive"}`), idle},
		{Responses, "", wroteA, total},
		{Responses, completed, "", drainWait},
	} {
		synctest.Test(t, func(t *testing.T) {
			e := &Endpoint{Protocol: tc.protocol, BaseURL: "http://127.0.0.1", IdleTimeout: idle, Timeout: total}
			began := time.Now()
			_, err := drip("HTTP/1.1 200 OK\r\n\r\n"+tc.first, tc.again).NewConversation(e).Stream(t.Context(), &Prompt{}, func(Delta) {})
			if took := time.Since(began); took != tc.after || (err == nil) != (tc.after == drainWait) {
				t.Errorf("%+v: ended after %v with %v", tc, took, err)
			}
		})
	}
}

// FuzzDecodeAndReplay also holds that whatever is decoded can be sent back.
func FuzzDecodeAndReplay(f *testing.F) {
	for _, tc := range slices.Concat(streams, geminiStreams) {
		f.Add(uint8(tc.protocol), tc.body)
	}
	f.Fuzz(func(t *testing.T, n uint8, body string) {
		e := &Endpoint{Protocol: Protocol(n % protocols)}
		deltas, reply, err := decodeAs(e.Protocol, e, strings.NewReader(body))
		split, _, splitErr := decodeAs(e.Protocol, e, iotest.OneByteReader(strings.NewReader(body)))
		if _, named := errors.AsType[*Error](err); err != nil && !named || !cmp.Equal(deltas, split) || !cmp.Equal(err, splitErr) {
			t.Fatalf("whole: %v %v\nsplit: %v %v", deltas, err, split, splitErr)
		}
		for _, d := range deltas {
			if d.Text == "" && d.Native == nil || !utf8.ValidString(d.Text+string(d.Native)) || d.Native != nil && !json.Valid(d.Native) {
				t.Errorf("delta %q with %q", d.Text, d.Native)
			}
		}
		c := (&Client{}).NewConversation(e)
		c.Add(stepMessage(e, deltas, reply))
		for range 2 {
			req, _ := formats[e.Protocol].request(e, &Prompt{}, &c.history)
			var body []byte
			for _, piece := range req.body {
				body = append(body, piece...)
			}
			if !json.Valid(body) || !utf8.Valid(body) {
				t.Fatalf("sent %s", body)
			}
			c.history.dropSigned()
		}
	})
}
