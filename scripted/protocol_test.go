package scripted_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
)

func wantRefusals(t *testing.T, path, head string, cases map[string]string) {
	t.Helper()
	for body, want := range cases {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, path, strings.NewReader(head+body+"]}"))
		r.Header.Set("Anthropic-Version", "2023-06-01")
		scripted.Handler(func(*scripted.Request) scripted.Reply { return scripted.Say("ok") }).ServeHTTP(w, r)
		if (w.Code == http.StatusOK) != (want == "") || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%s\ngot %d %s, want %q", body, w.Code, w.Body, want)
		}
	}
}

func TestMalformedMessagesAreRefused(t *testing.T) {
	user := func(blocks string) string { return `{"role":"user","content":[` + blocks + `]}` }
	const text, cached = `{"type":"text","text":"a"}`, `{"type":"text","text":"a","cache_control":{}},`
	const use, result = `{"type":"tool_use","id":"a","name":"f","input":{}}`, `{"type":"tool_result","tool_use_id":"a","content":"r"}`
	hi := user(text)
	turn := func(said, answer string) string {
		return `,{"role":"assistant","content":[` + said + `]},` + user(answer)
	}
	wantRefusals(t, "/v1/messages", `{"model":"m","max_tokens":9,"tools":[{"name":"f"}],"messages":[`, map[string]string{
		hi + turn(use, result+","+text):            "",
		hi + "," + hi:                              "alternate",
		hi + `,{"role":"assistant","content":"a"}`: "last message",
		user(""):                                                                     "empty",
		user(`{"type":"text","text":" "}`):                                           "blank",
		user(strings.Repeat(cached, 4) + text):                                       "",
		user(strings.Repeat(cached, 5) + text):                                       "cache_control",
		hi + turn(use, text+","+result):                                              "no result right after",
		hi + turn(text, result):                                                      "no open call",
		hi + turn(use, result) + turn(use, result):                                   "unique",
		hi + turn(strings.Replace(use, `"a"`, `"a:0"`, 1), result):                   "match",
		hi + turn(`{"type":"thinking","thinking":"hm"},`+text, text):                 "signature",
		hi + turn(`{"type":"thinking","thinking":"hm","signature":"x"},`+text, text): "signature",
	})
	wantRefusals(t, "/v1/messages", `{"model":"m","messages":[`, map[string]string{hi: "max_tokens"})
	wantRefusals(t, "/v1/messages", `{"model":"m","max_tokens":9,"messages":[`, map[string]string{hi + turn(use, result): "need tools"})
}

func TestMalformedResponsesAreRefused(t *testing.T) {
	const call, output = `,{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}`, `,{"type":"function_call_output","call_id":"a","output":"r"}`
	wantRefusals(t, "/v1/responses", `{"model":"m","input":[{"role":"user","content":"hi"}`, map[string]string{
		call + output: "",
		call:          "no result",
		output:        "no open call",
		strings.ReplaceAll(call+output, `"a"`, `"`+strings.Repeat("a", 65)+`"`):            "longer",
		`,{"type":"reasoning","id":"rs_1","summary":[]}` + call + output:                   "encrypted content",
		`,{"type":"reasoning","summary":[],"encrypted_content":"altered"}` + call + output: "encrypted content",
		`,{"role":"assistant","content":[{"type":"input_text","text":"a"}]}`:               "output_text",
	})
}

func TestMalformedContentsAreRefused(t *testing.T) {
	turn := func(role, parts string) string { return `,{"role":"` + role + `","parts":[` + parts + `]}` }
	const text, unsigned = `{"text":"a"}`, `{"functionCall":{"name":"f"}}`
	const call = `{"functionCall":{"name":"f"},"thoughtSignature":"skip_thought_signature_validator"}`
	const result = `{"functionResponse":{"name":"f","response":{}}}`
	wantRefusals(t, "/v1/models/m:generateContent", `{"contents":[`+turn("user", text)[1:], map[string]string{
		turn("model", call+","+unsigned) + turn("user", result+","+result):         "",
		turn("model", call+","+unsigned) + strings.Repeat(turn("user", result), 2): "must equal",
		turn("model", call) + turn("user", result+","+text):                        "must equal",
		turn("model", unsigned) + turn("user", result):                             "missing a thought_signature",
		turn("model", `{"text":"a","thoughtSignature":"x"}`) + turn("user", text):  "corrupted",
		turn("model", call) + turn("user", text):                                   "no result",
		turn("model", text) + turn("model", call):                                  "after one",
		turn("model", text): "last turn",
		turn("user", ""):    "empty",
		`],"stream":[`:      "unknown name",
	})
	wantRefusals(t, "/v1/m:streamRawPredict", `{"model":"m","messages":[`, map[string]string{"": "not permitted"})
}
