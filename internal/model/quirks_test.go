package model

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
)

// A recorder is a chat server that keeps its requests. It answers with the next of its
// replies, which is an error if it is bare JSON, and with "ok" once they are used up.
type recorder struct {
	*Conversation
	replies chan string
	bodies  chan gjson.Result
	headers chan http.Header
}

// record begins a conversation with ref, as in "provider/model", at an address that says nothing.
func record(t *testing.T, ref string, replies ...string) *recorder {
	const room = 16
	r := &recorder{replies: make(chan string, room), bodies: make(chan gjson.Result, room), headers: make(chan http.Header, room)}
	for _, reply := range replies {
		r.replies <- reply
	}
	close(r.replies)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		if !json.Valid(body) {
			t.Errorf("not JSON: %s", body)
		}
		r.bodies <- gjson.ParseBytes(body)
		r.headers <- req.Header
		reply, ok := <-r.replies
		if !ok {
			reply = say("ok") + finish("stop") + done
		} else if reply[0] == '{' {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, reply)
	}))
	t.Cleanup(server.Close)
	client := NewClient()
	t.Cleanup(client.Close)
	provider, name, _ := strings.Cut(ref, "/")
	r.Conversation = client.NewConversation(&Endpoint{
		Ref: session.ModelRef{Provider: provider, ID: name}, Name: name, BaseURL: server.URL,
		Quirks: QuirksOf("openai-compatible", provider, server.URL, name),
	})
	r.SessionID = "ses_1"
	return r
}

// step adds messages and the model's reply to them. It returns the request that succeeded, and the reply.
func (r *recorder) step(t *testing.T, p *Prompt, messages ...session.Message) (body gjson.Result, m session.Message) {
	t.Helper()
	for _, m := range messages {
		r.Add(m)
	}
	var deltas []Delta
	reply, err := r.Stream(t.Context(), p, func(d Delta) { deltas = append(deltas, d) })
	if err != nil {
		t.Fatal(err)
	}
	for len(r.bodies) > 0 {
		body = <-r.bodies
	}
	m = stepMessage(r.endpoint, deltas, reply)
	r.Add(m)
	return body, m
}

func chatDelta(delta string) string { return event(`{"choices":[{"delta":` + delta + `}]}`) }

func refusal(message string) string { return fmt.Sprintf(`{"error":{"message":%q}}`, message) }

func wantJSON(t *testing.T, body gjson.Result, path, want string) {
	t.Helper()
	if got := body.Get(path).Raw; got != want {
		t.Errorf("%s is %s, want %s\nin %s", path, got, want, body.Raw)
	}
}

func TestRowsFindAServiceByAnySign(t *testing.T) {
	for _, tc := range []struct {
		pkg, id, url, header string
	}{
		{"openrouter", "mine", "http://127.0.0.1", "X-Session-Id"},
		{"openai-compatible", "My-OpenRouter", "http://127.0.0.1", "X-Session-Id"},
		{"openai-compatible", "mine", "https://proxy.example/v1/openrouter", "X-Session-Id"},
		{"anthropic", "mine", "https://opencode.ai/zen/go/v1", "X-Opencode-Session"},
		{"openai-compatible", "maxai", "https://openrouter:key@example.com/?openrouter", ""},
	} {
		if got := QuirksOf(tc.pkg, tc.id, tc.url, "m").SessionHeader; got != tc.header {
			t.Errorf("%+v: got %q", tc, got)
		}
	}
}

func TestTheSessionIsNamed(t *testing.T) {
	for ref, want := range map[string]string{"opencode-go/m": "ses_1 ", "moonshotai/m": " ses_1", "local/m": " "} {
		r := record(t, ref)
		body, _ := r.step(t, &Prompt{}, user("hi"))
		if got := (<-r.headers).Get("X-Opencode-Session") + " " + body.Get(cacheKeyField).Str; got != want {
			t.Errorf("%s got %q, want %q", ref, got, want)
		}
	}
	responses := Conversation{SessionID: "ses_1"}
	if got := responses.withFields(&Endpoint{Protocol: Responses}).Body[cacheKeyField]; string(got) != `"ses_1"` {
		t.Errorf("Responses got the key %s", got)
	}
	for _, id := range []string{"", "ses_é\n", strings.Repeat("a", maxSessionKey+1)} {
		c := Conversation{SessionID: id}
		first := c.sessionKey()
		if !regexp.MustCompile(`^\w{1,64}$`).MatchString(first) || c.sessionKey() != first {
			t.Errorf("%q became %q", id, first)
		}
	}
}

