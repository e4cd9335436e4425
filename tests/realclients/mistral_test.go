//go:build realclients

package realclients

import (
	"net/http"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// mistralStream has a chunk for each delta. As at Mistral, the last has the reason and the usage.
func mistralStream(finish string, deltas ...string) scripted.Reply {
	var body strings.Builder
	for i, delta := range deltas {
		end := "null}]"
		if i == len(deltas)-1 {
			end = `"` + finish + `"}],"usage":{"prompt_tokens":9,"completion_tokens":3,"total_tokens":12}`
		}
		body.WriteString(`data: {"id":"1","model":"m","choices":[{"index":0,"delta":` + delta + `,"finish_reason":` + end + "}\n\n")
	}
	return scripted.Reply{
		Status: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body.String() + "data: [DONE]\n\n",
	}
}

// Mistral has no SDK for Go.
func TestMistralsSDKReadsOurStreamsAndKeepsOurRequests(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.Config["model"] = "mistral/mistral-medium-latest#high"
	site.Config["providers"] = rig.Object{"mistral": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": "key"}}}
	site.Write("a.pdf", "%PDF-1.4\n1 0 obj<</Type/Page>>endobj\n%%EOF\n")
	thought := mistralStream("tool_calls",
		`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]}`,
		`{"content":[{"type":"text","text":"Reading."}]}`,
		`{"tool_calls":[{"id":"abcDEF123","index":0,"function":{"name":"read","arguments":"{\"path\":\"a.pdf\"}"}}]}`)
	site.Model.Expect(thought, mistralStream("stop", `{"content":"Done."}`), thought)
	site.Troupe("run", "Go.").Exits(0)
	ours := site.Model.Await(2)
	rig.Contains(t, string(ours.Body), `"thinking":[{"type":"text","text":"hm"}]`, `"tool_call_id":"abcDEF123"`, `"document_url"`)

	read := node(t, site, "mistral.mjs", strings.TrimSuffix(site.Model.URL, "/v1"), string(ours.Body)).Exits(0).Stdout()
	rig.Equal(t, "what the SDK read", gjson.Get(read, "[0.content.0.thinking.0.text,1.content.0.text,2.toolCalls.0.id]").Raw,
		`["hm","Reading.","abcDEF123"]`)
	theirs := site.Model.Await(3)
	rig.Equal(t, "the key's header", ours.Header.Get("Authorization"), theirs.Header.Get("Authorization"))
	wantKept(t, "request", gjson.ParseBytes(ours.Body), gjson.ParseBytes(theirs.Body))
}

// wantKept fails for each value of ours that theirs lacks. The SDK adds defaults of its own.
func wantKept(t *testing.T, path string, ours, theirs gjson.Result) {
	t.Helper()
	if ours.Type != gjson.JSON {
		rig.Equal(t, path, theirs.Value(), ours.Value())
		return
	}
	for key, member := range ours.ForEach {
		wantKept(t, path+"."+key.String(), member, theirs.Get(gjson.Escape(key.String())))
	}
}
