package js

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const emptyPlugin = `export default { id: "p", setup() {} }`

type files = map[string]string

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func folder(t *testing.T, content files) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	write(t, dir, content)
	return dir
}

func write(t *testing.T, dir string, content files) {
	t.Helper()
	for name, text := range content {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
}

func failsWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v, want one with %q", err, part)
		}
	}
}

func TestTheRevisionCoversEverySource(t *testing.T) {
	dir := folder(t, files{
		"p.ts":                    `import {a} from "./lib/a.js"; import b from "b"; console.log(a, b);` + emptyPlugin,
		"lib/a.ts":                `export const a: number = 1`,
		"node_modules/b/index.js": `module.exports = "installed"`,
	})
	compile := func() *Script { return Compile(filepath.Join(dir, "p.ts"), dir) }
	s := compile()
	must(t, s.err)
	if strings.Contains(string(s.code), "installed") {
		t.Error("an installed package was compiled in")
	}
	write(t, dir, files{"other.ts": "1"})
	if compile().Revision != s.Revision {
		t.Error("the revision changed with no source")
	}
	for _, name := range []string{"lib/a.ts", "node_modules/b/index.js", "p.ts"} {
		if !slices.Contains(s.Watch, filepath.Join(dir, name)) {
			t.Errorf("%s is not among %q", name, s.Watch)
		}
		before := compile().Revision
		write(t, dir, files{name: "export const a = 2"})
		if compile().Revision == before {
			t.Errorf("the revision does not cover %s", name)
		}
	}
}

func TestWhatWouldMendAScriptIsWatched(t *testing.T) {
	for _, c := range []struct {
		source, cause, mend string
		beside              files
	}{
		{source: `import "./lib/a"`, cause: `p.ts:1:8: cannot find "./lib/a"`, mend: "plugins/lib/a/index.ts"},
		{source: `import "../a.js"`, cause: `cannot find "../a.js"`, mend: "a.ts"},
		{source: `import "@s/a"`, cause: "Troupe installs no packages", mend: "node_modules/@s/a/index.js"},
		{source: `import "a"`, cause: `cannot find "a"`, mend: "node_modules/a/dist/a.js", beside: files{"node_modules/a/package.json": `{"exports":{".":{"import":"./dist/a.js"}}}`}},
		{source: `import "./a"`, cause: "a.ts:2:7: Unexpected", mend: "plugins/a.ts", beside: files{"plugins/a.ts": "\nlet = = 1"}},
		{cause: "there is no plugin at", mend: "plugins/p.ts"},
	} {
		dir := folder(t, c.beside)
		if c.source != "" {
			write(t, dir, files{"plugins/p.ts": c.source})
		}
		broken := Compile(filepath.Join(dir, "plugins/p.ts"), dir)
		_, err := broken.Load(t.Context(), Options{})
		failsWith(t, err, c.cause)
		if !slices.Contains(broken.Watch, filepath.Join(dir, c.mend)) {
			t.Errorf("%s is not among %q", c.mend, broken.Watch)
		}
		write(t, dir, files{c.mend: "console.log()"})
		if mended := Compile(filepath.Join(dir, "plugins/p.ts"), dir); mended.err != nil || mended.Revision == broken.Revision {
			t.Errorf("%s did not give a new, good revision: %v", c.mend, mended.err)
		}
	}
}

func TestATargetsEntryIsFound(t *testing.T) {
	dir := folder(t, files{
		"plain/index.ts": "", "both/index.ts": "", "both/server.ts": "",
		"named/package.json": `{"name":"named","exports":{"./server":"./src/s.ts"}}`, "named/src/s.ts": "",
		"node_modules/@s/a/package.json": `{"main":"m.js"}`, "node_modules/@s/a/m.js": "",
	})
	for target, want := range map[string]string{
		dir + "/plain": "plain/index.ts", dir + "/both": "both/server.ts", dir + "/named": "named/src/s.ts", "@s/a": "node_modules/@s/a/m.js",
	} {
		if s := Compile(target, dir); s.err != nil || s.Entry != filepath.Join(dir, want) {
			t.Errorf("%s: got %q and %v, want %s", target, s.Entry, s.err, want)
		}
	}
	failsWith(t, Compile("absent", dir).err, `cannot find the package "absent" from `+dir)
}

func TestTheCompilersLimits(t *testing.T) {
	var imports string
	for i := range maxErrors + 2 {
		imports += fmt.Sprintf("import './%d'\n", i)
	}
	dir := folder(t, files{"many.js": imports, "large.js": ""})
	must(t, os.Truncate(filepath.Join(dir, "large.js"), maxSourceBytes+1))
	failsWith(t, Compile(filepath.Join(dir, "many.js"), dir).err, "and 2 more")
	failsWith(t, Compile(filepath.Join(dir, "large.js"), dir).err, "larger than 32 MiB")
}

func TestAMissingRuntimeIsNamed(t *testing.T) {
	dir := folder(t, files{"p.js": emptyPlugin, "node": "#!/bin/sh\n"})
	must(t, os.Chmod(filepath.Join(dir, "node"), 0o700))
	t.Chdir(dir) // A project's own "node" is no runtime.
	s := Compile(filepath.Join(dir, "p.js"), dir)
	_, err := s.Load(t.Context(), Options{Dir: dir, Env: []string{"PATH=.::/nowhere"}})
	failsWith(t, err, "need Node 20 or later, or Bun")
	_, err = s.Load(t.Context(), Options{Dir: dir, Env: []string{"PATH=" + dir, "TROUPE_PLUGIN_RUNTIME=bun"}})
	failsWith(t, err, `TROUPE_PLUGIN_RUNTIME is "bun"`)
}

func TestOutputIsCleanedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		var flooded error
		o := &output{log: slog.New(slog.NewJSONHandler(&logged, nil)), limit: maxOutputBytes, onExceeded: func(err error) { flooded = err }}
		chunk := []byte(strings.Repeat("x", 1<<20))
		for range maxOutputBytes / len(chunk) {
			_, _ = o.Write(chunk)
		}
		if text := logged.String(); flooded != nil || len(text) > 2*maxLoggedBytes || strings.Count(text, "is dropped") != 1 {
			t.Errorf("at the limit: %v, and %d bytes logged", flooded, len(text))
		}
		fmt.Fprint(o, "x")
		failsWith(t, flooded, "more than 256 MiB")

		time.Sleep(outputWindow)
		fmt.Fprint(o, "\x1b[2Jagain")
		if text := logged.String() + o.tailNote(); strings.Count(text, "again") != 2 || strings.Contains(text, "u001b") || strings.Contains(text, "\x1b") {
			t.Errorf("the next minute's output is %q", text[max(0, len(text)-600):])
		}
	})
}

func TestAScriptInUTF16IsCompiledAndKnownAsAGuard(t *testing.T) {
	const source = `import "./lib.js"; const hook: string = "execute.before"; console.log(hook);` + emptyPlugin
	dir := folder(t, files{"p.ts": source, "lib.js": "console.log(import.meta.url)"})
	clean := Compile(filepath.Join(dir, "p.ts"), dir)
	must(t, clean.err)

	utf16 := func(ascii string) string { return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }
	write(t, dir, files{"p.ts": utf16(source), "lib.js": utf16("console.log(import.meta.url)")})
	got := Compile(filepath.Join(dir, "p.ts"), dir)
	if len(got.Guards) != 1 {
		t.Errorf("got the guards %q, want %q", got.Guards, clean.Guards)
	}
	must(t, got.err)
	if string(got.code) != string(clean.code) {
		t.Errorf("got\n%s\nwant\n%s", got.code, clean.code)
	}
}
