package model

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/aws/smithy-go/eventstream"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

// frame encodes a message whose headers are given as names and values in turn.
func frame(payload string, headers ...string) string {
	m := eventstream.Message{Payload: []byte(payload)}
	for pair := range slices.Chunk(headers, 2) {
		m.Headers.Set(pair[0], eventstream.StringValue(pair[1]))
	}
	var b strings.Builder
	if err := eventstream.NewEncoder().Encode(&b, m); err != nil {
		panic(err)
	}
	return b.String()
}

// frames encodes a script that has an event on each line: its type, a blank and its payload.
// Checksums would keep a fuzzer from ever reaching the decoder, so it changes scripts.
func frames(script string) string {
	var b strings.Builder
	for line := range strings.Lines(script) {
		kind, payload, _ := strings.Cut(line, " ")
		if strings.HasSuffix(kind, "Exception") {
			b.WriteString(frame(payload, ":message-type", "exception", ":exception-type", clip(kind, maxLabel)))
		} else {
			b.WriteString(frame(payload, ":message-type", "event", ":event-type", clip(kind, maxLabel)))
		}
	}
	return b.String()
}

func blockDelta(index int, delta string) string {
	return fmt.Sprintf(`contentBlockDelta {"contentBlockIndex":%d,"delta":{%s},"p":"abc"}`+"\n", index, delta)
}

func reasoned(index int, members string) string {
	return blockDelta(index, `"reasoningContent":{`+members+"}")
}

func toolUse(index int, members string) string {
	return fmt.Sprintf(`contentBlockStart {"contentBlockIndex":%d,"start":{"toolUse":{%s}}}`+"\n", index, members)
}

func toolInput(index int, input string) string {
	return blockDelta(index, fmt.Sprintf(`"toolUse":{"input":%q}`, input))
}

func messageStop(reason string) string { return `messageStop {"stopReason":"` + reason + "\"}\n" }

const useOfA, useOfB = `"toolUseId":"a","name":"f"`, `"toolUseId":"b","name":"g"`

var textA = blockDelta(0, `"text":"a"`)

var converseScripts = []struct{ name, script, want string }{
	{"reasoning", reasoned(0, `"redactedContent":"YQ=="`) + reasoned(0, `"redactedContent":"Yg=="`) + reasoned(1, `"text":"h"`) +
		reasoned(1, `"signature":"s"`) + reasoned(1, `"signature":"2"`) + blockDelta(2, `"text":"a"`) + reasoned(3, `"signature":"t"`) + messageStop("end_turn"),
		`r:{"redactedData":"YWI="}|r:h{"signature":"s2"}|t:a|r:{"signature":"t"}|stop`},
	{"unsigned reasoning under the text's index", reasoned(0, `"text":"h"`) + textA + messageStop("stop_sequence"), "r:h|t:a|stop"},
	{"interleaved calls", toolUse(0, useOfA) + toolUse(1, useOfB) + toolInput(0, `{"x"`) + toolInput(1, "") + toolInput(0, ":1}") + messageStop("end_turn"),
		`a f {"x":1}|b g {}|tool-calls`},
	{"call cut by length", toolUse(0, useOfA) + messageStop("max_tokens"), "a f |length"},
	{"server tool and new events", toolUse(0, useOfA+`,"type":"server_tool_use"`) + toolInput(0, argX) + "new {}\n" + messageStop("end_turn"), "stop"},
	{"guardrail", textA + messageStop("guardrail_intervened"), "t:a|content-filter"},
	{"filter", messageStop("content_filtered"), "content-filter"},
	{"no stop", textA + "metadata {}\n", unfinished},
	{"text after the stop", messageStop("end_turn") + textA, unfinished},
	{"nothing", "", unfinished},
	{"second start", textA + "messageStart {}\n", "invalid-output true: The provider began its reply a second time"},
	{"malformed call", messageStop("malformed_tool_use"), "invalid-output true: The provider could not read its model's reply: malformed_tool_use"},
	{"bad redaction", reasoned(0, `"redactedContent":"!"`), "invalid-output true: The provider sent redacted reasoning that is not base64"},
	{"not JSON", "messageStart {", "invalid-output true: The provider sent an event that is not JSON: {"},
	{"throttled", textA + `throttlingException {"message":"Too many tokens, please wait before trying again."}`,
		"rate-limit true: Too many tokens, please wait before trying again."},
	{"overflow", `validationException {"message":"Input is too long for requested model."}`, "context-overflow false: Input is too long for requested model."},
	{"refused", `validationException {"Message":"no"}`, "invalid-request false: no"},
	{"model failed", `modelStreamErrorException {"message":"no","originalStatusCode":424}`, "internal true: no"},
	{"unavailable", `serviceUnavailableException {"message":"no"}`, "internal true: no"},
}

