//go:build realclients

package js

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/plugin"
)

func TestAScriptThatCannotBeSetUpSaysWhy(t *testing.T) {
	for source, cause := range map[string]string{
		"export const a = 1":                                       "must have an id and a setup function",
		`export default { id: "p", effect() {} }`:                  "Effect API, which Troupe lacks",
		"\nthrow new Error('at import')":                           "at import",
		`console.error("bye"); process.exit(3)`:                    "exited with code 3 after printing: bye",
		`export default { id: "p", setup() { throw "a string" } }`: "a string",
	} {
		t.Run(cause, func(t *testing.T) { failsWith(t, newStandIn(t, files{"p.ts": source}).start(), cause) })
	}
	t.Run("its place", func(t *testing.T) {
		if strings.HasPrefix(filepath.Base(os.Getenv(runtimeVariable)), "bun") {
			t.Skip("Bun does not read the source map")
		}
		h := newStandIn(t, files{"p.ts": "type T = 1\n\nexport default { id: 'p', setup() {\nthrow new Error('no') } }"})
		failsWith(t, h.start(), "no ("+h.dir+"/p.ts:4)")
	})
	t.Run("spinning", func(t *testing.T) {
		h := newStandIn(t, files{"p.ts": "for (;;);"})
		h.options.Limits.Load = 300 * time.Millisecond
		err := h.start()
		failsWith(t, err, "did not load within")
		if !errors.Is(err, plugin.ErrCrashed) {
			t.Error("it would not be loaded again")
		}
	})
}

func TestAScriptThatDiesIsReported(t *testing.T) {
	for cause, body := range map[string]string{
		"exited with code 7":       `process.exit(7)`,
		"printed more than":        `for (const b = Buffer.alloc(1 << 20, 120); ; ) try { fs.writeSync(1, b) } catch {}`,
		"more than 64 MiB at once": `for (const b = Buffer.alloc(1 << 20, 120); ; ) fs.writeSync(9, b)`,
		"more than 4096 calls":     `for (let i = 0; i <= 4096; i++) c.session.list()`,
		"what is not a message":    `fs.writeSync(9, "hello\n")`,
	} {
		t.Run(cause, func(t *testing.T) {
			h := running(t, `c.tool.transform((e) => e.add({ name: "t", input: {}, async execute() { `+body+`; await never } }))`)
			_, err := h.tools(nil)["t"].Execute(t.Context(), plugin.ToolCall{})
			failsWith(t, err, cause)
			if !errors.Is(err, plugin.ErrInDoubt) {
				t.Errorf("the call is not in doubt: %v", err)
			}
			failsWith(t, receive(t, h.failed), cause)
		})
	}
}

func TestAScriptSurvivesItsOwnErrorsAndOutput(t *testing.T) {
	h := running(t, `
		c.tool.hook("execute.before", async (e) => {
			console.log('{"id":1}')
			require("node:child_process").execSync("cat; echo noise", { stdio: "inherit" })
			Promise.reject(new Error("unhandled"))
			await new Promise((resolve) => setTimeout(() => { setTimeout(resolve); throw new Error("uncaught") }))
			if (e.tool === "circular") e.input = e
			if (e.tool === "shape") e.tool = 5
			if (e.tool === "good") e.tool = "better"
		})`)
	for tool, cause := range map[string]string{"circular": "structure", "shape": "wrong shape"} {
		e := &plugin.ToolBefore{Tool: tool}
		failsWith(t, h.run(t.Context(), e), cause)
		if e.Tool != tool {
			t.Errorf("a failed hook changed the tool to %q", e.Tool)
		}
	}
	e := &plugin.ToolBefore{Tool: "good"}
	must(t, h.run(t.Context(), e))
	if e.Tool != "better" {
		t.Errorf("the tool is %q", e.Tool)
	}
}

func TestACancelReachesAScript(t *testing.T) {
	h := running(t, `c.tool.transform((e) => e.add({ name: "t", input: {}, async execute(_, { signal }) {
		await new Promise((resolve) => { signal.onabort = resolve; say("running") })
		return { content: "stopped" }
	} }))`)
	var result plugin.ToolResult
	execute := h.tools(nil)["t"].Execute
	must(t, h.cancelled(func(ctx context.Context) (err error) {
		result, err = execute(ctx, plugin.ToolCall{})
		return err
	}))
	isJSON(t, result, `{"content":[{"type":"text","text":"stopped"}]}`)
}

