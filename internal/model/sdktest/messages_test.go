//go:build slow

package sdktest

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"

	"github.com/troupe/troupe/internal/model"
)

func TestAnthropicSDKHoldsAConversation(t *testing.T) {
	service := anthropic.NewMessageService(option.WithBaseURL(strings.TrimSuffix(serve(t, full), "v1")), option.WithMaxRetries(0))
	params := anthropic.MessageNewParams{
		Model: "m", MaxTokens: 99,
		Tools:    []anthropic.ToolUnionParam{{OfTool: &anthropic.ToolParam{Name: "read"}}},
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("hi"))},
	}
	var streamed anthropic.Message
	stream := service.NewStreaming(t.Context(), params)
	for stream.Next() {
		if err := streamed.Accumulate(stream.Current()); err != nil {
			t.Fatal(err)
		}
	}
	params.Messages = append(params.Messages, streamed.ToParam(), anthropic.NewUserMessage(anthropic.NewToolResultBlock("a", "out", false)))
	whole, err := service.New(t.Context(), params)
	if err = errors.Join(stream.Err(), err); err != nil {
		t.Fatal(err)
	}
	for _, m := range []*anthropic.Message{&streamed, whole} {
		c := m.Content
		equal(t, []any{c[0].Type, c[1].Thinking, c[2].Text, c[3].ID, c[3].Name, string(c[3].Input), m.StopReason, m.Usage.OutputTokens},
			"redacted_thinking", "hm", "100% \"b\"\né", "a", "read", `{"x":1}`, anthropic.StopReasonToolUse, int64(5))
	}

	params.Messages[1].OfAssistant.Content[1].OfThinking.Thinking = "altered"
	_, err = service.New(t.Context(), params)
	if e, ok := errors.AsType[*anthropic.Error](err); !ok || e.StatusCode != http.StatusBadRequest {
		t.Errorf("altered thinking: got %v", err)
	}
}

func TestAnthropicSDKDecodesRequests(t *testing.T) {
	var p anthropic.MessageNewParams
	if err := json.Unmarshal(request(t, model.Messages), &p); err != nil {
		t.Fatal(err)
	}
	asked, said, result := p.Messages[0].OfUser.Content, p.Messages[1].OfAssistant.Content, p.Messages[2].OfUser.Content[0].OfToolResult
	equal(t, []any{p.MaxTokens, p.System[0].Text, string(p.System[0].CacheControl.Type), p.Tools[1].OfTool.Name, p.ToolChoice.OfNone != nil},
		int64(99), "s", "ephemeral", "now", true)
	equal(t, []any{asked[0].OfImage.Source.OfBase64.Data, asked[1].OfDocument.Source.OfBase64.Data, asked[2].OfText.Text},
		"UE5H", "UERG", userText)
	equal(t, []any{said[0].OfRedactedThinking.Data != "", said[1].OfThinking.Thinking, said[1].OfThinking.Signature != "", said[3].OfToolUse.Input},
		true, "hm", true, map[string]any{"x": 1.0})
	equal(t, []any{result.ToolUseID, result.Content[0].OfText.Text, string(result.CacheControl.Type)}, "a", "out", "ephemeral")
}
