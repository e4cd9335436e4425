package model

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/troupe/troupe/actors/session"
)

const done = "data: [DONE]\n\n"

func event(data string) string { return "data: " + data + "\n\n" }
func delta(d string) string    { return event(`{"choices":[{"index":0,"delta":` + d + `}]}`) }
func say(text string) string   { return delta(`{"content":"` + text + `"}`) }
func finish(why string) string {
	return event(`{"choices":[{"index":0,"delta":{},"finish_reason":"` + why + `"}]}`)
}

// piece is a delta with one fragment of a call. The labels end in a comma.
func piece(labels, name, arguments string) string {
	return delta(fmt.Sprintf(`{"tool_calls":[{%s"function":{"name":%q,"arguments":%q}}]}`, labels, name, arguments))
}

func decode(body io.Reader) (deltas []Delta, reply Reply, err error) {
	reply, err = decodeChat(&Endpoint{}, body, func() {}, func(d Delta) { deltas = append(deltas, d) })
	return deltas, reply, err
}

var replies = []struct{ name, body, want string }{
	{"plain", say("") + say("a") + say("b") + finish("stop") + done, "a,b, stop"},
	{"other spelling", "\uFEFF: hi\r\rdata:{\"choices\":\rdata:[{\"delta\":{\"content\":\"a\"}}]}\r\n\r\n" + finish("stop"), "a, stop"},
	{"no last blank line", say("a") + strings.TrimSpace(finish("stop")), "a, stop"},
	{"noise", "data:\n\nevent: ping\ndata: x\n\nfoo: 1\n" + event(`{"choices":[],"error":null}`) + event(`{"error":{"code":0,"message":""}}`) + finish("stop"), " stop"},
	{"empty reply", finish("stop") + done, " stop"},
	{"reasoning_content", delta(`{"reasoning_content":"r","content":null}`) + say("a") + finish("length"), "reasoning_content:r,a, length"},
	{"reasoning twice", delta(`{"reasoning":"r","reasoning_content":"r"}`) + finish("stop"), "reasoning:r, stop"},
	{"content parts", delta(`{"content":[{"type":"text","text":"a"}]}`) + finish("new"), "a, unknown"},
	{"refusal", delta(`{"content":null,"refusal":"no"}`) + finish("content_filter"), "no, content-filter"},
	{"broken UTF-8", say("a\xff") + say(`\ud83d`) + finish("stop"), "a\uFFFD,\uFFFD, stop"},
	{"early finish", finish("stop") + say("a") + done, "a, stop"},
	{"calls with stop", piece(`"id":"a",`, "read", "{}") + finish("stop"), " tool-calls"},
	{"tool_calls with none", say("a") + finish("tool_calls"), "a, stop"},
	{"call cut by length", piece(`"id":"a",`, "read", "{") + finish("length"), " length"},
	{"message after deltas", say("a") + event(`{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]}`), "a, stop"},
	{"not streamed", "{\n \"choices\": [{\"message\": {\"content\": \"a\",\n\n\"tool_calls\":[{\"function\":{\"name\":\"read\",\"arguments\":{}}}]}}]\n}", "a, tool-calls"},
}

func TestReplies(t *testing.T) {
	for _, tc := range replies {
		t.Run(tc.name, func(t *testing.T) {
			deltas, reply, err := decode(strings.NewReader(tc.body))
			var got strings.Builder
			for _, d := range deltas {
				if d.Kind == session.ReasoningPart {
					got.WriteString(d.Field + ":")
				}
				got.WriteString(d.Text + ",")
			}
			if got := got.String() + " " + string(reply.Finish); err != nil || got != tc.want {
				t.Errorf("got %q and %v, want %q", got, err, tc.want)
			}
		})
	}
}

const (
	at0, at1   = `"index":0,`, `"index":1,`
	idA, idB   = `"id":"a",`, `"id":"b",`
	argX, argY = `{"x":1}`, `{"y":2}`
)