func TestAHookThatIgnoresACancelIsAbandoned(t *testing.T) {
	h := newStandIn(t, script(`c.tool.hook("execute.before", async (e) => {
		if (e.tool === "wait") { say("running"); await never }
		e.tool = "alive"
	})`))
	h.options.Limits.Grace = time.Millisecond
	must(t, h.start())
	if err := h.cancelled(func(ctx context.Context) error { return h.run(ctx, &plugin.ToolBefore{Tool: "wait"}) }); !errors.Is(err, context.Canceled) {
		t.Errorf("the hook returned %v", err)
	}
	e := &plugin.ToolBefore{}
	must(t, h.run(t.Context(), e))
	if e.Tool != "alive" {
		t.Errorf("the next call gave %q", e.Tool)
	}
}

func TestAScriptThatSpinsIsEndedWithItsChildren(t *testing.T) {
	h := newStandIn(t, script(`
		process.on("SIGTERM", () => {})
		fs.writeFileSync("pids", process.pid + "," + require("node:child_process").spawn("sleep", ["600"], { detached: true }).pid)
		c.session.hook("fork", () => { c.storage.set("running", 1); for (;;); })`))
	h.options.Limits.Grace, h.options.Limits.Stall = 50*time.Millisecond, 50*time.Millisecond
	h.keeper.Hurry()
	must(t, h.start())
	failsWith(t, h.cancelled(func(ctx context.Context) error { return h.run(ctx, &plugin.SessionFork{}) }), "canceled")
	failsWith(t, receive(t, h.failed), "did not respond")
	h.unload()
	if left := alive(t, h.dir); left != "" {
		t.Errorf("these are left: %s", left)
	}
}

// alive returns the commands of those in the file "pids" that still run.
func alive(t *testing.T, dir string) (left string) {
	pids, err := os.ReadFile(filepath.Join(dir, "pids"))
	must(t, err)
	for pid := range strings.SplitSeq(string(pids), ",") {
		if command, _ := os.ReadFile("/proc/" + pid + "/cmdline"); len(command) > 0 { // A zombie has none.
			left += string(command)
		}
	}
	return left
}

func TestAPluginThatIsNeverSetUpLeavesNoProcess(t *testing.T) {
	h := newStandIn(t, files{"p.ts": `require("node:fs").writeFileSync("pids", String(process.pid));` + emptyPlugin})
	h.options.Limits.Spare = time.Millisecond
	p, err := h.load()
	must(t, err)
	for deadline := time.Now().Add(long); alive(t, h.dir) != ""; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the process is still there")
		}
	}
	must(t, h.setUp(p))
	if alive(t, h.dir) == "" {
		t.Error("a late setup has no process")
	}
}

func TestACleanUpThatSpinsIsCutShort(t *testing.T) {
	h := newStandIn(t, script(`fs.writeFileSync("pids", String(process.pid)); return () => { for (;;); }`))
	h.options.Limits.Cleanup = 50 * time.Millisecond
	must(t, h.start())
	h.unload()
	if alive(t, h.dir) != "" || len(h.failed) > 0 {
		t.Error("the process is left, or its end was reported as a failure")
	}
}

func TestWhatAScriptAsksForIsBounded(t *testing.T) {
	h := running(t, `
		for (let i = 0; i < 100; i++) await c.session.hook("unknown" + i, () => {})
		try { for (;;) await c.session.hook("fork", () => {}) } catch (error) { say(error.message) }`)
	h.hears(`"a plugin may have 1024 registrations"`)
	if n := len(h.warned()); n != maxWarnings {
		t.Errorf("%d warnings", n)
	}

	b := &bridge{child: &child{conn: newConn(Limits{})}}
	for range maxStreams {
		_, err := b.open(&lentBody{})
		must(t, err)
	}
	_, err := b.open(&lentBody{})
	failsWith(t, err, "4096 streams")
}
