package tool

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/base/clock"
	"github.com/troupe/troupe/internal/secret"
	"github.com/troupe/troupe/internal/tool/outputs"
	"github.com/troupe/troupe/internal/tool/permission"
)

// input is a call's arguments.
type input = map[string]any

// fixture is a workspace, with a data folder and other files beside it.
type fixture struct {
	*Env
	t       testing.TB
	outside string
}

func newFixture(t testing.TB, files map[string]string) *fixture {
	t.Helper()
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Join(base, "work")
	f := &fixture{t: t, outside: base, Env: &Env{Directory: root, Root: root, DataDir: base + "/data", MaxOutput: 50 << 10}}
	f.Outputs = newOutputs(f.DataDir).Folder("ses_own")
	f.rules()
	f.must(os.Mkdir(root, 0o755))
	f.must(os.Mkdir(f.DataDir, 0o755))
	for name, content := range files {
		f.put(name, content)
	}
	return f
}

// testSecret is redacted from kept output.
const testSecret = "sk-0123456789abcdef"

func newOutputs(dataDir string) *outputs.Store {
	secrets := secret.NewList()
	secrets.Add(nil, []string{testSecret})
	free := func() (uint64, error) { return 1 << 40, nil }
	none := func(string) []string { return nil }
	return outputs.New(outputs.Options{DataDir: dataDir, Secrets: secrets, FreeBytes: free, Ancestors: none, Clock: clock.System{}})
}

// rules sets the default rules, followed by some in the form "EFFECT ACTION RESOURCE".
func (f *fixture) rules(lines ...string) {
	rules := permission.Defaults()
	for _, line := range lines {
		words := strings.SplitN(line, " ", 3)
		rules = append(rules, session.Rule{Effect: session.Effect(words[0]), Action: words[1], Resource: words[2]})
	}
	f.Rules = permission.Layers{rules}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) at(name string) string { return filepath.Join(f.Root, name) }

func (f *fixture) put(name, content string) {
	f.t.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.at(name)), 0o755))
	f.must(os.WriteFile(f.at(name), []byte(content), 0o644))
}

func (f *fixture) get(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(f.at(name))
	f.must(err)
	return string(data)
}

func (f *fixture) link(name, to string) { f.t.Helper(); f.must(os.Symlink(to, f.at(name))) }

func (f *fixture) plan(tool Tool, in input) (*Plan, error) {
	raw, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return tool.Plan(f.Env, raw)
}

func (f *fixture) call(ctx context.Context, tool Tool, in input) (session.Result, error) {
	plan, err := f.plan(tool, in)
	if err != nil {
		return session.Result{}, err
	}
	return plan.Run(ctx)
}

// ok makes a call that must succeed. In its text, the workspace's path is removed.
func (f *fixture) ok(tool Tool, in input) (text, metadata string) {
	f.t.Helper()
	r, err := f.call(f.t.Context(), tool, in)
	f.must(err)
	text = strings.Join(r.Output, "\n")
	if len(text) > f.MaxOutput {
		f.t.Errorf("%s returned %d bytes, over the limit of %d", tool.Name, len(text), f.MaxOutput)
	}
	return strings.ReplaceAll(text, f.Root+"/", ""), string(r.Metadata)
}

func (f *fixture) returns(tool Tool, in input, want string) {
	f.t.Helper()
	if got, _ := f.ok(tool, in); got != want {
		f.t.Errorf("%s %.200v:\n got %.500q\nwant %.500q", tool.Name, in, got, want)
	}
}

func (f *fixture) fails(tool Tool, in input, want string) {
	f.t.Helper()
	if _, err := f.call(f.t.Context(), tool, in); err == nil || !strings.Contains(err.Error(), want) {
		f.t.Errorf("%s %.200v: got error %v, want %q", tool.Name, in, err, want)
	}
}

// onFile returns, for each tool that takes a file, an input that names path.
func onFile(path string) input {
	return input{"path": path, "content": "x", "oldString": "a", "newString": "b", "pattern": "a"}
}