// In want, ? stands for a minted id.
var labellings = []struct{ name, body, want string }{
	{"later labels empty, null or absent",
		piece(at0+idA, "f", "") + piece(at0+`"id":"",`, "", `{"x"`) +
			delta(`{"tool_calls":[{"index":null,"id":null,"function":{"name":null,"arguments":":1"}}]}`) +
			delta(`{"tool_calls":[{"function":{"arguments":"}"}}]}`), `a f {"x":1};`},
	{"labels repeated", piece(at0+idA, "f", `{"x":`) + piece(at0+idA, "f", `{}}`) + piece(at0+idA, "f", ""), `a f {"x":{}};`},
	{"interleaved by index", piece(at0+idA, "f", "{") + piece(at1+idB, "f", "{") + piece(at0, "", `"x":1}`) + piece(at1, "", `"y":2}`), `a f {"x":1};b f {"y":2};`},
	{"interleaved by id", piece(idA, "f", "{") + piece(idB, "f", "{") + piece(idA, "", `"x":1}`) + piece(idB, "", `"y":2}`), `a f {"x":1};b f {"y":2};`},
	{"ids and no index", piece(idA, "f", argX) + piece(idB, "f", argX), `a f {"x":1};b f {"x":1};`},
	{"index always 0", piece(at0+idA, "f", "") + piece(at0, "", argX) + piece(at0+idB, "f", "") + piece(at0, "", argY), `a f {"x":1};b f {"y":2};`},
	{"index and no ids", piece(at0, "f", argX) + piece(at1, "f", argX), `? f {"x":1};? f {"x":1};`},
	{"no labels", piece("", "f", argX) + piece("", "f", "") + piece("", "", argY) + piece("", "g", "{}"), `? f {"x":1};? f {"y":2};? g {};`},
	{"one id, two indexes", piece(at0+idA, "f", argX) + piece(at1+idA, "f", argX), `a f {"x":1};? f {"x":1};`},
	{"one id, one index", piece(at0+idA, "f", argX) + piece(at0+idA, "f", argY), `a f {"x":1};? f {"y":2};`},
	{"a new id on each piece", piece(at0+idA, "f", "{") + piece(at0+idB, "", `"x"`) + piece(at0+`"id":"c",`, "f", ":1}"), `a f {"x":1};`},
	{"a new index on each piece", piece(at0+idA, "f", "") + piece(at1, "", argX), `a f {"x":1};`},
	{"late name", piece(at0, "", "{") + piece(at0+idA, "f", "}"), `a f {};`},
	{"name in pieces", piece(at0+idA, "re", "") + piece(at0, "ad", argX), `a read {"x":1};`},
	{"whole call repeated", piece(at0+idA, "f", argX) + piece(at0+idA, "f", argX), `a f {"x":1};`},
	{"placeholder", piece(at0+idA, "f", "{}") + piece(at0, "", argX), `a f {"x":1};`},
	{"braces in a string", piece(idA, "f", `{"x":"\"}`) + piece("", "", `{"}`), `a f {"x":"\"}{"};`},
	{"broken arguments are kept", piece(idA, "f", `{"a":`) + piece(idB, "f", ""), `a f {"a":;b f ;`},
	{"arguments as an object", delta(`{"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"x":1}}}]}`), `a f {"x":1};`},
	{"empty fragments", piece(at0, "", "") + delta(`{"tool_calls":null}`), ``},
}

func TestCallsAreToldApart(t *testing.T) {
	for _, tc := range labellings {
		t.Run(tc.name, func(t *testing.T) {
			_, reply, err := decode(strings.NewReader(tc.body + finish("tool_calls")))
			var got strings.Builder
			for _, c := range reply.Calls {
				if strings.HasPrefix(c.ID, "call_") {
					c.ID = "?"
				}
				fmt.Fprintf(&got, "%s %s %s;", c.ID, c.Tool, c.Arguments)
			}
			if err != nil || got.String() != tc.want {
				t.Errorf("got %s and %v, want %s", &got, err, tc.want)
			}
		})
	}
}

func TestReplyLimits(t *testing.T) {
	mebibyte := strings.Repeat("x", 1<<20)
	for _, tc := range []struct{ name, full, more string }{
		{"calls", strings.Repeat(piece("", "f", argX), maxCalls), piece("", "f", argX)},
		{"content", strings.Repeat(say(mebibyte), maxContent>>20), piece("", "", "{")},
		{"line", say(mebibyte), say(mebibyte + mebibyte)},
	} {
		t.Run(tc.name, func(t *testing.T) {
			run := func(body string) error {
				_, err := decodeChat(&Endpoint{MaxLine: 2 << 20}, strings.NewReader(body+finish("stop")), func() {}, func(Delta) {})
				return err
			}
			if err := run(tc.full); err != nil {
				t.Errorf("at the limit: %v", err)
			}
			wantFailure(t, run(tc.full+tc.more), FailureOutputLimit, false, "")
		})
	}
}