func TestConverseStreams(t *testing.T) {
	for _, tc := range converseScripts {
		if got := outcome(Converse, iotest.OneByteReader(strings.NewReader(frames(tc.script)))); got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
	}
}

func TestConverseFrames(t *testing.T) {
	whole := frames(textA + messageStop("end_turn"))
	for cut := range len(whole) {
		if got := outcome(Converse, strings.NewReader(whole[:cut])); got != unfinished {
			t.Errorf("cut after %d bytes: got %s", cut, got)
		}
	}
	const notBedrock = "invalid-output false: The provider's answer is not a Bedrock event stream; check its base URL"
	for name, tc := range map[string][2]string{
		"damaged":        {strings.Replace(whole, `"a"`, `"b"`, 1), "invalid-output true: The provider sent a damaged event"},
		"damaged header": {strings.Replace(whole, "type\x07", "type\x0b", 1), "invalid-output true: The provider sent a damaged event"},
		"too long":       {"\x01\x00\x00\x01\x00\x00\x00\x00", "output-limit false: The provider sent an event of more than 16777216 bytes"},
		"long headers":   {"\x00\x01\x00\x00\x00\x00\x80\x01", "invalid-output true: The provider sent an event with more than 32768 bytes of headers"},
		"error":          {frame("", ":message-type", "error", ":error-code", "ThrottlingException", ":error-message", "no"), "rate-limit true: no"},
		"web page":       {"<html><title>Sign in</title>", notBedrock + ". It says: Sign in"},
		"wrong path":     {`{"Output":{"__type":"UnknownOperationException"},"Version":"1.0"}`, notBedrock},
		"error with 200": {`{"message":"Rate limit"}`, "rate-limit true: Rate limit"},
	} {
		if got := outcome(Converse, strings.NewReader(tc[0])); !strings.HasPrefix(got, tc[1]) {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tc[1])
		}
	}
}

func TestConverseUsage(t *testing.T) {
	body := frames(messageStop("end_turn") +
		`metadata {"usage":{"inputTokens":5,"outputTokens":3,"cacheReadInputTokens":4,"cacheWriteInputTokens":1,"totalTokens":13}}`)
	e := &Endpoint{Price: Price{Input: 1e6, Output: 2e6, CacheRead: 3e6, CacheWrite: 4e6}}
	_, reply, err := decodeAs(Converse, e, strings.NewReader(body))
	if want := (session.Usage{Input: 5, Output: 3, CacheRead: 4, CacheWrite: 1, Cost: 5 + 6 + 12 + 4}); err != nil || reply.Usage != want {
		t.Errorf("got %+v and %v", reply.Usage, err)
	}
}

func FuzzDecodeConverse(f *testing.F) {
	for _, tc := range converseScripts {
		f.Add(tc.script, uint16(0))
		f.Add(tc.script, uint16(len(tc.script)))
	}
	f.Fuzz(func(t *testing.T, script string, damage uint16) {
		body := []byte(frames(script))
		if damage > 0 && len(body) > 0 {
			body[int(damage)%len(body)]++
		}
		e := &Endpoint{Protocol: Converse}
		deltas, reply, err := decodeAs(Converse, e, bytes.NewReader(body))
		if _, named := errors.AsType[*Error](err); err != nil && !named || err == nil && reply.Finish == "" {
			t.Fatalf("got %+v and %v", reply, err)
		}
		c := (&Client{}).NewConversation(e)
		c.Add(stepMessage(e, deltas, reply))
		req, _ := converseRequest(e, &Prompt{}, &c.history)
		if sent := bytes.Join(req.body, nil); !json.Valid(sent) || !utf8.Valid(sent) {
			t.Fatalf("sent %s", sent)
		}
	})
}

func bedrockPeer(t *testing.T, name string) peer {
	p := newPeer(t, Converse, "amazon-bedrock", name)
	p.Quirks = QuirksOf("amazon-bedrock", "amazon-bedrock", "", name)
	return p
}

func TestCachePointsKeepThePrefix(t *testing.T) {
	p := bedrockPeer(t, "us.anthropic.claude-sonnet-4-6")
	prompt := &Prompt{System: "s", Tools: []Tool{{Name: "read"}}}
	history := []session.Message{user("hi")}
	var cached string
	for i := range 4 {
		req, m := p.step(t, prompt, history...)
		spans := strings.Split(string(req.Body), cachePoint)
		if len(spans) != min(3+i, 4) || spans[len(spans)-1] != "]}]}" || i > 0 && spans[0]+spans[1] != cached {
			t.Fatalf("%s\nhas no cache point at its end or after\n%s", req.Body, cached)
		}
		cached, history = strings.Join(spans[:len(spans)-1], ""), append(history, m, user("steer"))
	}
}

