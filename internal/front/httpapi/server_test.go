package httpapi

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/front/protocol"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestOpenAPIIsCurrent(t *testing.T) {
	const path = "../../../docs/openapi.json"
	served := newRig(t, "").call(200, "GET /openapi.json", "").text
	if *update {
		document, err := openAPI()
		must(t, err)
		must(t, os.WriteFile(path, document, 0o644))
	}
	committed, err := os.ReadFile(path)
	must(t, err)
	if string(appendJSON(nil, json.RawMessage(committed))) != served {
		t.Fatal("docs/openapi.json is stale; run: go test ./internal/front/httpapi -run OpenAPI -update")
	}
}

func TestSchemaNamesShowNoGoPackage(t *testing.T) {
	text, err := openAPI()
	must(t, err)
	var document struct {
		Components struct{ Schemas map[string]json.RawMessage }
	}
	must(t, json.Unmarshal(text, &document))
	if len(document.Components.Schemas) == 0 {
		t.Fatal("the document has no schemas")
	}
	for name := range document.Components.Schemas {
		if strings.Contains(name, ".") {
			t.Errorf("the schema %s shows a Go package: add the package to schemaWords", name)
		}
	}
}

func TestRoutesBindTheirPaths(t *testing.T) {
	seen := map[string]bool{}
	for _, rt := range routes() {
		var bound []string
		for _, p := range paramsOf(rt.in) {
			if p.in == "path" {
				bound = append(bound, "{"+p.name+"}")
			}
		}
		equal(t, rt.pattern, bound, regexp.MustCompile(`\{\w+\}`).FindAllString(strings.ReplaceAll(rt.pattern, "...", ""), -1))
		equal(t, rt.id+" is taken", seen[rt.id], false)
		seen[rt.id] = true
	}
}

func TestEveryRouteNeedsThePassword(t *testing.T) {
	r := newRig(t, "")
	basic := func(s string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(s)) }
	for _, rt := range append(routes(), route{pattern: "GET /nope"}) {
		if rt.pattern == "GET /healthz" || rt.pattern == "GET /readyz" {
			r.call(200, rt.pattern, "", "Authorization", "")
			continue
		}
		if !strings.Contains(rt.pattern, " /auth/") { // These are the ways to sign in.
			r.refused(401, protocol.TagUnauthorized, "Authentication required", rt.pattern, "", "Authorization", "")
		}
	}
	for _, wrong := range []string{basic("opencode:wrong"), basic("opencode:"), basic("other:" + password), "Bearer " + password} {
		r.refused(401, protocol.TagUnauthorized, "Authentication required", "GET /api/info", "", "Authorization", wrong)
	}

	open := New(r.server.host, Options{})
	defer open.Close()
	req, res := httptest.NewRequest(http.MethodGet, "/api/info", nil), httptest.NewRecorder()
	req.SetBasicAuth(protocol.User, "")
	open.ServeHTTP(res, req)
	equal(t, "status with no password set", res.Code, 401)
}

func TestForeignOriginGetsNothing(t *testing.T) {
	r := newRig(t, "")
	for line, status := range map[string]int{"GET /api/info": 200, "OPTIONS /api/session": 404, "POST /api/session": 403} {
		equal(t, line, r.call(status, line, "{}", "Origin", "https://example.com").header.Get("Access-Control-Allow-Origin"), "")
	}
	equal(t, "sessions", idsAt(r, "/api/session"), []string{})
}

func TestNoRouteShowsTheProvidersKey(t *testing.T) {
	r := newRig(t, "")
	r.call(200, "POST /api/troupe/task", `{"id":"a","prompt":"fail"}`)
	id := gjson.Get(r.call(200, "POST /api/troupe/task/a/wait", "").text, "data.sessionID").Str
	r.git("init") // The routes under /api/vcs need a checkout.
	project := gjson.Get(r.call(200, "GET /api/session/"+id, "").text, "data.projectID").Str
	queries := map[string]string{"GET /api/worktree": "?projectID=" + project, "GET /api/experimental/schedule": "?sessionID=" + id}
	quoted := 0
	for _, rt := range routes() {
		line := strings.Replace(rt.pattern, "{sessionID}", id, 1)
		if strings.HasPrefix(line, "GET ") && !strings.Contains(line, "{") && !strings.HasSuffix(line, "/event") && !rt.page {
			text := r.call(200, line+queries[line], "").text
			equal(t, line+" has the key", strings.Contains(text, providerKey), false)
			quoted += strings.Count(text, "bad key")
		}
	}
	equal(t, "the provider's message is shown", quoted > 0, true)
}

