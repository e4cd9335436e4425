//go:build slow

package sdktest

import (
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/scripted"
)

func sdk(url string) (*openai.ChatCompletionService, openai.ChatCompletionNewParams) {
	service := openai.NewChatCompletionService(option.WithBaseURL(url), option.WithMaxRetries(0))
	return &service, openai.ChatCompletionNewParams{
		Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
	}
}

func TestOfficialSDKReadsReplies(t *testing.T) {
	service, params := sdk(serve(t, scripted.Reply{
		Reasoning: []string{"hm"},
		Text:      []string{"a \"b\"\n", "é"},
		Calls:     []scripted.Call{scripted.Use("read", map[string]string{"path": "x"}), {ID: "mine", Tool: "glob", Arguments: "{}"}},
	}))
	var streamed openai.ChatCompletionAccumulator
	stream := service.NewStreaming(t.Context(), params)
	for stream.Next() {
		if !streamed.AddChunk(stream.Current()) {
			t.Fatalf("chunk refused: %s", stream.Current().RawJSON())
		}
	}
	whole, err := service.New(t.Context(), params)
	if err = errors.Join(err, stream.Err()); err != nil {
		t.Fatal(err)
	}
	for _, c := range []*openai.ChatCompletion{&streamed.ChatCompletion, whole} {
		choice := c.Choices[0]
		calls := choice.Message.ToolCalls
		if choice.Message.Content != "a \"b\"\né" || choice.FinishReason != "tool_calls" || len(calls) != 2 ||
			calls[0].ID == "" || calls[0].Function.Arguments != `{"path":"x"}` || calls[1].ID != "mine" ||
			calls[1].Function.Name != "glob" || c.Usage.PromptTokens == 0 || c.Usage.CompletionTokens != 5 {
			t.Errorf("got %+v", c)
		}
	}
}

func TestOfficialSDKReadsRawAnswers(t *testing.T) {
	service, params := sdk(serve(t, scripted.Reply{
		Status: 429, Header: http.Header{"Retry-After": {"3"}}, Body: `{"error":{"message":"slow down"}}`,
	}))
	_, err := service.New(t.Context(), params)
	e, ok := errors.AsType[*openai.Error](err)
	if !ok || e.StatusCode != http.StatusTooManyRequests || e.Message != "slow down" || e.Response.Header.Get("Retry-After") != "3" {
		t.Errorf("got %v", err)
	}
}

func TestOfficialSDKDecodesRequests(t *testing.T) {
	var p openai.ChatCompletionNewParams
	if err := json.Unmarshal(request(t, model.Chat), &p); err != nil {
		t.Fatal(err)
	}
	parts := p.Messages[1].OfUser.Content.OfArrayOfContentParts
	call := p.Messages[2].OfAssistant.ToolCalls[0].OfFunction
	got := []any{
		p.Model, p.MaxCompletionTokens.Value, p.StreamOptions.IncludeUsage.Value,
		p.Tools[0].OfFunction.Function.Name, p.Tools[1].OfFunction.Function.Parameters["type"],
		p.Messages[0].OfSystem.Content.OfString.Value,
		parts[0].OfText.Text, parts[1].OfImageURL.ImageURL.URL, parts[2].OfFile.File.Filename.Value, parts[2].OfFile.File.FileData.Value,
		call.ID, call.Function.Arguments, p.Messages[3].OfTool.ToolCallID, p.Messages[3].OfTool.Content.OfString.Value,
	}
	want := []any{
		"m", int64(99), true,
		"read", "object",
		"s",
		userText,
		"data:image/png;base64,UE5H", "a.pdf", "data:application/pdf;base64,UERG",
		"a", `{"x":1}`, "a", "out",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
