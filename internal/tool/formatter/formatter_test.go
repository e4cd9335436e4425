package formatter

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestChoice(t *testing.T) {
	root := t.TempDir()
	t.Setenv("PATH", filepath.Join(root, "path"))
	for name, text := range map[string]string{
		"path/gofmt": "", "path/clang-format": "", "node_modules/.bin/prettier": "",
		"web/package.json": `{"devDependencies": {"prettier": "3"}}`,
	} {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	on := Setting{Reset: true, On: true}
	with := func(e Entry) Setting { return Setting{On: true, Entries: []Entry{e}} }
	own := with(Entry{Name: "own", Command: []string{"own"}, Extensions: []string{".go"}})
	for name, test := range map[string]struct {
		settings   []Setting
		untrusted  bool
		file, want string
	}{
		"off by default":  {file: "a.go"},
		"built in":        {settings: []Setting{on}, untrusted: true, file: "a.go", want: "/path/gofmt -w /a.go;"},
		"turned off":      {settings: []Setting{own, {Reset: true, Off: true}}, file: "a.go"},
		"not installed":   {settings: []Setting{on}, file: "a.rs"},
		"not used":        {settings: []Setting{on}, file: "a.c"},
		"the project's":   {settings: []Setting{on}, file: "web/src/a.ts", want: "/node_modules/.bin/prettier --write /web/src/a.ts;"},
		"needs trust":     {settings: []Setting{on}, untrusted: true, file: "web/src/a.ts"},
		"own first":       {settings: []Setting{own}, file: "a.go", want: "own;/path/gofmt -w /a.go;"},
		"disabled":        {settings: []Setting{own, with(Entry{Name: "gofmt", Disabled: new(true)})}, file: "a.go", want: "own;"},
		"another command": {settings: []Setting{with(Entry{Name: "gofmt", Command: []string{"x"}})}, file: "a.go", want: "x;"},
	} {
		c := Config{Trusted: !test.untrusted}
		for _, s := range test.settings {
			c.Add(s)
		}
		var got strings.Builder
		for _, command := range c.Commands(filepath.Join(root, test.file), root) {
			got.WriteString(strings.ReplaceAll(strings.Join(command.Argv, " "), root, "") + ";")
		}
		if got.String() != test.want {
			t.Errorf("%s: got %q, want %q", name, &got, test.want)
		}
	}
}

func TestTheNameIsOnlyData(t *testing.T) {
	const file = `/a b/'"$(echo x);$FILE*.go`
	for _, argv := range [][]string{
		{"printf", "%s", "$FILE"},
		{"sh", "-c", `printf %s $FILE`},
		{"sh", "-ec", `printf %s "$FILE"`},
		{"env", "sh", "-c", `: \'; printf %s '$FILE'`},
		{"sh", "-c", `printf %s "$1"`, "sh", "$FILE"},
	} {
		c := Entry{Command: argv}.commandFor(file)
		cmd := exec.CommandContext(t.Context(), c.Argv[0], c.Argv[1:]...)
		cmd.Env = append(os.Environ(), c.Env...)
		if got, err := cmd.Output(); err != nil || c.Err != nil || string(got) != file {
			t.Errorf("%q: %v, %v: %s", argv, err, c.Err, got)
		}
	}
	script := Entry{Command: []string{"python3", "-c", "open('$FILE')"}}
	if script.commandFor(file).Err == nil || script.commandFor("/a/b.py").Argv[2] != "open('/a/b.py')" {
		t.Error("another language's script must get plain names, and only those")
	}
}