func TestUnknownRoutes(t *testing.T) {
	r := newRig(t, "")
	for _, line := range []string{"POST /", "GET /nope", "GET /api/nope", "PUT /api/session", "GET /api/session/", "GET //api/info", "GET /api/x/../info", "HEAD /api/event"} {
		equal(t, line, r.call(404, line, "").text, "")
	}
}

func TestBadParameters(t *testing.T) {
	r := newRig(t, "")
	path := "/api/session/" + r.create("{}")
	equal(t, "kind", r.refused(400, protocol.TagInvalidRequest, `starting with "ses"`, "GET /api/session/bad", "").Kind, protocol.KindParams)
	for line, cause := range map[string]string{
		"GET " + path + "/message?limit=0":            "greater than or equal to 1\n  at [\"limit\"]",
		"GET " + path + "/message?limit=201":          "less than or equal to 200",
		"GET " + path + "/message?limit=1&limit=2":    "one value",
		"GET " + path + "/message?order=up":           "asc, desc",
		"POST " + path + "/interrupt?drop=1":          "true or false",
		"GET /api/session?search=%zz":                 "valid query",
		"GET /api/location?location[directory]=there": "there",
	} {
		equal(t, line, r.refused(400, protocol.TagInvalidRequest, cause, line, "").Kind, protocol.KindQuery)
	}
}

func TestBodies(t *testing.T) {
	r := newRig(t, "")
	id := r.create("{}")
	line := "POST /api/session/" + id + "/prompt"
	nested := func(depth int) string {
		return `{"text":"x","resume":false,"other":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	for body, cause := range map[string]string{
		"":                                "there is none",
		"null":                            "Expected object, got null",
		"[]":                              "Expected object, got array",
		"{not json":                       "valid JSON",
		`{"text":"x"} {}`:                 "after top-level value",
		"{\"text\":\"\xff\"}":             "UTF-8",
		`{}`:                              "Missing key\n  at [\"text\"]",
		`{"text":null,"Text":"x"}`:        "Missing key",
		`{"text":5}`:                      "Expected string, got number\n  at [\"text\"]",
		`{"text":"x","resume":"no"}`:      "Expected boolean",
		`{"text":"x","metadata":[]}`:      `["metadata"]`,
		`{"text":"x","delivery":"later"}`: "later",
		`{"text":"x","id":"bad"}`:         "msg_",
		nested(maxNesting + 1):            "nested",
		strings.Repeat("[", 1<<20):        "nested",
		`{"text":"x","files":[{"uri":"a"},{"uri":1}]}`:                                  `["files"][1]["uri"]`,
		`{"text":"x","files":[{"uri":"a","mention":{"start":1.5}}]}`:                    `["mention"]["start"]`,
		`{"text":"x","agents":[` + strings.Repeat(`{"name":"a"},`, maxEntries) + `{}]}`: "entries",
	} {
		equal(t, "kind", r.refused(400, protocol.TagInvalidRequest, cause, line, body).Kind, protocol.KindPayload)
	}
	r.refused(400, protocol.TagInvalidRequest, "bytes", "POST /api/session/"+id+"/form/frm_1/reply", `{"answer":{"q0":"`+strings.Repeat("x", maxUntypedBytes)+`"}}`)
	equal(t, "events after refusals", get[session.Status](r, "/api/troupe/session/"+id).Seq, 0)

	r.call(200, line, nested(maxNesting))
	r.call(200, line, `{"resume":false,"text":"\"`+strings.Repeat("[", 2*maxNesting)+`"}`)
	r.call(200, line, "\uFEFF"+`{"text":"","resume":false,"TEXT":1,"id":null,"files":null,"metadata":null,"delivery":null}`+"\r\n")
}

func TestBodyLimits(t *testing.T) {
	r := newRig(t, `"request_bytes": 1024`)
	full := "{" + strings.Repeat(" ", 1022) + "}"
	r.call(200, "POST /api/session", full)
	r.refused(413, protocol.TagInvalidRequest, "1024", "POST /api/session", full+" ")
	chunked := r.open("POST /api/session", io.MultiReader(strings.NewReader(full+" ")))
	chunked.Body.Close()
	equal(t, "status with no length", chunked.StatusCode, 413)
	equal(t, "status before the body", r.statusOf(r.dial("POST /api/session", "Content-Length: 2000")), 413)
}

func TestBodyDeadline(t *testing.T) {
	r := newRig(t, "", func(s *Server) { s.timeouts.body = 50 * time.Millisecond })
	equal(t, "status", r.statusOf(r.dial("POST /api/session", "Content-Length: 2")), 408)
	equal(t, "status", r.statusOf(r.dial("POST /api/nope", "Content-Length: 2")), 404)
}

func (r *rig) statusOf(conn io.Reader) int {
	r.Helper()
	res, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(r.T, err)
	defer res.Body.Close()
	return res.StatusCode
}
