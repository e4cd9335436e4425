//go:build slow

package sdktest

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/document"
	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"
)

const (
	profileARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-4-6-v1:0"
	awsSecret  = "secret/key+"
)

func bedrockSDK(url string) *bedrockruntime.Client {
	return bedrockruntime.New(bedrockruntime.Options{
		Region: "eu-west-1", BaseEndpoint: &url, Credentials: credentials.NewStaticCredentialsProvider("id", awsSecret, "token"),
	})
}

func message(role types.ConversationRole, blocks ...types.ContentBlock) types.Message {
	return types.Message{Role: role, Content: blocks}
}

func textBlock(text string) types.ContentBlock { return &types.ContentBlockMemberText{Value: text} }

// A bedrockReply is what the SDK has read from a stream.
type bedrockReply struct {
	text, reasoning, signature, call string
	redacted                         []byte
	stop                             types.StopReason
	outputTokens                     int32
}

func askBedrock(t *testing.T, url string, in *bedrockruntime.ConverseStreamInput) (r bedrockReply, err error) {
	in.ModelId = new(profileARN)
	out, err := bedrockSDK(url).ConverseStream(t.Context(), in)
	if err != nil {
		return r, err
	}
	defer out.GetStream().Close()
	for event := range out.GetStream().Events() {
		switch event := event.(type) {
		case *types.ConverseStreamOutputMemberContentBlockStart:
			use := event.Value.Start.(*types.ContentBlockStartMemberToolUse).Value
			r.call += *use.ToolUseId + " " + *use.Name + " "
		case *types.ConverseStreamOutputMemberContentBlockDelta:
			r.add(event.Value.Delta)
		case *types.ConverseStreamOutputMemberMessageStop:
			r.stop = event.Value.StopReason
		case *types.ConverseStreamOutputMemberMetadata:
			r.outputTokens = *event.Value.Usage.OutputTokens
		case *types.UnknownUnionMember:
			t.Errorf("unknown event %s", event.Tag)
		}
	}
	return r, out.GetStream().Err()
}

func (r *bedrockReply) add(delta types.ContentBlockDelta) {
	switch delta := delta.(type) {
	case *types.ContentBlockDeltaMemberText:
		r.text += delta.Value
	case *types.ContentBlockDeltaMemberToolUse:
		r.call += *delta.Value.Input
	case *types.ContentBlockDeltaMemberReasoningContent:
		switch piece := delta.Value.(type) {
		case *types.ReasoningContentBlockDeltaMemberText:
			r.reasoning += piece.Value
		case *types.ReasoningContentBlockDeltaMemberSignature:
			r.signature += piece.Value
		case *types.ReasoningContentBlockDeltaMemberRedactedContent:
			r.redacted = piece.Value
		}
	}
}

// bedrockConversation is the second request of [converse], in the SDK's types.
func bedrockConversation(r bedrockReply) *bedrockruntime.ConverseStreamInput {
	point := types.CachePointBlock{Type: types.CachePointTypeDefault}
	schema := map[string]any{"type": "object", "properties": map[string]any{}}
	tool := func(name string, description *string) types.Tool {
		return &types.ToolMemberToolSpec{Value: types.ToolSpecification{
			Name: &name, Description: description, InputSchema: &types.ToolInputSchemaMemberJson{Value: document.NewLazyDocument(schema)},
		}}
	}
	return &bedrockruntime.ConverseStreamInput{
		InferenceConfig:              &types.InferenceConfiguration{MaxTokens: aws.Int32(32000), TopP: aws.Float32(0.5)},
		AdditionalModelRequestFields: document.NewLazyDocument(map[string]any{"anthropic_beta": []string{"b"}}),
		GuardrailConfig:              &types.GuardrailStreamConfiguration{GuardrailIdentifier: new("g"), GuardrailVersion: new("1")},
		ServiceTier:                  &types.ServiceTier{Type: types.ServiceTierTypeFlex},
		System: []types.SystemContentBlock{
			&types.SystemContentBlockMemberText{Value: "s"}, &types.SystemContentBlockMemberCachePoint{Value: point},
		},
		ToolConfig: &types.ToolConfiguration{Tools: []types.Tool{
			tool("read", new("d")),
			tool("now", nil),
		}},
		Messages: []types.Message{
			message("user",
				&types.ContentBlockMemberImage{Value: types.ImageBlock{Format: "png", Source: &types.ImageSourceMemberBytes{Value: []byte("PNG")}}},
				&types.ContentBlockMemberDocument{Value: types.DocumentBlock{
					Format: "pdf", Name: new("a pdf (1)"), Source: &types.DocumentSourceMemberBytes{Value: []byte("PDF")},
				}},
				textBlock(userText), &types.ContentBlockMemberCachePoint{Value: point}),
			message("assistant",
				&types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberRedactedContent{Value: r.redacted}},
				&types.ContentBlockMemberReasoningContent{Value: &types.ReasoningContentBlockMemberReasoningText{
					Value: types.ReasoningTextBlock{Text: &r.reasoning, Signature: &r.signature},
				}},
				textBlock(r.text),
				&types.ContentBlockMemberToolUse{Value: types.ToolUseBlock{
					ToolUseId: new("a"), Name: new("read"), Input: document.NewLazyDocument(map[string]int{"x": 1}),
				}}),
			message("user",
				&types.ContentBlockMemberToolResult{Value: types.ToolResultBlock{
					ToolUseId: new("a"), Content: []types.ToolResultContentBlock{&types.ToolResultContentBlockMemberText{Value: "out"}},
				}},
				&types.ContentBlockMemberCachePoint{Value: point}),
		},
	}
}