func TestAbsurdNesting(t *testing.T) {
	_, _, err := decode(strings.NewReader(event(strings.Repeat("[", 1<<17) + strings.Repeat("]", 1<<17))))
	wantFailure(t, err, FailureInvalidOutput, true, "not JSON")
}

func TestUsage(t *testing.T) {
	price := Price{Input: 1e6, Output: 2e6, CacheRead: 3e6, CacheWrite: 4e6}
	for usage, want := range map[string]session.Usage{
		`null`: {},
		`{"prompt_tokens":10,"completion_tokens":5,"total_tokens":15,"prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":1},"completion_tokens_details":{"reasoning_tokens":2}}`: {
			Input: 5, Output: 3, Reasoning: 2, CacheRead: 4, CacheWrite: 1, Cost: 5 + 10 + 12 + 4},
		`{"prompt_tokens":10,"completion_tokens":5,"total_tokens":17,"completion_tokens_details":{"reasoning_tokens":2}}`: {
			Input: 10, Output: 5, Reasoning: 2, Cost: 24},
		`{"prompt_tokens":10,"prompt_cache_hit_tokens":4,"cost":0.5}`: {Input: 6, CacheRead: 4, Cost: 0.5},
		`{"prompt_tokens":-1,"completion_tokens":1e99,"cost":1e999}`:  {Output: maxCount, Cost: maxCount},
	} {
		report := event(`{"choices":[],"usage":` + usage + `}`)
		body := strings.NewReader(report + finish("stop") + report + event(`{"usage":null}`))
		reply, err := decodeChat(&Endpoint{Price: price}, body, func() {}, nil)
		if err != nil || reply.Usage != want {
			t.Errorf("%s: got %+v and %v, want %+v", usage, reply.Usage, err, want)
		}
	}
}

func FuzzDecodeChat(f *testing.F) {
	for _, tc := range replies {
		f.Add(tc.body)
	}
	for _, tc := range labellings {
		f.Add(tc.body + finish("stop"))
	}
	for _, tc := range failures {
		f.Add(tc.body)
	}
	f.Fuzz(func(t *testing.T, body string) {
		deltas, reply, err := decode(strings.NewReader(body))
		splitDeltas, split, splitErr := decode(iotest.OneByteReader(strings.NewReader(body)))
		if !cmp.Equal(deltas, splitDeltas) || !cmp.Equal(err, splitErr) || len(reply.Calls) != len(split.Calls) {
			t.Fatalf("whole: %v %v %v\nsplit: %v %v %v", deltas, reply, err, splitDeltas, split, splitErr)
		}
		for _, d := range deltas {
			if d.Text == "" || !utf8.ValidString(d.Text) {
				t.Errorf("delta %q", d.Text)
			}
		}
		if _, named := errors.AsType[*Error](err); err != nil && !named || err == nil && reply.Finish == "" {
			t.Errorf("got %+v and %v", reply, err)
		}
		if _, err := json.Marshal(reply); err != nil {
			t.Error(err)
		}
		seen := map[string]bool{"": true}
		for _, c := range reply.Calls {
			if seen[c.ID] || !utf8.ValidString(c.ID+c.Tool+c.Arguments) {
				t.Errorf("calls %q", reply.Calls)
			}
			seen[c.ID] = true
		}
	})
}

func BenchmarkDecode50Deltas(b *testing.B) {
	body := strings.Repeat(event(`{"id":"chatcmpl-123","object":"chat.completion.chunk","created":1700000000,"model":"m",`+
		`"choices":[{"index":0,"delta":{"content":"word "},"finish_reason":null}]}`), 50) + finish("stop") + done
	b.ReportAllocs()
	for b.Loop() {
		if _, err := decodeChat(&Endpoint{}, strings.NewReader(body), func() {}, func(Delta) {}); err != nil {
			b.Fatal(err)
		}
	}
}
