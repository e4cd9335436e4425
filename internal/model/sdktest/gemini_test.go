//go:build slow

package sdktest

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"testing"

	"google.golang.org/genai"

	"github.com/troupe/troupe/internal/model"
	"github.com/troupe/troupe/scripted"
)

func geminiChat(t *testing.T, script scripted.Script, config *genai.GenerateContentConfig) *genai.Chat {
	t.Helper()
	client, err := genai.NewClient(t.Context(), &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: "key", HTTPOptions: genai.HTTPOptions{BaseURL: serveScript(t, script)},
	})
	if err != nil {
		t.Fatal(err)
	}
	chat, err := client.Chats.Create(t.Context(), "m", config, nil)
	if err != nil {
		t.Fatal(err)
	}
	return chat
}

func TestGeminiSDKHoldsAConversation(t *testing.T) {
	chat := geminiChat(t, func(*scripted.Request) scripted.Reply { return full }, nil)
	streamed := &genai.GenerateContentResponse{}
	var parts []*genai.Part
	for chunk, err := range chat.SendStream(t.Context(), genai.NewPartFromText("hi")) {
		if err != nil {
			t.Fatal(err)
		}
		streamed = chunk
		parts = append(parts, chunk.Candidates[0].Content.Parts...)
	}
	streamed.Candidates[0].Content = &genai.Content{Parts: parts}

	chat = geminiChat(t, func(*scripted.Request) scripted.Reply { return full }, nil)
	whole, err := chat.Send(t.Context(), genai.NewPartFromText("hi"))
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range []*genai.GenerateContentResponse{streamed, whole} {
		c := r.Candidates[0]
		p := c.Content.Parts
		equal(t, []any{p[0].Thought, p[0].Text + p[1].Text, p[2].Text + p[3].Text, r.FunctionCalls(), len(p[4].ThoughtSignature)},
			true, "hm", "100% \"b\"\né", []*genai.FunctionCall{{ID: "a", Name: "read", Args: map[string]any{"x": 1.0}}}, 32)
		equal(t, []any{c.FinishReason, r.UsageMetadata.ThoughtsTokenCount, r.UsageMetadata.CandidatesTokenCount},
			genai.FinishReasonStop, int32(2), int32(3))
	}

	_, err = chat.Send(t.Context(), genai.NewPartFromText("no result"))
	if e, ok := errors.AsType[genai.APIError](err); !ok || e.Message == "" {
		t.Errorf("a call without a result: got %v", err)
	}
}

// TestGeminiSDKSendsTheSameRequest has the SDK hold the conversation of [request].
func TestGeminiSDKSendsTheSameRequest(t *testing.T) {
	ours := request(t, model.Gemini)
	var decoded struct {
		Contents []*genai.Content
		Tools    []*genai.Tool
	}
	if err := json.Unmarshal(ours, &decoded); err != nil {
		t.Fatal(err)
	}
	declared := decoded.Tools[0].FunctionDeclarations

	bodies := make(chan []byte, 2)
	joined := scripted.Reply{Reasoning: []string{"hm"}, Text: []string{"100% \"b\"\né"}, Calls: full.Calls}
	chat := geminiChat(t, func(r *scripted.Request) scripted.Reply { bodies <- r.Body; return joined }, &genai.GenerateContentConfig{
		MaxOutputTokens:   99,
		SystemInstruction: &genai.Content{Parts: []*genai.Part{{Text: "s"}}},
		ToolConfig:        &genai.ToolConfig{FunctionCallingConfig: &genai.FunctionCallingConfig{Mode: genai.FunctionCallingConfigModeNone}},
		Tools: []*genai.Tool{{FunctionDeclarations: []*genai.FunctionDeclaration{
			{Name: "read", Description: "d", ParametersJsonSchema: declared[0].ParametersJsonSchema},
			{Name: "now", ParametersJsonSchema: map[string]any{"type": "object", "properties": map[string]any{}}},
		}}},
	})
	result := genai.NewPartFromFunctionResponse("read", map[string]any{"output": "out"})
	result.FunctionResponse.ID = "a"
	for _, parts := range [][]*genai.Part{
		{genai.NewPartFromBytes([]byte("PNG"), "image/png"), genai.NewPartFromBytes([]byte("PDF"), "application/pdf"), {Text: userText}},
		{result},
	} {
		if _, err := chat.Send(t.Context(), parts...); err != nil {
			t.Fatal(err)
		}
	}
	<-bodies
	equal(t, []any{withoutDefaults(t, ours)}, withoutDefaults(t, <-bodies))
}

// withoutDefaults decodes a body, less what means nothing: empty values, and the role of the system prompt.
func withoutDefaults(t *testing.T, body []byte) any {
	t.Helper()
	var root map[string]any
	if err := json.Unmarshal(body, &root); err != nil {
		t.Fatal(err)
	}
	if system, ok := root["systemInstruction"].(map[string]any); ok {
		delete(system, "role")
	}
	var prune func(any) any
	prune = func(value any) any {
		switch value := value.(type) {
		case map[string]any:
			maps.DeleteFunc(value, func(_ string, member any) bool { return member == "" })
			for key, member := range value {
				value[key] = prune(member)
			}
		case []any:
			return slices.DeleteFunc(value, func(item any) bool {
				object, isObject := prune(item).(map[string]any)
				return isObject && len(object) == 0
			})
		}
		return value
	}
	return prune(root)
}
