//go:build realclients

package js

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/plugin"
)

func TestAModuleRunsOnceForEachSetupAndKnowsItsPlace(t *testing.T) {
	h := newStandIn(t, files{
		"p.ts": `import { Plugin, Model } from "@opencode/plugin"
			import { createRequire } from "node:module"
			import here from "./lib/here.ts"
			import old from "./lib/old.cjs"
			const require = createRequire(import.meta.url), fs = require("node:fs")
			fs.appendFileSync("log", [here, old, Model.Ref.parse("a/b/c#d").id] + "\n")
			await import("absent").catch(() => {})
			export default Plugin.define({ id: "its.id", setup: () => () => fs.appendFileSync("log", "cleaned\n") })`,
		"lib/here.ts":               `export default import.meta.url as string`,
		"lib/old.cjs":               `module.exports = require("node:path").basename(__dirname) + require("cjs")`,
		"node_modules/cjs/index.js": `module.exports = require("node:path").basename(__dirname)`,
	})
	p, err := h.load()
	must(t, err)
	if p.ID != "its.id" {
		t.Errorf("the id is %q", p.ID)
	}
	for range 2 {
		must(t, h.setUp(p))
		h.unload()
	}
	log, err := os.ReadFile(filepath.Join(h.dir, "log"))
	if want := strings.Repeat(fileURL(h.dir+"/lib/here.ts")+",libcjs,b/c\ncleaned\n", 2); err != nil || string(log) != want {
		t.Errorf("got %q and %v, want %q", log, err, want)
	}
}

func TestHooksKeepTheirOrderAndChangeOnlyWhatMayChange(t *testing.T) {
	h := running(t, `
		for (let i = 0; i < 20; i++) c.session.hook("model.request", (e) => { e.baseURL += i % 10 }, { providerID: "one" })
		c.session.hook("model.request", (e) => { e.sessionID = "other"; e.headers.a = "b" })
		const gone = await c.session.hook("model.request", (e) => { e.baseURL = "disposed" })
		gone.dispose(); gone.dispose()
		c.session.hook("context", (e) => { e.messages.reverse() })
		c.session.hook("title", (e) => { e.system.push("Be brief."); e.messages.push({ role: "user", content: "Hi" }); e.result = "T" })`)
	e := &plugin.ModelRequest{Request: plugin.Request{SessionID: "ses_1"}, BaseURL: "/", HeaderTimeout: time.Second}
	must(t, h.run(t.Context(), e))
	isJSON(t, []any{e.SessionID, e.BaseURL, e.Headers, e.HeaderTimeout.String(), h.hooks[0].Provider}, `["ses_1","/01234567890123456789",{"a":"b"},"1s","one"]`)

	results := []plugin.Part{{Type: "tool-result", ID: "a"}, {Type: "tool-result", ID: "b"}}
	step := &plugin.SessionContext{Messages: []plugin.Message{{Role: "tool", Content: results}}}
	must(t, h.run(t.Context(), step))
	isJSON(t, step.Messages, `[{"role":"tool","content":[{"type":"tool-result","id":"b"},{"type":"tool-result","id":"a"}]}]`)

	title := &plugin.SessionTitle{}
	must(t, h.run(t.Context(), title))
	isJSON(t, []any{title.System, title.Messages, title.Result}, `[[{"type":"text","text":"Be brief."}],[{"role":"user","content":[{"type":"text","text":"Hi"}]}],"T"]`)
}

func TestWhatTroupeLacksIsNamedOnce(t *testing.T) {
	h := running(t, `
		await c.aisdk.hook("language", () => {})
		await (await c.session.hook("experimental.idle", () => {})).dispose()
		await (await c.provider.transform(() => {})).dispose()
		await c.provider.transform(() => {})
		await c.integration.oauth.connect({}).catch((error) => say(error.message))`)
	h.hears(`"Troupe lacks integration.oauth.connect"`)
	got := strings.NewReplacer("the plugin uses ", "", ", which Troupe lacks", "").Replace(strings.Join(h.warned(), " "))
	if got != "aisdk.language session.experimental.idle provider.transform integration.oauth.connect" {
		t.Errorf("the warnings are %q", h.warned())
	}
}

