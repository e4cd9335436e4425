//go:build slow

package sdktest

import (
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"
)

func TestSDKsSendOurRequestsToVercel(t *testing.T) {
	url, last := record(t, full)
	ask := func(name, reasoning string) {
		t.Helper()
		converse(t, configured(t, "vercel", name, map[string]any{"baseURL": url + "/v1", "apiKey": "key", "order": []string{"a"}}))
		body := gjson.ParseBytes(last().body)
		equal(t, []any{body.Get("providerOptions.gateway.order").Raw, body.Get(reasoning).Str}, `["a"]`, "hm")
	}
	options := []option.RequestOption{option.WithBaseURL(url + "/v1"), option.WithAPIKey("key")}

	ask("anthropic/claude-sonnet-4.6", "messages.1.content.1.thinking")
	resend(t, last, func(p anthropic.MessageNewParams) error {
		equal(t, []any{string(p.System[0].CacheControl.Type)}, "ephemeral")
		service := anthropic.NewMessageService(anthropicoption.WithBaseURL(url), anthropicoption.WithAuthToken("key"))
		return drain(service.NewStreaming(t.Context(), p))
	})
	ask("openai/gpt-5", `input.#(type=="reasoning")#.summary|@flatten|0.text`)
	resend(t, last, func(p responses.ResponseNewParams) error {
		service := responses.NewResponseService(options...)
		return drain(service.NewStreaming(t.Context(), p))
	})
	ask("meta/muse-1", "messages.2.reasoning")
	resend(t, last, func(p openai.ChatCompletionNewParams) error {
		service := openai.NewChatCompletionService(options...)
		return drain(service.NewStreaming(t.Context(), p))
	})
}
