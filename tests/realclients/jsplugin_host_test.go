//go:build realclients

package realclients

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func installScript(t *testing.T, site *rig.Site, name, source string) {
	path := filepath.Join(site.Env["XDG_CONFIG_HOME"], "troupe", "plugins", name)
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	// The host must not find half a file.
	rig.Must(t, os.WriteFile(path+".new", []byte(source), 0o600))
	rig.Must(t, os.Rename(path+".new", path))
}

// awaitPlugin returns the plugin with that id or file name once it has the status.
func awaitPlugin(t *testing.T, site *rig.Site, name, status string) (state gjson.Result) {
	t.Helper()
	rig.Until(t, name+" is "+status, func() bool {
		for _, p := range site.Call(http.StatusOK, "GET", "/api/plugin", nil).Get("data").Array() {
			if p.Get("id").Str == name || filepath.Base(p.Get("source.path").Str) == name {
				state = p.Get("state")
			}
		}
		return state.Get("status").Str == status
	})
	return state
}

func TestTheManualsJavaScriptPluginWorks(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(rig.ModuleRoot(), "docs", "reference", "javascript-plugins.md"))
	rig.Must(t, err)
	site := rig.New(t)
	installScript(t, site, "notes.ts", string(regexp.MustCompile("(?s)```ts\n(.*?)```").FindSubmatch(page)[1]))
	site.Model.Expect(scripted.Run(scripted.Use("remember", rig.Object{"note": "Use tabs."})), scripted.Say("I will."))
	host := site.Serve()
	s := site.NewSession()
	s.Call(http.StatusNoContent, "POST", "/command", rig.Object{"name": "remember", "text": "tabs"})
	s.AwaitHistory("user: Remember this: tabs | remember completed | I will. | succeeded")
	host.Kill()

	site.Model.Expect(rig.Shell("echo push --force"), scripted.Say("I may not."))
	site.Serve()
	s = site.NewSession()
	s.Prompt("Push.")
	s.AwaitHistory("user: Push. | shell error | I may not. | succeeded")
	rig.Contains(t, string(site.Model.Await(4).Body), "Note: Use tabs.", "No force pushes.")
}

func TestAFaultyScriptAffectsOnlyItself(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	onPrompt := func(id, body string) {
		installScript(t, site, id+".js", `export default { id: "`+id+`", setup: (c) => c.session.hook("prompt", (e) => { `+body+` }) }`)
	}
	onPrompt("exits", `process.exit(9)`)
	onPrompt("floods", `console.log("\x1b[2J".repeat(1 << 20))`)
	onPrompt("throws", `e.prompt.text = "half done"; throw new Error("no")`)
	onPrompt("works", `e.prompt.text += "!"`)
	installScript(t, site, "spins.js", `import fs from "node:fs"
		export default { id: "spins", setup: (c) => c.tool.transform((tools) => tools.add({
			name: "spin", description: "Spins.", input: {}, execute() { fs.writeFileSync("spinning", "yes"); for (;;); },
		})) }`)
	installScript(t, site, "waits.ts", `import { id } from "./lib/id"; export default { id, setup() {} }`)
	site.Model.Expect(scripted.Run(scripted.Use("spin", rig.Object{})), scripted.Say("Fine."))
	host := site.Serve()
	s := site.NewSession()
	s.Prompt("Spin")
	site.AwaitFile("spinning")
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	s.Await("idle")
	s.Prompt("Again")
	s.AwaitHistory("user: Spin! | spin error | interrupted | user: Again! | Fine. | succeeded")
	rig.Until(t, "the log has both crashes", func() bool {
		return strings.Contains(host.Stderr(), "exited with code 9") && strings.Contains(host.Stderr(), "did not respond")
	})

	rig.Contains(t, awaitPlugin(t, site, "waits.ts", "failed").Raw, "cannot find", "./lib/id")
	installScript(t, site, "lib/id.ts", `export const id: string = "mended"`)
	for _, id := range []string{"mended", "exits", "floods", "spins", "throws", "works"} {
		awaitPlugin(t, site, id, "active")
	}
	host.Kill()
	if printed := host.Stdout() + host.Stderr(); len(printed) > 1<<20 || strings.Contains(printed, "\x1b[2J") {
		t.Errorf("the flood reached the host's %d bytes of output", len(printed))
	}
}

func TestAScriptWithoutARuntimeSaysSo(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.Env["PATH"] = site.Home
	installScript(t, site, "p.js", `export default { id: "p", setup() {} }`)
	site.Model.Expect(scripted.Say("Hello."))
	site.Serve()
	s := site.NewSession()
	s.Prompt("Hi.")
	s.AwaitHistory("user: Hi. | Hello. | succeeded")
	rig.Contains(t, awaitPlugin(t, site, "p.js", "failed").Raw, "need Node 20 or later, or Bun")
}
