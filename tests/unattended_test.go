package tests

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestVimFindsTheEndOfItsKeys(t *testing.T) {
	// Like Vim, it turns to stderr for keys. There Vim would wait on a pipe for ever.
	const vi = "#!/bin/sh\nif [ -p /dev/stderr ]; then echo waits; else echo \"leaves $1\"; fi\n"
	bin := t.TempDir()
	if err := os.WriteFile(filepath.Join(bin, "vi"), []byte(vi), 0o700); err != nil {
		t.Fatal(err)
	}
	site := newSite(t)
	site.Env["PATH"] = bin + ":" + os.Getenv("PATH")
	delete(site.Config, "shell") // The default is bash.
	site.Serve()
	site.Model.Expect(scripted.Run(scripted.Use("shell", rig.Object{"command": "vi 'a b'"})), scripted.Say("Done."))
	s := site.NewSession()
	s.Prompt("Go.")
	s.Await("idle")
	rig.Contains(t, site.Model.Await(2).Results()[0], "leaves a b")
}