func TestBedrockSDKReadsRepliesAndSendsTheSameRequest(t *testing.T) {
	url, last := record(t, full)
	r, err := askBedrock(t, url, &bedrockruntime.ConverseStreamInput{Messages: []types.Message{message("user", textBlock("hi"))}})
	equal(t, []any{err, r.text, r.reasoning, r.call, len(r.redacted), r.stop, r.outputTokens},
		nil, "100% \"b\"\né", "hm", `a read {"x":1}`, 32, types.StopReasonToolUse, int32(5))
	if _, err := askBedrock(t, url, bedrockConversation(r)); err != nil {
		t.Fatal(err)
	}
	theirs := last()

	converse(t, configured(t, "amazon-bedrock", profileARN, map[string]any{
		"baseURL": url, "accessKeyId": "id", "secretAccessKey": awsSecret, "sessionToken": "token",
		"topP": 0.5, "anthropicBeta": []string{"b"}, "serviceTier": "flex", "guardrail": map[string]string{"identifier": "g", "version": "1"},
	}))
	ours := last()
	equal(t, []any{ours.RequestURI, withoutDefaults(t, ours.body)}, theirs.RequestURI, withoutDefaults(t, theirs.body))
	for _, s := range []sent{theirs, ours} {
		equal(t, []any{verifySigV4(s), s.Header.Get("X-Amz-Security-Token")}, "eu-west-1/bedrock", "token")
		s.body = append(s.body, ' ')
		equal(t, []any{verifySigV4(s)}, "wrong signature")
	}

	r.reasoning = "altered"
	_, err = askBedrock(t, url, bedrockConversation(r))
	if e, ok := errors.AsType[interface {
		error
		HTTPStatusCode() int
	}](err); !ok || e.HTTPStatusCode() != http.StatusBadRequest {
		t.Errorf("altered reasoning: got %v", err)
	}
}

var sigV4 = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=id/(\d+/(\S+)/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)

// verifySigV4 checks a signature by AWS's specification, without its signer. It returns the region and the service.
func verifySigV4(s sent) string {
	m := sigV4.FindStringSubmatch(s.Header.Get("Authorization"))
	if m == nil {
		return "no signature"
	}
	scope, signed := m[1], m[3]
	s.Header.Set("Host", s.Host)
	var headers strings.Builder
	for name := range strings.SplitSeq(signed, ";") {
		fmt.Fprintf(&headers, "%s:%s\n", name, s.Header.Get(name))
	}
	path := strings.ReplaceAll(s.RequestURI, "%", "%25") // It is escaped a second time.
	canonical := fmt.Sprintf("POST\n%s\n\n%s\n%s\n%x", path, &headers, signed, sha256.Sum256(s.body))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", s.Header.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + awsSecret)
	for _, part := range append(strings.Split(scope, "/"), text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != m[4] {
		return "wrong signature"
	}
	return m[2]
}
