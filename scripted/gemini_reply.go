package scripted

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// geminiParts returns a part for each delta. Like Gemini, it signs the first call, or else the end of the text.
func geminiParts(req *Request, reply Reply) []string {
	var parts []string
	for _, text := range reply.Reasoning {
		parts = append(parts, fmt.Sprintf(`{"text":%s,"thought":true}`, quote(text)))
	}
	for _, text := range reply.Text {
		parts = append(parts, fmt.Sprintf(`{"text":%s}`, quote(text)))
	}
	signature := fmt.Sprintf(`,"thoughtSignature":%q`, sign(req.Model, ""))
	for _, c := range reply.Calls {
		arguments := cmp.Or(c.Arguments, "{}")
		if !gjson.Valid(arguments) {
			arguments = quote(arguments) // Arguments are not text here, so broken ones would break the chunk.
		}
		parts = append(parts, fmt.Sprintf(`{"functionCall":{"id":%s,"name":%s,"args":%s}%s}`,
			quote(cmp.Or(c.ID, newID("call_"))), quote(c.Tool), gjson.Get(arguments, "@ugly").Raw, signature))
		signature = ""
	}
	return append(parts, `{"text":""`+signature+"}")
}

func streamGemini(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	t := newTypedEvents(ctx, w, reply)
	parts := geminiParts(req, reply)
	last := len(parts) - 1
	for _, part := range parts[:last] {
		t.pause()
		fmt.Fprintf(w, "data: {\"candidates\":[{\"content\":{\"role\":\"model\",\"parts\":[%s]}}]}\r\n\r\n", part)
	}
	t.hold(reply)
	if t.shouldFinish(reply) {
		fmt.Fprintf(w, "data: %s\r\n\r\n", geminiResponse(req, reply, parts[last]))
	}
}

func completeGemini(ctx context.Context, w http.ResponseWriter, req *Request, reply Reply) {
	parts := slices.DeleteFunc(geminiParts(req, reply), func(part string) bool { return part == `{"text":""}` })
	sendWhole(ctx, w, reply, geminiResponse(req, reply, strings.Join(parts, ",")))
}

func geminiResponse(req *Request, reply Reply, parts string) string {
	in, out := tokens(req, reply)
	thoughts := len(reply.Reasoning)
	return fmt.Sprintf(`{"candidates":[{"content":{"role":"model","parts":[%s]},"finishReason":"STOP"}],`+
		`"usageMetadata":{"promptTokenCount":%d,"candidatesTokenCount":%d,"thoughtsTokenCount":%d,"totalTokenCount":%d},`+
		`"modelVersion":%s}`, parts, in, out-thoughts, thoughts, in+out, quote(req.Model))
}
