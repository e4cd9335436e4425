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