func TestATransformWrapsEarlierTools(t *testing.T) {
	h := running(t, `c.tool.transform((e) => {
		for (const id of ["go", "shell"]) e.update(id, (tool) => {
			const inner = tool.execute
			tool.execute = async (input, context) => {
				const result = await inner({ n: input.n + 1 }, context)
				return { ...result, content: [...result.content, { type: "text", text: result.content[0].uri }] }
			}
		})
		e.update("read", (tool) => { tool.description += "!" })
		e.remove("write")
	})`)
	tools := h.tools(map[string]plugin.Tool{"shell": {}, "read": {Description: "Reads"}, "write": {}, "go": {
		Execute: func(_ context.Context, call plugin.ToolCall) (plugin.ToolResult, error) {
			call.Progress(call.Input)
			return plugin.ToolResult{Content: []plugin.Part{{Type: "media", MediaType: "image/png", Data: []byte("abc")}}}, nil
		},
	}})
	if len(tools) != 3 || tools["read"].Description != "Reads!" || tools["read"].Execute != nil {
		t.Errorf("the tools are %+v", tools)
	}
	call := plugin.ToolCall{Input: raw(`{"n":1}`), Progress: func(m json.RawMessage) { h.emitted <- string(m) }}
	result, err := tools["go"].Execute(t.Context(), call)
	must(t, err)
	h.hears(`{"n":2}`)
	isJSON(t, result.Content, `[{"type":"media","mediaType":"image/png","data":"YWJj"},{"type":"text","text":"data:image/png;base64,YWJj"}]`)
	_, err = tools["shell"].Execute(t.Context(), call)
	failsWith(t, err, `cannot call Troupe's own tool "shell"`)
}

func TestSchemaLibrariesDescribeAndCheckValues(t *testing.T) {
	content := script(`
		c.tool.transform((e) => {
			e.add({ name: "zod", input: z.object({ n: z.number().default(4) }), output: z.number().max(5), execute: async ({ n }) => ({ output: n }) })
			e.add({ name: "effect", input: Schema.Struct({ n: Schema.FiniteFromString }), execute: async ({ n }) => ({ output: n + 1 }) })
		})
		await c.rpc.register({ id: "r", methods: { m: { input: z.number(), output: z.number().max(5) } }, events: {} }, { m: async (n) => n })`)
	content["p.ts"] = `import { z } from "zod"; import { Schema } from "effect";` + content["p.ts"]
	h := newStandIn(t, content)
	must(t, os.Symlink(os.Getenv("TROUPE_NODE_MODULES"), filepath.Join(h.dir, "node_modules")))
	must(t, h.start())
	tools := h.tools(nil)
	for _, c := range [][3]string{
		{"zod", `{}`, "4"}, {"zod", `{"n":"x"}`, `Invalid arguments for tool "zod": n: `}, {"zod", `{"n":6}`, "Too big"}, {"effect", `{"n":"41"}`, "42"},
	} {
		result, err := tools[c[0]].Execute(t.Context(), plugin.ToolCall{Input: raw("%s", c[1])})
		if got := fmt.Sprint(string(result.Output), err); !strings.Contains(got, c[2]) || !strings.Contains(string(tools[c[0]].Input), `"properties":{"n":`) {
			t.Errorf("%s gave %s, and has the schema %s", c, got, tools[c[0]].Input)
		}
	}
	for input, want := range map[string]string{`"x"`: "rpc.invalid_input", "6": "rpc.invalid_output"} {
		_, err := h.rpc.Methods["m"].Call(t.Context(), raw("%s", input))
		if failure, ok := errors.AsType[*plugin.Error](err); !ok || failure.Type != want {
			t.Errorf("%s gave %v, want %s", input, err, want)
		}
	}
}