func TestChatBreakpointsKeepThePrefix(t *testing.T) {
	call := chatDelta(`{"reasoning_details":[{"type":"reasoning.encrypted","data":"x"}]}`) + piece(idA, "f", "{}") + finish("stop")
	r := record(t, "openrouter/anthropic/claude-sonnet-4.5", call, call, call, refusal("Invalid signature"))
	prompt := &Prompt{System: "s"}
	r.Add(user("hi"))
	var cached string
	for i := range 3 {
		body, _ := r.step(t, prompt)
		spans := strings.Split(body.Raw, breakpoint)
		if len(spans) != min(3+i, 4) || spans[len(spans)-1] != "}]}]}" || i > 0 && spans[0]+spans[1] != cached {
			t.Fatalf("%s\nhas no breakpoint at its end or after\n%s", body.Raw, cached)
		}
		cached = strings.Join(spans[:len(spans)-1], "")
	}
	body, _ := r.step(t, prompt)
	wantJSON(t, body, "messages.#.reasoning_details", "[]")
	wantJSON(t, body, "messages.7.content.0.cache_control.type", `"ephemeral"`)

	for ref, want := range map[string]bool{
		"openrouter/qwen/qwen3-max": true, "litellm/claude-opus-5": true, "ollama/qwen3": false, "openrouter/google/gemini-3-pro": false,
	} {
		if body, _ := record(t, ref).step(t, &Prompt{}, user("hi")); strings.Contains(body.Raw, breakpoint) != want {
			t.Errorf("%s got %s", ref, body.Raw)
		}
	}
}

func TestKimisDetailsLoseTheirIndex(t *testing.T) {
	summary := chatDelta(`{"reasoning_details":[{"type":"summary","summary":"s","index":0}]}`)
	rest := summary + summary + chatDelta(`{"reasoning_details":[{"type":"encrypted","encrypted":"e","index":1}]}`) + say("a") + finish("stop")
	for first, want := range map[string]string{chatDelta(`{"reasoning_content":"hm"}`): `"hm"`, "": `"ss"`} {
		r := record(t, "proxy/m", first+rest)
		r.step(t, &Prompt{}, user("hi"))
		body, _ := r.step(t, &Prompt{}, user("more"))
		wantJSON(t, body, "messages.1.[reasoning_content,reasoning_details]",
			`[`+want+`,[{"type":"summary","summary":"ss"},{"type":"encrypted","encrypted":"e"}]]`)
	}
	for ref, want := range map[string]string{"moonshotai/m": "", "openrouter/moonshotai/kimi-k3": "0"} {
		r := record(t, ref, chatDelta(`{"reasoning_details":[{"type":"reasoning.text","text":"t","index":0}]}`)+say("a")+finish("stop"))
		r.step(t, &Prompt{}, user("hi"))
		body, _ := r.step(t, &Prompt{}, user("more"))
		wantJSON(t, body, "messages.1.reasoning_details.0.index", want)
	}
}

func TestReasoningIsSentEvenIfEmpty(t *testing.T) {
	for ref, want := range map[string]string{
		"deepseek/m": `["",""]`, "proxy/DeepSeek-V4": `["",""]`, "groq/deepseek-r1": "[]", "mistral/deepseek-v4": "[]", "local/m": "[]",
	} {
		r := record(t, ref, piece(idA, "f", "{}")+finish("stop"))
		r.step(t, &Prompt{}, user("hi"), assistant(thought, called("x", "f", "{}", nil)))
		body, _ := r.step(t, &Prompt{})
		wantJSON(t, body, "messages.#.reasoning_content", want)
	}
}

func TestASwitchToMistral(t *testing.T) {
	for _, ref := range []string{"mistral/m", "vllm/Devstral-Small"} {
		body, _ := record(t, ref).step(t, &Prompt{}, assistant(text("first")), user("a"), user(`"b"`),
			assistant(thought, called("call_same_0", "f", "{}", nil), called("call_same_1", "f", "{}", nil)),
			user("c"), assistant(called("Abc123xyz", "f", "{}", nil)), assistant(text("d")), assistant(text("e")))
		wantJSON(t, body, "messages.#.role", `["user","assistant","user","assistant","tool","tool","assistant","user",`+
			`"assistant","tool","assistant","user","assistant","user"]`)
		wantJSON(t, body, "messages.2.content", `"a\n\n\"b\""`)
		ids := body.Get("messages.#.tool_call_id")
		wantJSON(t, body, "messages.#.tool_calls.#.id|@flatten", ids.Raw)
		if !regexp.MustCompile(`^\[("[a-z0-9]{9}",){2}"Abc123xyz"]$`).MatchString(ids.Raw) || ids.Get("0").Str == ids.Get("1").Str {
			t.Errorf("%s got the ids %s", ref, ids.Raw)
		}
	}
}

