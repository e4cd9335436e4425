package model

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
)

func TestALocalServerTellsItsContext(t *testing.T) {
	const trained = `"model_info":{"general.architecture":"qwen3","qwen3.context_length":40960}`
	type answers map[string]string
	for _, tc := range []struct {
		provider string
		answers  answers
		want     int
	}{
		{"ollama", answers{
			"/api/ps":   `{"models":[{"name":"m:8b","context_length":1},{"name":"m:latest","context_length":8192}]}`,
			"/api/show": `{` + trained + `}`,
		}, 8192},
		{"ollama", answers{"/api/ps": `{"models":[{"name":"m"}]}`, "/api/show": `{` + trained + `}`}, 4096},
		{"ollama", answers{"/api/show": `{"parameters":"top_k 20\nnum_ctx    16384",` + trained + `}`}, 16384},
		{"ollama", answers{"/api/show": `{"parameters":"num_ctx 99999",` + trained + `}`}, 40960},
		{"ollama", answers{"/api/show": `{"remote_model":"m",` + trained + `}`}, 40960},
		{"ollama", answers{"/api/show": `{` + trained + `}`}, 4096},
		{"ollama", answers{"/api/ps": `{"models":[{"name":"original","context_length":8192}]}`, "/api/show": `{` + trained + `}`}, 8192},
		{"ollama", answers{"/api/ps": `<html>`}, 0},
		{"lmstudio", answers{"/api/v0/models": `{"data":[{"id":"m","max_context_length":9,"loaded_context_length":7}]}`}, 7},
		{"lmstudio", answers{"/api/v0/models": `{"data":[{"id":"m","max_context_length":9}]}`}, 0},
		{"lmstudio", answers{"/api/v1/models": `{"models":[{"key":"m","loaded_instances":[{"config":{"context_length":6}}]}]}`}, 6},
		{"vllm", answers{"/v1/models": `{"data":[{"id":"n","max_model_len":1},{"id":"m","max_model_len":5}]}`}, 5},
		{"llama.cpp", answers{"/v1/models": `{"data":[{"id":"a.gguf","meta":{"n_ctx":4,"n_ctx_train":9}}]}`}, 4},
		{"llama.cpp", answers{"/props": `{"default_generation_settings":{"n_ctx":3}}`}, 3},
		{"gateway", answers{"/v1/models": `{"data":[{"id":"m","max_model_len":5}]}`}, 0},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, tc.answers[r.URL.Path])
		}))
		client := NewClient()
		e := &Endpoint{Name: "m", BaseURL: server.URL + "/v1", Quirks: QuirksOf("openai-compatible", tc.provider, "", "m")}
		if got := client.ReadContext(t.Context(), e); got != tc.want {
			t.Errorf("%s with %v: got %d, want %d", tc.provider, tc.answers, got, tc.want)
		}
		client.Close()
		server.Close()
	}
}

func TestNothingIsSentThatWouldBeTruncated(t *testing.T) {
	e := serve(t, func(*scripted.Request) scripted.Reply { return scripted.Say("ok") })
	e.Quirks = QuirksOf("openai-compatible", "mine", "http://gpu:11434/v1", "m")
	e.Context = 4096
	long := strings.Repeat("word ", 3200)
	wantFailure(t, ask(t, e, &Prompt{System: long}, user("hi")), FailureInvalidRequest, false, "OLLAMA_CONTEXT_LENGTH")
	wantFailure(t, ask(t, e, &Prompt{}, user(long)), FailureContextOverflow, false, "4096")
	// This is about the size of the real system prompt and tools.
	if err := ask(t, e, &Prompt{System: long[:13_000]}, user(long[:1000])); err != nil {
		t.Error(err)
	}
}

func TestWhichFailuresShowAWrongProtocol(t *testing.T) {
	for _, tc := range []struct {
		protocol Protocol
		status   int
		message  string
		want     bool
	}{
		{Responses, 404, "404 page not found", true},
		{Responses, 405, "", true},
		{Responses, 0, "Unexpected endpoint or method. (POST /v1/responses)", true},
		{Responses, 400, "This model does not support the Responses API", true},
		{Responses, 404, `OpenAIException - {"detail":"Not Found"}. Received Model Group=gpt-4o`, true},
		{Responses, 400, "'messages' is required", true},
		{Responses, 422, `{"detail":[{"loc":["body","messages"],"msg":"Field required"}]}`, true},
		{Responses, 404, `{"error":{"message":"No access","code":"model_not_found"}}`, false},
		{Responses, 404, "The model gpt-9 does not exist", false},
		{Responses, 400, "Unsupported parameter: 'seed'. In the Responses API it has moved", false},
		{Responses, 500, "down", false},
		{Chat, 400, "Function tools are not supported in /v1/chat/completions. Please use /v1/responses instead.", true},
	} {
		e := Endpoint{Protocol: tc.protocol}
		err := providerError(tc.status, 0, tc.message)
		told := e.WrongProtocol(err)
		e.Guessed = true
		if told || e.WrongProtocol(err) != tc.want {
			t.Errorf("%+v is misjudged", tc)
		}
	}
}