func allocated(fn func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	fn()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestBuiltin(t *testing.T) {
	var got []string
	var described func(at string, s any)
	described = func(at string, s any) {
		object, _ := s.(input)
		properties, _ := object["properties"].(input)
		for name, p := range properties {
			if p.(input)["description"] == nil {
				t.Errorf("%s.%s has no description", at, name)
			}
			described(at+"."+name, p.(input)["items"])
		}
	}
	for _, tool := range append(Builtin(), Skill(nil), Subagent()) {
		got = append(got, tool.Name+":"+tool.Action+map[bool]string{true: ":repeatable"}[tool.Repeatable])
		var s any
		if err := json.Unmarshal(tool.Parameters, &s); err != nil || tool.Description == "" {
			t.Errorf("%s: description %q, parameters: %v", tool.Name, tool.Description, err)
		}
		described(tool.Name, s)
	}
	want := []string{
		"edit:edit", "glob:glob:repeatable", "grep:grep:repeatable", "question:question:repeatable",
		"read:read:repeatable", "shell:shell", "webfetch:webfetch", "write:edit",
		"skill:skill:repeatable", "subagent:subagent",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestArguments(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "1\n2\n"})
	f.fails(read(), input{"wrong": 1}, "Invalid arguments for tool \"read\":\n- arguments: required: missing properties: [\"path\"]")
	f.fails(read(), input{"path": nil}, `missing properties: ["path"]`)
	f.fails(read(), input{"path": 1}, `- path: type: 1 has type "integer", want "string"`)
	f.fails(read(), input{"path": "a", "limit": 1.5}, `- limit: type: 1.5 has type "number", want "integer"`)
	f.fails(read(), input{"path": "a", "limit": -1}, "- limit: minimum: -1 is less than 0\n")
	f.fails(read(), input{"path": input{"a": 1}}, `- path: type: map[a:1] has type "object", want "string"`)
	f.fails(read(), input{"path": "a", "offset": 1e30}, "- offset: maximum: ")
	f.fails(read(), input{"path": "a\x00"}, "Invalid path")
	f.fails(read(), input{"path": strings.Repeat("a/", maxPath)}, "Invalid path")
	f.fails(glob(), input{"pattern": "*", "limit": 0}, "- limit: exclusiveMinimum: ")
	f.fails(grep(), input{"pattern": ""}, "- pattern: minLength: ")
	f.fails(question(), input{"questions": []any{nil}}, `- questions[0]: type: null has type "null", want "object"`)
	f.fails(read(), input{"path": "a", "limit": strings.Repeat("x", 1<<20)}, "x…x")
	f.returns(read(), input{"path": "a", "offset": nil, "other": -1, "limit": json.RawMessage("2.0")}, "Read file a, lines 1-2\n1: 1\n2: 2")
}

func TestAllProblemsAreReportedAtOnce(t *testing.T) {
	f := newFixture(t, nil)
	f.fails(edit(), input{"path": "a", "file_path": "b", "oldString": []int{}, "replaceAll": "maybe"}, `
- path: given twice with different values, as "file_path" and as "path"; send only one
- arguments: required: missing properties: ["newString"]
- oldString: type: [] has type "array", want "string"
- replaceAll: type: maybe has type "string", want "boolean"
`)
	f.fails(question(), input{"questions": []input{{"question": "a", "header": "b"}, {"question": "a", "options": 1}}}, `
- questions[0]: required: missing properties: ["options"]
- questions[1]: required: missing properties: ["header"]
- questions[1].options: type: 1 has type "integer", want "array"
`)
	_, err := f.plan(question(), input{"questions": make([]input, 10_000)})
	if got := strings.Count(err.Error(), "\n- "); got != maxProblems {
		t.Errorf("%d problems are reported", got)
	}
}

func TestSpecialFilesAreRefused(t *testing.T) {
	f := newFixture(t, nil)
	f.must(syscall.Mkfifo(f.at("fifo"), 0o644))
	for _, tool := range []Tool{read(), edit(), write(), grep()} {
		f.fails(tool, onFile("fifo"), "not a regular file")
	}
	f.fails(read(), onFile(os.DevNull), "not a regular file")
	f.must(syscall.Mkfifo(f.at(".gitignore"), 0o644))
	f.returns(grep(), input{"pattern": "a"}, "No matches found")

	plan, err := f.plan(read(), onFile("later"))
	f.must(err)
	f.must(syscall.Mkfifo(f.at("later"), 0o644))
	if _, err := plan.Run(t.Context()); err == nil {
		t.Error("read a FIFO that appeared after the plan")
	}
}

func TestCancelledCallsDoNothing(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "a"})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, tool := range []Tool{read(), edit(), write(), grep()} {
		if _, err := f.call(ctx, tool, onFile("a")); err == nil || f.get("a") != "a" {
			t.Errorf("%s: error %v, file %q", tool.Name, err, f.get("a"))
		}
	}
	if _, err := f.call(ctx, glob(), input{"pattern": "*"}); err == nil {
		t.Error("glob ran")
	}
}
