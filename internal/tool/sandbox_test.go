package tool

import (
	"os"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
)

// confined returns a fixture at the level "workspace", beside the folders "other" and "docs".
func confined(t *testing.T) *fixture {
	f := newFixture(t, map[string]string{
		"own/a": "a own", "key": "a secret", "frozen/a": "a", "../other/a": "a secret", "../docs/a": "a doc",
		"../data/home/a": "a home",
	})
	f.Sandbox = &policy.Policy{
		Level:  policy.Workspace,
		Hidden: []string{f.DataDir, f.at("key")},
		Frozen: []string{f.at("frozen")},
		Read:   []string{f.at("../docs")},
		Write:  []string{f.Root},
		Home:   f.DataDir + "/home",
		Temp:   f.DataDir + "/tmp",
	}
	f.link("link", "../other")
	return f
}

func TestFileToolsObeyTheSandbox(t *testing.T) {
	f := confined(t)
	for _, path := range []string{"../other/a", "link/a", "/proc/self/root" + f.at("../other/a")} {
		f.fails(read(), input{"path": path}, `"sandbox.read"`)
		f.fails(grep(), input{"path": path, "pattern": "a"}, `"sandbox.read"`)
		f.fails(glob(), input{"pattern": path + "/../*"}, `"sandbox.read"`)
	}
	for path, key := range map[string]string{
		"link/a": "sandbox.write", "../docs/a": "sandbox.write", "frozen/a": "sandbox.write", "key": "sandbox.level",
		"../data/a": "data folder", "/tmp/x": "use " + f.Sandbox.Temp + "/x",
	} {
		f.fails(write(), input{"path": path, "content": "x"}, key)
		f.fails(edit(), input{"path": path, "oldString": "a", "newString": "b"}, key)
	}
	f.returns(read(), input{"path": "../docs/a"}, "Read file "+f.at("../docs/a")+", lines 1-1\n1: a doc")
	f.returns(grep(), input{"pattern": "secret"}, "No matches found")
	f.ok(write(), input{"path": "~/b", "content": "b"})
	if got := f.get("../data/home/b"); got != "b" {
		t.Errorf("the private home has %q", got)
	}
	if _, err := f.call(t.Context(), read(), input{"path": "KEY"}); err == nil || strings.Contains(err.Error(), "key") {
		t.Errorf("a hidden look-alike: %v", err)
	}
}

func TestFileToolsCannotReadTheHostsEnvironment(t *testing.T) {
	f := newFixture(t, nil)
	f.Sandbox = &policy.Policy{Level: policy.Host}
	f.link("env", "/proc/self/environ")
	f.fails(read(), input{"path": "env"}, `"sandbox.level"`)
	f.fails(grep(), input{"path": "/proc/self/environ", "pattern": "PATH"}, `"sandbox.level"`)
}

func TestALinkThatAppearsAfterTheCheckIsNotFollowed(t *testing.T) {
	f := confined(t)
	reading, err := f.plan(read(), input{"path": "own/a"})
	f.must(err)
	searching, err := f.plan(grep(), input{"path": "own/a", "pattern": "a"})
	f.must(err)
	f.must(os.RemoveAll(f.at("own")))
	f.link("own", "../other")
	for _, plan := range []*Plan{reading, searching} {
		if result, err := plan.Run(t.Context()); err == nil {
			t.Errorf("got %q", result.Output)
		}
	}
	for _, path := range []string{"own/new", "own/deeper/new"} {
		if err := save(f.at(path), []byte("x"), nil, nil); err == nil {
			t.Errorf("%s was saved", path)
		}
	}
	if entries, _ := os.ReadDir(f.at("../other")); len(entries) != 1 {
		t.Errorf("the neighbour has %v", entries)
	}
}

func TestGitIsToldOfAHiddenFile(t *testing.T) {
	f := confined(t)
	for _, line := range []string{
		"error: key: can only add regular files, symbolic links or git-directories",
		"error: key: unsupported file type",
		"error: unable to index file 'key'",
	} {
		if notes := f.denialNotes(line, f.Root); len(notes) != 2 || notes[1] != gitNote {
			t.Errorf("%s: got %q", line, notes)
		}
	}
	if notes := f.denialNotes("error: own/a: unsupported file type", f.Root); len(notes) > 0 {
		t.Errorf("a file that is not hidden: got %q", notes)
	}
}

func TestACommandsDenialsAreExplained(t *testing.T) {
	f := confined(t)
	for line, want := range map[string]string{
		"cat: link/a: No such file or directory":                         `reading BASE/other/a; to allow it, add it to "sandbox.read"`,
		"sh: 1: cannot create BASE/other/new: Directory nonexistent":     `"sandbox.write"`,
		"touch: cannot touch ‘BASE/docs/b’: Read-only file system":       `writing BASE/docs/b; to allow it, add it to "sandbox.write"`,
		"Error: EACCES: permission denied, open 'BASE/docs/a'":           `writing BASE/docs/a`,
		"/bin/sh: line 1: key: Permission denied":                        `hides BASE/work/key`,
		"error: could not write frozen/a: Device or resource busy":       `keeps BASE/work/frozen/a read-only`,
		`sudo: The "no new privileges" flag is set, which prevents ...`:  `"sandbox.level"`,
		"ssh: connect to host 192.0.2.1 port 22: Network is unreachable": `"sandbox.network"`,

		"cat: own/b: No such file or directory":              "",
		"cat: BASE/nothing: No such file or directory":       "",
		"cat: BASE/other/no/such: No such file or directory": "",
		"cat: BASE/docs/b: No such file or directory":        "",
		"/bin/sh: 1: ./own/a: Permission denied":             "",
		"/bin/sh: 1: frobnicate: not found":                  "",
		"git@example.com: Permission denied (publickey).":    "",
		"BASE/other/a is a path, and this is no error":       "",
	} {
		notes := f.denialNotes(strings.ReplaceAll(line, "BASE", f.outside), f.Root)
		got := strings.ReplaceAll(strings.Join(notes, "\n"), f.outside, "BASE")
		if !strings.Contains(got, want) || len(notes) != min(len(want), 1) {
			t.Errorf("%s:\n got %q\nwant %q", line, got, want)
		}
	}
}
