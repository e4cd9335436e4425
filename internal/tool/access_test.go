package tool

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

func leftOut(files int) string {
	return fmt.Sprintf("\n(Files left out, because reading them is denied or needs approval: %d.)", files)
}

// meets checks the strictest effect of the rules on a call.
func (f *fixture) meets(tool Tool, in input, want session.Effect) {
	f.t.Helper()
	plan, err := f.plan(tool, in)
	f.must(err)
	got := session.Allow
	for _, access := range plan.Access {
		if effect, _ := f.Rules.Evaluate(nil, access); effect != session.Allow && got != session.Deny {
			got = effect
		}
	}
	if got != want {
		f.t.Errorf("%s %v: got %s, want %s", tool.Name, in, got, want)
	}
}

func TestExternalDirectoryBindsEveryFileTool(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "a", "../other/b": "a"})
	f.link("out", "../other")
	for _, effect := range []session.Effect{session.Ask, session.Deny} {
		f.rules(string(effect) + " external_directory *")
		for _, tool := range []Tool{read(), glob(), grep(), write(), edit()} {
			for _, path := range []string{"../other/b", f.outside + "/other/b", "out/b", "out", "~/b"} {
				f.meets(tool, onFile(path), effect)
			}
			f.meets(tool, onFile("../work/a"), session.Allow)
		}
		f.meets(glob(), input{"pattern": "../other/*"}, effect)
		f.meets(glob(), input{"pattern": "out/*"}, effect)
	}
	f.returns(grep(), input{"pattern": "a"}, "Found 1 matches\na:\n  Line 1: a\n")

	// A search that starts above a denied folder does not enter it.
	f.rules("allow external_directory *", "deny external_directory "+f.outside+"/other/*")
	f.returns(grep(), input{"pattern": "a", "path": ".."}, "Found 1 matches\na:\n  Line 1: a\n"+leftOut(1))
	f.returns(glob(), input{"pattern": "b", "path": ".."}, "No files found"+leftOut(1))
}

func TestExternalDirectoryBindsTheShell(t *testing.T) {
	f := newFixture(t, map[string]string{"sub/a": "", "../other/b": ""})
	f.link("out", "../other")
	const inside, entered, named = "inside", "entered", "named"
	for _, tc := range []struct{ command, workdir, reach string }{
		{"ls", "sub", inside},
		{"cd sub && cd .. && cat sub/a *.go $f >/dev/null 2>&1", "", inside},
		{"(cd sub); cd sub; cd -; cd sub; cd ..", "", inside},
		{"grep /etc/x a; cat <<< /etc/x", "", inside},
		{"cat ../sub/a", "sub", inside},
		{"cd sub || exit; make; cd ..", "", inside},
		{"cd sub && make; cd ..", "", inside},
		{"mkdir new; cd new; make; cd ..", "", inside},
		{"git clone url new && cd new && cd ../sub && cd ..", "", inside},
		{"cd missing; cd ..", "", entered},
		{"cd missing; cd out", "", entered},
		{"make && cd sub; cd ..", "", entered},
		{"if make; then cd sub; else cd ..; fi", "", entered},
		{"cd $DIR; cd ..", "", entered},
		{"ls", "../other", entered},
		{"ls", "out", entered},
		{"cd out", "", entered},
		{"(cd sub); cd ..", "", entered},
		{"sh -c 'pushd /'", "", entered},
		{"cd", "", entered},
		{`cd "$HOME/x"`, "", entered},
		{"cd $DIR", "", named},
		{"cat ../other/b", "", named},
		{"sudo rm -f out/*", "", named},
		{"cp a $HOME/a", "", named},
		{"cd sub; echo a > ../../other/b", "", named},
	} {
		in := input{"command": tc.command, "workdir": tc.workdir}
		f.rules()
		f.meets(shell(), in, map[string]session.Effect{inside: session.Allow, entered: session.Ask, named: session.Allow}[tc.reach])
		f.rules("deny external_directory *")
		f.meets(shell(), in, map[string]session.Effect{inside: session.Allow, entered: session.Deny, named: session.Deny}[tc.reach])
	}
}

