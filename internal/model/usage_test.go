package model

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestAReplyWithoutUsageIsStillCharged(t *testing.T) {
	tokens := func(n int) string { return strings.Repeat("x", n*bytesPerToken) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"choices":[{"message":{"content":%q},"finish_reason":"stop"}]}`, tokens(7))
	}))
	defer server.Close()
	client := NewClient()
	defer client.Close()
	c := client.NewConversation(&Endpoint{Name: "m", BaseURL: server.URL, Price: Price{Output: 1e6}})
	c.Add(user(tokens(50)))

	reply, err := c.Stream(t.Context(), &Prompt{System: tokens(100)}, func(Delta) {})
	want := session.Usage{Input: int64(100 + c.Tokens()), Output: 7, Cost: 7}
	if err != nil || reply.Usage != want {
		t.Errorf("got %+v and %v, want %+v", reply.Usage, err, want)
	}
}

func TestTrueCost(t *testing.T) {
	e := &Endpoint{Price: Price{Input: 1e6, Output: 10e6, CacheRead: 0.5e6, CacheWrite: 2e6}}
	for members, want := range map[string]session.Usage{
		`"total_tokens":110`: {Input: 100, Output: 10, Cost: 200},
		`"total_tokens":160`: {Input: 100, Output: 10, Reasoning: 50, Cost: 700},
		`"total_tokens":110,"completion_tokens_details":{"reasoning_tokens":4}`: {Input: 100, Output: 6, Reasoning: 4, Cost: 200},
		`"total_tokens":114,"completion_tokens_details":{"reasoning_tokens":4}`: {Input: 100, Output: 10, Reasoning: 4, Cost: 240},
		`"total_tokens":160,"prompt_tokens_details":{"cached_tokens":20}`:       {Input: 80, CacheRead: 20, Output: 10, Reasoning: 50, Cost: 690},
		`"total_tokens":510,"cache_read_input_tokens":400`:                      {Input: 100, CacheRead: 400, Output: 10, Cost: 400},
		`"prompt_token_details":{"cached_tokens":40}`:                           {Input: 60, CacheRead: 40, Output: 10, Cost: 180},
		`"cached_tokens":40`: {Input: 60, CacheRead: 40, Output: 10, Cost: 180},
		`"cost":1,"is_byok":true,"cost_details":{"upstream_inference_cost":20}`: {Input: 100, Output: 10, Cost: 21},
		`"cost":0,"is_byok":true,"cost_details":{"upstream_inference_cost":20}`: {Input: 100, Output: 10, Cost: 20},
		`"cost":1,"is_byok":false,"cost_details":{"upstream_inference_cost":1}`: {Input: 100, Output: 10, Cost: 1},
		`"cost":1,"is_byok":true`:  {Input: 100, Output: 10, Cost: 201},
		`"cost_in_usd_ticks":3e10`: {Input: 100, Output: 10, Cost: 3},
	} {
		usage := `"usage":{"prompt_tokens":100,"completion_tokens":10,` + members + "}"
		for _, last := range []string{`{"choices":[],` + usage + `}`, `{"choices":[{` + usage + `}]}`} {
			reply, err := decodeChat(e, strings.NewReader(finish("stop")+event(last)), func() {}, func(Delta) {})
			if err != nil || reply.Usage != want {
				t.Errorf("%s: got %+v and %v, want %+v", last, reply.Usage, err, want)
			}
		}
	}
}

func TestAFailedAttemptHasItsCost(t *testing.T) {
	const output = "12345678"
	for protocol, stream := range map[Protocol]string{
		Chat: say(output) + event(`{"usage":{"prompt_tokens":100}}`),
		Messages: typed("message_start", `"message":{"usage":{"input_tokens":100,"output_tokens":1}}`) +
			begin(0, `"text","text":"`+output+`"`),
		Responses: typed("response.failed", `"response":{"usage":{"input_tokens":100,"output_tokens":2}}`),
	} {
		r := record(t, "p/m", stream)
		r.endpoint.Protocol = protocol
		r.endpoint.Price = Price{Input: 1e6, Output: 10e6}
		reply, err := r.Stream(t.Context(), &Prompt{}, func(Delta) {})
		if want := (session.Usage{Input: 100, Output: 2, Cost: 120}); err == nil || reply.Usage != want {
			t.Errorf("protocol %d: got %+v and %v", protocol, reply.Usage, err)
		}
	}
}

func TestAnAttemptCutBeforeItsUsageIsEstimated(t *testing.T) {
	r := record(t, "p/m", say("12345678"), refusal("no"))
	r.endpoint.Price = Price{CacheRead: 1e6, Output: 10e6}
	earlier := assistant(text("a"))
	earlier.Model = r.endpoint.Ref
	earlier.Usage = session.Usage{Input: 1, CacheWrite: 4}
	r.Set([]session.Message{user("hi"), earlier, user("more")})
	cut := session.Usage{Input: int64(r.Tokens()) - 5, CacheRead: 5, Output: 2, Cost: 25}
	for _, want := range []session.Usage{cut, {}} {
		reply, err := r.Stream(t.Context(), &Prompt{}, func(Delta) {})
		if err == nil || reply.Usage != want {
			t.Errorf("got %+v and %v, want %+v", reply.Usage, err, want)
		}
	}
}

func TestGatewayReportsItsBill(t *testing.T) {
	const usage = `"usage":{"input_tokens":7,"prompt_tokens":7}`
	for gateway, want := range map[string]float64{
		`"cost":"0.25","marketCost":"0.5"`: 0.25, `"cost":"0","marketCost":"0.5"`: 0.5, `"cost":"NaN"`: 7, `"cost":"1e99"`: maxCount,
	} {
		bill := `"provider_metadata":{"gateway":{` + gateway + "}}"
		for protocol, body := range map[Protocol]string{
			Chat:      delta("{"+bill+"}") + finish("stop") + event(`{"choices":[],`+usage+"}"),
			Messages:  typed("message_delta", `"delta":{"stop_reason":"end_turn"},`+usage+","+bill),
			Responses: ended("completed", usage+","+bill),
		} {
			_, reply, err := decodeAs(protocol, &Endpoint{Price: Price{Input: 1e6}}, strings.NewReader(body))
			if err != nil || reply.Usage.Cost != want {
				t.Errorf("%s in protocol %d: got %v and %v, want %v", gateway, protocol, reply.Usage.Cost, err, want)
			}
		}
	}
}