func TestEventsAreThoseOfTheDirectoryAndEndBeforeTheCleanUp(t *testing.T) {
	h := running(t, `
		const loop = (async () => { for await (const e of c.event.subscribe({ types: ["a"] })) say(e.n) })()
		return async () => { await loop; await say("ended") }`)
	_, err := fmt.Fprintf(h.events, strings.Repeat("data: %s\n\n", 6),
		`{"type":"b","n":1}`, `{"type":"a","n":2,"location":{"directory":"/there"}}`, `{"type":"a","n":3,"data":{"sessionID":"ses_there"}}`,
		`{"type":"a","n":4}`, `{"type":"a","n":5,"data":{"sessionID":"ses_here"}}`, raw(`{"type":"a","n":6,"location":{"directory":%q}}`, h.dir))
	must(t, err)
	for _, want := range []string{"4", "5", "6"} {
		h.hears(want)
	}
	h.unload()
	h.hears(`"ended"`)
}

func post(t *testing.T, path string) *http.Request {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://provider.invalid"+path, strings.NewReader("asked"))
	must(t, err)
	request.Header.Set("Authorization", "key")
	return request
}

func TestARequestIsChangedOrReplaced(t *testing.T) {
	h := running(t, `c.session.hook("http.request", async (e) => {
		if (e.request.url.endsWith("/replace")) {
			e.request = new Request("http://other.invalid/x", { method: "PUT", headers: e.request.headers, body: (await e.request.text()) + " twice" })
		}
		e.request.headers.set("x-agent", e.agent)
	})`)
	for path, want := range map[string]string{"/keep": "POST http://provider.invalid/keep asked 5", "/replace": "PUT http://other.invalid/x asked twice 11"} {
		e := &plugin.HTTPRequest{Request: plugin.Request{Agent: "build"}, HTTP: post(t, path)}
		must(t, h.run(t.Context(), e))
		body, err := io.ReadAll(e.HTTP.Body)
		must(t, err)
		isJSON(t, fmt.Sprint(e.HTTP.Method, " ", e.HTTP.URL, " ", string(body), " ", e.HTTP.ContentLength), quote(want))
		isJSON(t, []string{e.HTTP.Header.Get("Authorization"), e.HTTP.Header.Get("X-Agent")}, `["key","build"]`)
	}
}

func TestAResponseStreamsThroughAHook(t *testing.T) {
	h := running(t, `c.session.hook("http.response", async (e) => {
		const upper = new TransformStream({ transform: (chunk, to) => to.enqueue(Buffer.from(Buffer.from(chunk).toString().toUpperCase())) })
		switch (new URL(e.request.url).pathname) {
			case "/pipe": e.response = new Response(e.response.body.pipeThrough(upper), { status: 201 }); break
			case "/clone": e.response.clone().text().then(say); break
			case "/fail": await e.response.body.getReader().read(); throw new Error("failed")
			case "/all": await e.response.arrayBuffer()
		}
	})`)
	respond := func(path string, body io.ReadCloser) (*plugin.HTTPResponse, error) {
		e := &plugin.HTTPResponse{HTTP: post(t, path), Response: &http.Response{StatusCode: http.StatusOK, Body: body}}
		return e, h.run(t.Context(), e)
	}
	for path, want := range map[string]string{"/keep": "200 one two", "/pipe": "201 ONE TWO", "/clone": "200 one two", "/fail": "200 one two"} {
		source, provider := io.Pipe()
		firstRead := make(chan struct{})
		go func() {
			fmt.Fprint(provider, "one ")
			<-firstRead // The rest comes only if the first part has got through.
			fmt.Fprint(provider, "two")
			provider.Close()
		}()
		e, err := respond(path, source)
		if (err != nil) != (path == "/fail") {
			t.Errorf("%s: %v", path, err)
		}
		first := make([]byte, len("one "))
		_, err = io.ReadFull(e.Response.Body, first)
		must(t, err)
		close(firstRead)
		rest, err := io.ReadAll(e.Response.Body)
		must(t, errors.Join(err, e.Response.Body.Close()))
		isJSON(t, fmt.Sprintf("%d %s%s", e.Response.StatusCode, first, rest), quote(want))
	}
	h.hears(`"one two"`)

	e, err := respond("/all", io.NopCloser(strings.NewReader(strings.Repeat("x", maxLentBytes+1))))
	failsWith(t, err, "may read 16 MiB")
	if n, err := io.Copy(io.Discard, e.Response.Body); err != nil || n != maxLentBytes+1 {
		t.Errorf("the host got %d bytes and %v", n, err)
	}
}