func TestMistralsChunks(t *testing.T) {
	r := record(t, "mistral/m", chatDelta(`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]}`)+say("a")+finish("stop"))
	_, m := r.step(t, &Prompt{}, user("hi", session.File{Name: "a.pdf", MIME: pdfType, Data: []byte("%PDF")}))
	m.Model.ID = "other"
	body, _ := r.step(t, &Prompt{}, user("b"), m, user("c"))
	wantJSON(t, body, "[stream_options,messages.0.content.1.type]", `["document_url"]`)
	wantJSON(t, body, "messages.1", `{"role":"assistant","content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"a"}]}`)
	wantJSON(t, body, "messages.3", `{"role":"assistant","content":"a"}`)
}

func TestIDsOfAGatewaysOtherModelAreRepaired(t *testing.T) {
	m := assistant(called("functions.read:0", "read", "{}", nil))
	m.Model.ID = "kimi"
	for ref, kept := range map[string]bool{"p/kimi": true, "p/claude": false} {
		if body, _ := record(t, ref).step(t, &Prompt{}, user("hi"), m); strings.Contains(body.Raw, "read:0") != kept {
			t.Errorf("%s got %s", ref, body.Raw)
		}
	}
}

func TestReasoningOfAGatewaysOtherModelNeedsAField(t *testing.T) {
	m := assistant(thought, text("a"))
	m.Model.ID = "glm"
	for ref, kept := range map[string]bool{"p/glm": true, "p/deepseek-v4": true, "p/mistral-large": false} {
		if body, _ := record(t, ref).step(t, &Prompt{}, user("hi"), m); strings.Contains(body.Raw, "reasoning") != kept {
			t.Errorf("%s got %s", ref, body.Raw)
		}
	}
}

func TestRefusedFieldsAreLeftOut(t *testing.T) {
	prompt := &Prompt{Body: map[string]json.RawMessage{"temperature": []byte("0.5"), "top_p": []byte("0.9")}}
	for _, tc := range []struct{ ref, refusal, want string }{
		{"p/gpt-4o", "", "[0.5,0.9]"},
		{"p/openai/o3-mini", "", "[]"},
		{"p/gpt-5.5", "", "[]"},
		{"moonshotai/kimi-k3", "", `["ses_1"]`},
		{"p/m", "Unsupported parameter: 'temperature' is not supported with this model.", "[0.9]"},
		{"p/m", "`temperature` and `top_p` cannot both be specified for this model.", "[0.5]"},
		{"venice/m", "Unrecognized request argument supplied: prompt_cache_key", "[0.5,0.9]"},
		{"p/claude-opus-4-7", "", `[{"type":"ephemeral"}]`},
		{"p/claude-opus-4-7", "messages.0.content.0.cache_control: Extra inputs are not permitted", "[]"},
	} {
		var replies []string
		if tc.refusal != "" {
			replies = append(replies, refusal(tc.refusal))
		}
		body, _ := record(t, tc.ref, replies...).step(t, prompt, user("hi"))
		wantJSON(t, body, "[temperature,top_p,prompt_cache_key,messages.0.content.0.cache_control]", tc.want)
	}

	_, err := record(t, "p/m", refusal("temperature must be at most 2")).Stream(t.Context(), prompt, func(Delta) {})
	wantFailure(t, err, FailureInvalidRequest, false, "at most 2")
}

func TestAToolsNameBeginsWithALetterForGeminiBehindAGateway(t *testing.T) {
	prompt := &Prompt{Tools: []Tool{{Name: "1password_get"}}}
	for ref, sent := range map[string]string{"openrouter/google/gemini-3-pro": "_1password_get", "openrouter/other": "1password_get"} {
		call := chatDelta(`{"tool_calls":[{"id":"a","function":{"name":"` + sent + `","arguments":"{}"}}]}`)
		r := record(t, ref, call+finish("tool_calls"))
		_, m := r.step(t, prompt, user("hi"))
		body, _ := r.step(t, prompt)
		offered, replayed := body.Get("tools.0.function.name").Str, body.Get("messages.1.tool_calls.0.function.name").Str
		if called := m.Parts[0].Call.Tool; called != "1password_get" || offered != sent || replayed != sent {
			t.Errorf("%s: offered %s, called %s and replayed %s", ref, offered, called, replayed)
		}
	}
}
