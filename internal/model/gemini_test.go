package model

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

func geminiChunk(parts, members string) string {
	return `{"candidates":[{"content":{"role":"model","parts":[` + parts + `]}` + members + `}]}`
}

func geminiParts(parts string) string { return event(geminiChunk(parts, "")) }

func geminiEnd(reason string) string {
	return event(geminiChunk(`{"text":""}`, `,"finishReason":"`+reason+`"`))
}

var geminiStreams = []streamCase{
	{"thoughts", Gemini, geminiParts(`{"text":"h","thought":true}`) + geminiParts(`{"text":"m","thought":true},{"text":"a"}`) +
		geminiParts(`{"text":"b"}`) + event(geminiChunk(`{"text":"","thoughtSignature":"s"}`, `,"finishReason":"STOP"`)),
		`r:hm|t:ab{"thoughtSignature":"s"}|stop`},
	{"only a signature", Gemini, geminiParts(`{"thoughtSignature":"x"},{"thought":true,"thoughtSignature":"s"},{"text":"a"}`) + geminiEnd("STOP"),
		`r:{"thoughtSignature":"s"}|t:a|stop`},
	{"parallel calls", Gemini, geminiParts(`{"functionCall":{"id":"a","name":"f","args":{"x":1}},"thoughtSignature":"s"}`) +
		geminiParts(`{"functionCall":{"id":"a","name":"g"}}`) + geminiEnd("STOP"),
		`a f {"x":1}{"functionCallId":"a","thoughtSignature":"s"}|? g {}{}|tool-calls`},
	{"equal calls without ids", Gemini, geminiParts(`{"functionCall":{"id":null,"name":"f","args":null}},{"functionCall":{"name":"f","args":{}}}`) + geminiEnd("STOP"),
		`? f {}{"functionCallId":""}|? f {}{"functionCallId":""}|tool-calls`},
	{"other parts", Gemini, geminiParts(`{"inlineData":{"data":"AA=="}},{"executableCode":{}},{"text":"a","thought":null}`) + geminiEnd("STOP"), "t:a|stop"},
	{"a list", Gemini, "[" + geminiChunk(`{"text":"a"}`, "") + ",\n" + geminiChunk(`{"text":"b"}`, `,"finishReason":"STOP"`) + "]", "t:ab|stop"},
	{"no content", Gemini, event(`{"candidates":[{"finishReason":"STOP"}]}`), "stop"},
	{"length", Gemini, geminiParts(`{"text":"a"}`) + geminiEnd("MAX_TOKENS"), "t:a|length"},
	{"split by the provider", Gemini, geminiParts(`{"text":"a"}`) + geminiEnd("CONTINUATION"), "t:a|length"},
	{"recitation", Gemini, geminiEnd("RECITATION"), "content-filter"},
	{"cut", Gemini, geminiParts(`{"functionCall":{"name":"f"}}`) + geminiEnd("FINISH_REASON_UNSPECIFIED"), unfinished},
	{"malformed call", Gemini, event(`{"candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL","finishMessage":"print(f("}]}`),
		"invalid-output true: The model's reply could not be used (MALFORMED_FUNCTION_CALL). print(f("},
	{"broken off", Gemini, geminiParts(`{"text":"a"}`) + geminiEnd("OTHER"), "invalid-output true: The model's reply could not be used (OTHER). "},
	{"blocked", Gemini, event(`{"promptFeedback":{"blockReason":"PROHIBITED_CONTENT","blockReasonMessage":"No."}}`),
		"content-filter false: The provider blocked the prompt (PROHIBITED_CONTENT). No."},
	{"rated", Gemini, event(`{"promptFeedback":{"safetyRatings":[]}}`) + geminiEnd("STOP"), "stop"},
	{"overloaded", Gemini, geminiParts(`{"text":"a"}`) + "{\n\"error\":{\"code\":503,\"message\":\"busy\",\"status\":\"UNAVAILABLE\"}\n}\n", "internal true: busy"},
	{"exhausted", Gemini, event(`{"error":{"code":429,"message":"Resource exhausted.","status":"RESOURCE_EXHAUSTED"}}`), "rate-limit true: Resource exhausted."},
}

func TestGeminiUsage(t *testing.T) {
	e := &Endpoint{Price: Price{Input: 1e6, Output: 2e6, CacheRead: 1e5}}
	want := session.Usage{Input: 7, Output: 3, Reasoning: 2, CacheRead: 10, Cost: 18}
	const common = `"promptTokenCount":16,"toolUsePromptTokenCount":1,"cachedContentTokenCount":10,"thoughtsTokenCount":2,`
	for _, rest := range []string{`"candidatesTokenCount":3,"totalTokenCount":22`, `"candidatesTokenCount":5,"totalTokenCount":22`, `"candidatesTokenCount":3`} {
		body := event(`{"usageMetadata":{"promptTokenCount":1}}`) + geminiEnd("STOP") +
			event(`{"usageMetadata":{`+common+rest+`}}`) + event(`{"usageMetadata":{"trafficType":"ON_DEMAND"}}`)
		if _, reply, err := decodeAs(Gemini, e, strings.NewReader(body)); err != nil || reply.Usage != want {
			t.Errorf("%s: got %+v and %v", rest, reply.Usage, err)
		}
	}
}

