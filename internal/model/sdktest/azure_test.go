//go:build slow

package sdktest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/foundry"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/azure"
	"github.com/openai/openai-go/v3/responses"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/scripted"
)

const azureVersion = "2025-04-01-preview"

// addressed returns where a request went, and each header that may hold its key.
func (s sent) addressed() []any {
	return []any{s.RequestURI, s.Header.Get("Api-Key"), s.Header.Get("X-Api-Key"), s.Header.Get("Authorization")}
}

// resend has an SDK decode our last request into its parameters and send it again. Both must
// have the same address and key.
func resend[P any](t *testing.T, last func() sent, send func(P) error) {
	t.Helper()
	ours := last()
	var params P
	if err := json.Unmarshal(ours.body, &params); err != nil {
		t.Fatal(err)
	}
	if err := send(params); err != nil {
		t.Fatal(err)
	}
	equal(t, ours.addressed(), last().addressed()...)
}

// drain reads a stream of either SDK to its end.
func drain(stream interface {
	Next() bool
	Err() error
},
) error {
	for stream.Next() {
	}
	return stream.Err()
}

func azureSDK(url string) openai.Client {
	return openai.NewClient(azure.WithEndpoint(url, azureVersion), azure.WithAPIKey("key"), azure.WithUnsafeAllowHTTP())
}

func TestAzureSDKsSendOurRequests(t *testing.T) {
	url, last := record(t, full)
	client := azureSDK(url)
	settings := map[string]any{"baseURL": url + "/openai", "apiKey": "key", "apiVersion": azureVersion}

	converse(t, configured(t, "azure", "my deployment", settings))
	resend(t, last, func(p responses.ResponseNewParams) error { return drain(client.Responses.NewStreaming(t.Context(), p)) })

	converse(t, configured(t, "azure", "claude-sonnet-4-6", settings))
	resend(t, last, func(p anthropic.MessageNewParams) error {
		claude, err := foundry.NewClient(foundry.ClientConfig{APIKey: "key", BaseURL: url + "/anthropic"})
		if err != nil {
			return err
		}
		return drain(claude.Messages.NewStreaming(t.Context(), p))
	})

	settings["useCompletionUrls"] = true
	converse(t, configured(t, "azure", "my deployment", settings))
	resend(t, last, func(p openai.ChatCompletionNewParams) error {
		return drain(client.Chat.Completions.NewStreaming(t.Context(), p))
	})
}

// Azure's filter adds chunks without choices or without a delta, and may object after the model has stopped.
func TestAzureSDKAgreesOnFilteredStreams(t *testing.T) {
	annotation := func(finish string) string {
		return `{"id":"","object":"","choices":[{"index":0,"finish_reason":` + finish +
			`,"content_filter_results":{"error":{"code":"content_filter_error","message":"The contents are not filtered"}},"content_filter_offsets":{"check_offset":1}}]}`
	}
	for verdict, want := range map[string][]any{"null": {"stop", session.FinishStop}, `"content_filter"`: {"content_filter", session.FinishContentFilter}} {
		url, _ := record(t, scripted.Reply{Status: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: "data: " + strings.Join([]string{
			`{"id":"","object":"","choices":[],"prompt_filter_results":[{"prompt_index":0,"content_filter_results":{"hate":{"filtered":false}}}]}`,
			`{"choices":[{"index":0,"delta":{"content":"a"},"content_filter_results":{}}]}`, annotation("null"),
			`{"choices":[{"index":0,"delta":{},"finish_reason":"stop"}]}`, annotation(verdict), "[DONE]\n\n",
		}, "\n\ndata: ")})
		var theirs, finish, ours string
		sdkClient := azureSDK(url)
		_, params := sdk(url)
		stream := sdkClient.Chat.Completions.NewStreaming(t.Context(), params)
		for stream.Next() {
			for _, choice := range stream.Current().Choices {
				theirs += choice.Delta.Content
				finish = cmp.Or(choice.FinishReason, finish)
			}
		}
		client := model.NewClient()
		t.Cleanup(client.Close)
		c := client.NewConversation(configured(t, "azure", "m", map[string]any{"baseURL": url, "apiKey": "key", "useCompletionUrls": true}))
		c.Add(session.Message{Kind: session.UserMessage})
		reply, err := c.Stream(t.Context(), &model.Prompt{}, func(d model.Delta) { ours += d.Text })
		equal(t, []any{stream.Err(), err, theirs, ours}, nil, nil, "a", "a")
		equal(t, []any{finish, reply.Finish}, want...)
	}
}
