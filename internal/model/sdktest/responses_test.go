//go:build slow

package sdktest

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/model"
)

func TestOpenAISDKReadsResponses(t *testing.T) {
	service := responses.NewResponseService(option.WithBaseURL(serve(t, full)), option.WithMaxRetries(0))
	params := responses.ResponseNewParams{Model: "m", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")}}
	var streamed responses.Response
	var deltas string
	stream := service.NewStreaming(t.Context(), params)
	for stream.Next() {
		switch event := stream.Current().AsAny().(type) {
		case responses.ResponseReasoningSummaryTextDeltaEvent:
			deltas += event.Delta
		case responses.ResponseTextDeltaEvent:
			deltas += event.Delta
		case responses.ResponseFunctionCallArgumentsDeltaEvent:
			deltas += event.Delta
		case responses.ResponseCompletedEvent:
			streamed = event.Response
		case nil:
			t.Errorf("unknown event %s", stream.Current().RawJSON())
		}
	}
	whole, err := service.New(t.Context(), params)
	if err = errors.Join(stream.Err(), err); err != nil {
		t.Fatal(err)
	}
	equal(t, []any{deltas}, "hm100% \"b\"\né"+`{"x":1}`)
	for _, r := range []*responses.Response{&streamed, whole} {
		thought, call := r.Output[1].AsReasoning(), r.Output[3].AsFunctionCall()
		equal(t, []any{thought.Summary[0].Text, thought.EncryptedContent != "", r.OutputText(), call.CallID, call.Arguments, r.Status, r.Usage.OutputTokens},
			"hm", true, "100% \"b\"\né", "a", `{"x":1}`, responses.ResponseStatusCompleted, int64(5))
	}
}

func TestOpenAISDKDecodesResponsesRequests(t *testing.T) {
	body := request(t, model.Responses)
	var p responses.ResponseNewParams
	// The SDK cannot tell its three types of message apart, so it is told.
	var asked responses.ResponseInputItemMessageParam
	var said responses.ResponseOutputMessageParam
	if err := errors.Join(json.Unmarshal(body, &p),
		json.Unmarshal([]byte(gjson.GetBytes(body, "input.0").Raw), &asked),
		json.Unmarshal([]byte(gjson.GetBytes(body, "input.3").Raw), &said)); err != nil {
		t.Fatal(err)
	}
	equal(t, []any{p.Instructions.Value, p.Store.Valid(), p.Store.Value, p.Include[0], p.MaxOutputTokens.Value, p.ToolChoice.OfToolChoiceMode.Value},
		"s", true, false, responses.ResponseIncludableReasoningEncryptedContent, int64(99), responses.ToolChoiceOptionsNone)
	equal(t, []any{p.Tools[0].OfFunction.Name, p.Tools[0].OfFunction.Strict.Valid(), p.Tools[1].OfFunction.Parameters["type"]}, "read", true, "object")
	equal(t, []any{asked.Content[0].OfInputText.Text, asked.Content[1].OfInputImage.ImageURL.Value, asked.Content[2].OfInputFile.FileData.Value},
		userText, "data:image/png;base64,UE5H", "data:application/pdf;base64,UERG")
	in := p.Input.OfInputItemList
	equal(t, []any{in[2].OfReasoning.Summary[0].Text, in[2].OfReasoning.EncryptedContent.Valid(), said.ID != "", said.Content[0].OfOutputText.Text},
		"hm", true, true, "100% \"b\"\né")
	equal(t, []any{in[4].OfFunctionCall.CallID, in[4].OfFunctionCall.Arguments, in[5].OfFunctionCallOutput.Output.OfString.Value}, "a", `{"x":1}`, "out")
}
