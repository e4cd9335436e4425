//go:build realclients

package realclients

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestTheManualsGuardInAWorkspace(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(filepath.Join(rig.ModuleRoot(), "docs", "how-to", "plugin.md"))
	rig.Must(t, err)
	site := rig.New(t)
	site.Write(".troupe/plugins/guard.ts", string(regexp.MustCompile("(?s)```ts\n(.*?)```").FindSubmatch(page)[1]))
	rig.Contains(t, site.Troupe("plugin", "list").Exits(0).Stderr(), "No plugins.")

	site.Config["trusted_workspaces"] = []string{site.Dir}
	host := site.Serve()
	site.Model.Expect(rig.Shell("echo push --force"), scripted.Say("I may not."))
	rig.Equal(t, "the answer", site.Troupe("run", "--command", "ship", "it").Exits(0).Stdout(), "I may not.\n")
	site.OnlySession().AwaitHistory("user: Test, commit and push: it | shell error | I may not. | succeeded")

	awaitList := func(text string) {
		t.Helper()
		rig.Until(t, "the list shows "+text, func() bool { return strings.Contains(site.Troupe("plugin", "list").Exits(0).Stdout(), text) })
	}
	site.Write(".troupe/plugins/late.ts", `import { id } from "../lib/name"; export default { id, setup() {} }`)
	awaitList("../lib/name")
	site.Write(".troupe/lib/name.ts", `export const id = "named"`)
	awaitList("named   active")
	host.Stop()
	site.AwaitNoProcesses()
}
