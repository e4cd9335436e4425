//go:build slow

package sdktest

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/vertex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"google.golang.org/genai"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/scripted"
)

var vertexLocations = []string{"global", "eu", "us", "us-east5"}

// vertexRecorder answers in memory, whatever the address, and keeps the last request.
type vertexRecorder struct {
	url  string
	body []byte
}

func (r *vertexRecorder) RoundTrip(req *http.Request) (*http.Response, error) {
	r.url = req.URL.String()
	r.body, _ = io.ReadAll(req.Body)
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(r.body))
	w := httptest.NewRecorder()
	scripted.Handler(func(*scripted.Request) scripted.Reply { return scripted.Say("ok") }).ServeHTTP(w, req)
	return w.Result(), nil
}

// askVertex returns what Troupe sends for the prompt "hi".
func askVertex(t *testing.T, name, location string) *vertexRecorder {
	t.Helper()
	c, err := config.Load(config.Source{Getenv: func(string) string { return "" }, Inline: `{"providers": {"google-vertex": {
		"settings": {"project": "p", "location": "` + location + `", "accessToken": "t"},
		"models": {"` + name + `": {"limit": {"output": 99}}}}}}`})
	if err != nil {
		t.Fatal(err)
	}
	e, err := c.Endpoint(session.ModelRef{Provider: "google-vertex", ID: name})
	if err != nil {
		t.Fatal(err)
	}
	recorder := &vertexRecorder{}
	inMemory := func(context.Context, *model.Endpoint, http.RoundTripper) (http.RoundTripper, error) {
		return recorder, nil
	}
	conversation := model.NewClient().NewConversation(e)
	conversation.Add(session.Message{Kind: session.UserMessage, Input: session.Input{Text: "hi"}})
	prompt := &model.Prompt{Interceptor: &model.Interceptor{Endpoint: inMemory}}
	if _, err := conversation.Stream(t.Context(), prompt, func(model.Delta) {}); err != nil {
		t.Fatal(err)
	}
	return recorder
}

func TestVertexGeminiSDKSendsTheSameRequest(t *testing.T) {
	const name = "gemini-3-pro"
	for _, location := range vertexLocations {
		theirs := &vertexRecorder{}
		client, err := genai.NewClient(t.Context(), &genai.ClientConfig{
			Backend: genai.BackendVertexAI, Project: "p", Location: location, HTTPClient: &http.Client{Transport: theirs},
		})
		if err != nil {
			t.Fatal(err)
		}
		var text string
		settings := &genai.GenerateContentConfig{MaxOutputTokens: 99, ThinkingConfig: &genai.ThinkingConfig{IncludeThoughts: true}}
		for chunk, err := range client.Models.GenerateContentStream(t.Context(), name, genai.Text("hi"), settings) {
			if err != nil {
				t.Fatal(err)
			}
			text += chunk.Text()
		}
		ours := askVertex(t, name, location)
		equal(t, []any{ours.url, withoutDefaults(t, ours.body), text}, theirs.url, withoutDefaults(t, theirs.body), "ok")
	}
}

func TestVertexAnthropicSDKSendsTheSameRequest(t *testing.T) {
	const name = "claude-sonnet-4-5@20250929"
	account := &google.Credentials{TokenSource: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "t"})}
	for _, location := range vertexLocations {
		theirs := &vertexRecorder{}
		client := anthropic.NewClient(
			option.WithHeader("Anthropic-Version", "vertex-2023-10-16"), // The SDK's own default is a later one.
			option.WithHTTPClient(&http.Client{Transport: theirs}),
			vertex.WithCredentials(t.Context(), location, "p", account),
		)
		prompt := anthropic.NewTextBlock("hi")
		prompt.OfText.CacheControl = anthropic.NewCacheControlEphemeralParam()
		stream := client.Messages.NewStreaming(t.Context(), anthropic.MessageNewParams{
			Model: name, MaxTokens: 99, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(prompt)},
		})
		var reply anthropic.Message
		for stream.Next() {
			if err := reply.Accumulate(stream.Current()); err != nil {
				t.Fatal(err)
			}
		}
		if err := stream.Err(); err != nil {
			t.Fatal(err)
		}
		ours := askVertex(t, name, location)
		equal(t, []any{ours.url, withoutDefaults(t, ours.body), reply.Content[0].Text}, theirs.url, withoutDefaults(t, theirs.body), "ok")
	}
}