func TestGeminiLimits(t *testing.T) {
	for each, times := range map[string]int{`{"functionCall":{"name":"f"}}`: maxCalls, `{"text":"h","thought":true},{"text":"a"}`: maxBlocks / 2} {
		full := strings.Repeat(geminiParts(each), times)
		if _, _, err := decodeAs(Gemini, &Endpoint{}, strings.NewReader(full+geminiEnd("STOP"))); err != nil {
			t.Errorf("at the limit: %v", err)
		}
		_, _, err := decodeAs(Gemini, &Endpoint{}, strings.NewReader(full+geminiParts(each)+geminiEnd("STOP")))
		wantFailure(t, err, FailureOutputLimit, false, "")
	}
}

func TestGeminiCallsAndResults(t *testing.T) {
	image := &session.Result{Output: []string{"seen"}, Files: []session.File{{Name: "a.png", MIME: "image/png", Data: []byte("PNG")}}}
	failed := &session.Result{Failure: &session.Failure{Message: "no"}}
	const skip, inline = `"skip_thought_signature_validator"`, `{"inlineData":{"mimeType":"image/png","data":"UE5H"}}`
	for _, tc := range []struct{ name, model, first, second, want string }{
		{"own", "gemini-3", `{"functionCallId":"x:1","thoughtSignature":"s"}`, `{"functionCallId":"y"}`, `[["x:1","y"],["s"],["x:1","y"],[` + inline + `]]`},
		{"own without ids", "gemini-3", `{"functionCallId":"","thoughtSignature":"s"}`, `{"functionCallId":""}`, `[[],["s"],[],[` + inline + `]]`},
		{"foreign", "gemini-3", "", "", `[["a","b"],[` + skip + "," + skip + `],["a","b"],[` + inline + `]]`},
		{"foreign, for an old model", "gemini-2.5-pro", "", "", `[[],[` + skip + "," + skip + `],[],` + inline + `]`},
	} {
		e := &Endpoint{Protocol: Gemini, Name: tc.model, Quirks: QuirksOf("google", "p", "", tc.model)}
		first, second := called("a", "f", "{}", image), called("b", "g", "{}", failed)
		first.Call.Native, second.Call.Native = tc.first, tc.second
		m := assistant(first, second)
		e.Ref = m.Model
		c := NewClient().NewConversation(e)
		for _, m := range []session.Message{user("hi"), m, user("steer")} {
			c.Add(m)
		}
		turns := gjson.Parse("[" + string(c.history.bytes[1:]) + "]")
		got := turns.Get("[1.parts.#.functionCall.id,1.parts.#.thoughtSignature,2.parts.#.functionResponse.id," +
			"2.parts.0.functionResponse.parts,3.parts.#(inlineData)]").Raw
		if got != tc.want {
			t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
		}
		if got := turns.Get("2.parts.[#,#.functionResponse.response]").Raw; got != `[2,[{"output":"seen"},{"error":"no"}]]` {
			t.Errorf("%s: the turn of results has %s", tc.name, got)
		}
	}
}

func TestRefusedSignaturesAreReplaced(t *testing.T) {
	p := newPeer(t, Gemini, "p", "m")
	_, m := p.step(t, &Prompt{}, user("hi"))
	p.Name = "other" // It signs in another way.
	if err := ask(t, p.Endpoint, &Prompt{}, user("hi"), m, m); err != nil {
		t.Fatal(err)
	}
	if req := <-p.requests; strings.Count(string(req.Body), skipSignature) != 2 || req.Step() != 2 {
		t.Errorf("got %s", req.Body)
	}
}

func TestGeminiSettings(t *testing.T) {
	p := newPeer(t, Gemini, "p", "m")
	p.APIKey, p.MaxOutput = "key", 9
	p.Body = map[string]json.RawMessage{"generationConfig": []byte(`{"temperature":2,"topK":3}`), "labels": []byte(`{}`)}
	req, _ := p.step(t, &Prompt{
		Tools: []Tool{{Name: "1f"}, {Name: "_1f"}, {Name: "_f"}}, NoCalls: true,
		Body: map[string]json.RawMessage{"temperature": []byte("1"), "top_p": []byte("0.5")},
	}, user("hi"))
	got := gjson.GetBytes(req.Body, "[generationConfig,toolConfig.functionCallingConfig.mode,labels]").Raw
	if got != `[{"maxOutputTokens":9,"temperature":1,"topK":3,"topP":0.5},"NONE",{}]` || req.Header.Get("X-Goog-Api-Key") != "key" {
		t.Errorf("got %s and %v", got, req.Header)
	}
	if got := strings.Join(req.Tools, " "); got != "_1f __1f _f" {
		t.Errorf("got the tools %s", got)
	}
}

// A client chooses the model's name, which must not lead the credentials to another path.
func TestNamesInPaths(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.RequestURI+";", http.StatusNotFound)
	}))
	defer server.Close()
	for _, tc := range []struct {
		protocol   Protocol
		name, want string
	}{
		{Gemini, "m", "/a%2Fb/models/m:streamGenerateContent?k=v&alt=sse;"},
		{Gemini, "tunedModels/m", "/a%2Fb/tunedModels/m:stream"},
		{Gemini, "models/../m?", "/a%2Fb/models/..%2Fm%3F:stream"},
		{Messages, "../m@1", "/a%2Fb/..%2Fm@1:streamRawPredict?k=v;"},
		{Chat, "m", "/a%2Fb/m:streamRawPredict?k=v;"},
	} {
		e := &Endpoint{Protocol: tc.protocol, Name: tc.name, BaseURL: server.URL + "/a%2Fb/?k=v"}
		e.Quirks.RawPredict = tc.protocol != Gemini
		wantFailure(t, ask(t, e, &Prompt{}, user("hi")), FailureInvalidRequest, false, tc.want)
	}
}