func TestConverseHistoryFitsTheModel(t *testing.T) {
	pdf := session.File{Name: "dir/my  résumé.pdf", MIME: pdfType, Data: []byte("%")}
	history := []session.Message{
		user("", pdf),
		assistant(text("look"),
			called("a", "f", `{"":1,"n":[{"":"","big":12345678901234567890}]}`, &session.Result{Files: []session.File{pdf}}),
			called("b", "f", "{}", nil)),
		user("steer"),
	}
	const first, calls = "document text", "toolUse toolUse"
	for name, want := range map[string]string{
		"anthropic.claude-opus-5":   first + " cachePoint|text " + calls + "|toolResult+document toolResult+error text cachePoint",
		"anthropic.claude-3-haiku":  first + "|text " + calls + "|toolResult+document toolResult+error text",
		"qwen.qwen3-vl-235b-a22b":   first + "|text " + calls + "|toolResult toolResult document text text",
		"us.meta.llama4-scout-v1:0": first + "|" + calls + "|toolResult toolResult|text|document text text",
	} {
		req, _ := bedrockPeer(t, name).step(t, &Prompt{}, history...)
		var messages []string
		for _, m := range gjson.GetBytes(req.Body, "messages").Array() {
			var blocks []string
			for _, block := range m.Get("content").Array() {
				kind := block.Get("@keys.0").Str
				if extra := block.Get("toolResult.content.1.@keys.0").Str + block.Get("toolResult.status").Str; extra != "" {
					kind += "+" + extra
				}
				blocks = append(blocks, kind)
			}
			messages = append(messages, strings.Join(blocks, " "))
		}
		if got := strings.Join(messages, "|"); got != want || req.Messages[1].Calls[0].Arguments != `{"n":[{"big":12345678901234567890}]}` {
			t.Errorf("%s:\n got %s\nwant %s\nin %s", name, got, want, req.Body)
		}
	}
}

func TestConverseFieldsFindTheirPlace(t *testing.T) {
	const nova = `{"reasoningConfig":{"maxReasoningEffort":"high"}}`
	for _, tc := range []struct{ name, beta, body, want string }{
		{"m", "", `{"model":"x","messages":[]}`, `{"inferenceConfig":{"maxTokens":9}}`},
		{"m", "", `{"temperature":1,"top_p":0.5,"top_k":3,"inferenceConfig":{"maxTokens":7},"serviceTier":{"type":"flex"}}`,
			`{"additionalModelRequestFields":{"top_k":3},"inferenceConfig":{"maxTokens":7,"temperature":1,"topP":0.5},"serviceTier":{"type":"flex"}}`},
		{"m", "a, b", `{"thinking":1,"additionalModelRequestFields":{"thinking":2,"anthropic_beta":["b","c"]}}`,
			`{"additionalModelRequestFields":{"anthropic_beta":["a","b","c"],"thinking":2},"inferenceConfig":{"maxTokens":9}}`},
		{"amazon.nova-2-lite-v1:0", "", nova, `{"additionalModelRequestFields":` + nova + "}"},
	} {
		p := bedrockPeer(t, tc.name)
		p.MaxOutput, p.Headers, p.Body = 9, map[string]string{"Anthropic-Beta": tc.beta}, membersOf([]byte(tc.body))
		req, _ := p.step(t, &Prompt{}, user("hi"))
		if got, _, _ := strings.Cut(string(req.Body), `,"messages"`); got+"}" != tc.want {
			t.Errorf("got  %s}\nwant %s", got, tc.want)
		}
	}
}

func TestBareIDGivesWayToItsProfile(t *testing.T) {
	for profile, want := range map[string]string{"eu.m": "m eu.m eu.m", "gone.m": "m gone.m gone.m", "": "m m"} {
		asked := make(chan string, 8)
		e := serve(t, func(r *scripted.Request) scripted.Reply {
			asked <- r.Model
			if r.Model == "eu.m" {
				return scripted.Say("ok")
			}
			return scripted.Reply{Status: http.StatusBadRequest, Body: `{"message":"Invocation of model ID m with on-demand throughput isn’t supported."}`}
		})
		e.Protocol, e.Name, e.InferenceProfile = Converse, "m", profile
		client := NewClient()
		t.Cleanup(client.Close)
		c := client.NewConversation(e)
		var got []string
		for range 2 {
			if _, err := c.Stream(t.Context(), &Prompt{}, func(Delta) {}); (err == nil) != (profile == "eu.m") {
				t.Errorf("with %q: got %v", profile, err)
			}
		}
		for len(asked) > 0 {
			got = append(got, <-asked)
		}
		if strings.Join(got, " ") != want || e.Name != "m" {
			t.Errorf("with %q: asked for %q, want %s", profile, got, want)
		}
	}
}
