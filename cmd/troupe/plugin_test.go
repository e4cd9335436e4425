package main

import "testing"

func TestPluginListNeedsNoRunningHost(t *testing.T) {
	isolate(t)
	expect(t, "plugin list", 0, "No plugins.")
	expect(t, "plugin list --format json", 0, "[]")
	expect(t, "plugin list --dir /no/such/folder", exitFailure, "not found")

	t.Setenv("OPENCODE_CONFIG_CONTENT", `{"plugins":["@loreai/opencode@latest","no-such-package"]}`)
	expect(t, "plugin list", 0, `PLUGIN            STATE   SOURCE
@loreai/opencode  active  builtin
-                 failed  no-such-package

✗ no-such-package err_`)
}