func TestWhatTheHostNamesIsReadUnasked(t *testing.T) {
	f := newFixture(t, map[string]string{"../skill/notes": "", "../tmp/other": "", "../secret": ""})
	f.link("../skill/link", "../secret")
	f.Named = []string{f.outside + "/skill"}
	f.meets(read(), onFile("../skill/notes"), session.Allow)
	f.meets(read(), onFile("../tmp/other"), session.Ask)
	f.meets(read(), onFile("../skill/link"), session.Ask)
	f.meets(write(), onFile("../skill/notes"), session.Ask)
	f.rules("deny external_directory *")
	f.meets(read(), onFile("../skill/notes"), session.Deny)
}

func TestNoToolShowsWhatReadMayNot(t *testing.T) {
	f := newFixture(t, map[string]string{"open": "a", "secrets/key": "a", "secrets/README": "a"})
	f.link("door", "secrets")
	f.rules("deny read secrets/*", "allow read */README")
	f.returns(grep(), input{"pattern": "a"}, "Found 2 matches\nopen:\n  Line 1: a\n\nsecrets/README:\n  Line 1: a\n"+leftOut(1))
	for _, dir := range []string{"secrets", "door"} {
		f.returns(grep(), input{"pattern": "a", "path": dir}, "Found 1 matches\n"+dir+"/README:\n  Line 1: a\n"+leftOut(1))
		f.returns(grep(), input{"pattern": "b", "path": dir}, "No matches found"+leftOut(1))
		f.returns(glob(), input{"pattern": "*", "path": dir}, dir+"/README"+leftOut(1))
		f.returns(read(), input{"path": dir}, "Read directory "+dir+", entries 1-1\nREADME"+leftOut(1))
		f.meets(grep(), onFile(dir+"/key"), session.Deny)
		f.meets(edit(), onFile(dir+"/key"), session.Deny)
	}

	f.rules()
	f.Judge = func(_ context.Context, a permission.Access, effect session.Effect) session.Effect {
		if a.Resources[0] != "open" {
			return session.Deny
		}
		return effect
	}
	f.returns(grep(), input{"pattern": "a"}, "Found 1 matches\nopen:\n  Line 1: a\n"+leftOut(2))
}

func TestApprovingASearchDoesNotApproveNarrowerRules(t *testing.T) {
	f := newFixture(t, map[string]string{"open": "a", "x.key": "a"})
	f.rules("ask read *", "ask read *.key")
	f.meets(grep(), input{"pattern": "a"}, session.Ask)
	f.returns(grep(), input{"pattern": "a"}, "Found 1 matches\nopen:\n  Line 1: a\n"+leftOut(1))
}

func TestAWorkspaceSkillIsHeldToTheRulesForItsFile(t *testing.T) {
	f := newFixture(t, map[string]string{"plain.md": "", "secrets/s.md": "", "../far.md": ""})
	f.must(os.Symlink("../far.md", f.at("link.md")))
	f.rules("deny read secrets/*")
	skill := Skill(func(_ *Env, id string) (name, path, content string, ok bool) { return id, f.at(id), "", true })
	f.meets(skill, input{"id": "plain.md"}, session.Allow)
	f.meets(skill, input{"id": "../far.md"}, session.Allow)
	f.meets(skill, input{"id": "link.md"}, session.Ask)
	f.meets(skill, input{"id": "secrets/s.md"}, session.Deny)
}

func TestShellListsThePathsThatItUsesOutside(t *testing.T) {
	f := newFixture(t, nil)
	out, err := filepath.EvalSymlinks(t.TempDir())
	f.must(err)
	many := "cat"
	for i := range maxOutside + 1 {
		many += fmt.Sprintf(" %s/%d", out, i)
	}
	for command, want := range map[string][]string{
		"cat a":                                nil,
		"cd missing; cd ..":                    nil,
		"cat " + out + "/a a " + out + "/a":    {out + "/a"},
		"cd " + out + " && rm dir/*.tmp $HOST": {out, out + "/dir"},
		many:                                   {"/"},
	} {
		plan, err := f.plan(shell(), input{"command": command})
		f.must(err)
		if !slices.Equal(plan.Outside, want) {
			t.Errorf("%.80s: got %q, want %q", command, plan.Outside, want)
		}
	}
}
