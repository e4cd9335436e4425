package tool

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/tool/permission"
)

// needs returns a call's access in short, with OUT for the workspace's parent.
func (f *fixture) needs(tool Tool, in input) string {
	f.t.Helper()
	plan, err := f.plan(tool, in)
	f.must(err)
	var parts []string
	for _, a := range plan.Access {
		parts = append(parts, fmt.Sprint(a.Action, a.Resources))
	}
	return strings.ReplaceAll(strings.Join(parts, " "), f.outside, "OUT")
}

func TestAccess(t *testing.T) {
	f := newFixture(t, map[string]string{".env": "", "sub/a": "", "../other/b": ""})
	f.link("innocent", ".env")
	f.link("out", "../other")
	f.link("dangling", f.outside+"/other/new")
	f.link("../alias", "work")
	for _, tc := range []struct {
		tool       Tool
		path, want string
	}{
		{read(), "sub/../.env", "read[.env]"},
		{read(), f.at("sub/a"), "read[sub/a]"},
		{read(), "innocent", "read[innocent .env]"},
		{read(), "out/b", "external_directory[OUT/other/*] read[out/b OUT/other/b]"},
		{read(), "../alias/.env", "read[OUT/alias/.env .env]"},
		{grep(), "innocent", "grep[a] read[innocent .env]"},
		{grep(), "sub", "grep[a] read[sub/*]"},
		{grep(), "out", "external_directory[OUT/other/*] grep[a] read[out/* OUT/other/*]"},
		{glob(), "../other", "external_directory[OUT/other/*] glob[a]"},
		{read(), "../other", "external_directory[OUT/other/*] read[OUT/other]"},
		{write(), "new/dir/c", "edit[new/dir/c]"},
		{write(), "../workshop/c", "external_directory[OUT/workshop/*] edit[OUT/workshop/c]"},
		{write(), "dangling", "external_directory[OUT/other/*] edit[dangling OUT/other/new]"},
		{edit(), "out/b", "external_directory[OUT/other/*] edit[out/b OUT/other/b] read[out/b OUT/other/b]"},
	} {
		if got := f.needs(tc.tool, onFile(tc.path)); got != tc.want {
			t.Errorf("%s %s: got %s, want %s", tc.tool.Name, tc.path, got, tc.want)
		}
	}

	f.Root, f.Directory = f.outside+"/alias", f.outside+"/alias/sub"
	for _, path := range []string{"a", f.outside + "/work/sub/a"} {
		if got := f.needs(write(), onFile(path)); got != "edit[sub/a]" {
			t.Errorf("%s in a linked workspace: got %s", path, got)
		}
	}
}

func TestAbsoluteRulesReachIntoTheWorkspace(t *testing.T) {
	f := newFixture(t, nil)
	rules := append(permission.Defaults(), session.Rule{Action: "*", Resource: f.at(".ssh/*"), Effect: session.Deny})
	for _, tool := range []Tool{read(), write()} {
		for path, want := range map[string]session.Effect{".ssh/key": session.Deny, "other": session.Allow} {
			plan, err := f.plan(tool, onFile(path))
			f.must(err)
			if got, _ := permission.Evaluate(rules, nil, plan.Access[0]); got != want {
				t.Errorf("%s %s: got %s, want %s", tool.Name, path, got, want)
			}
		}
	}
}

func TestDataFolderIsRefused(t *testing.T) {
	f := newFixture(t, map[string]string{"../data/journal": "a", "file": "a"})
	f.link("dir", "../data")
	f.link("new", "../data/new")
	f.link("../datalink", "data")
	f.DataDir = f.outside + "/datalink"
	for _, path := range []string{"../data", "../data/journal", "dir/journal", "dir/x/y", "new"} {
		for _, tool := range []Tool{read(), edit(), write(), grep(), glob()} {
			f.fails(tool, onFile(path), "data folder")
		}
	}
	f.fails(glob(), input{"pattern": "../data/*"}, "data folder")
	f.returns(glob(), input{"pattern": "journal", "path": ".."}, "No files found")
	f.returns(grep(), input{"pattern": "a", "path": ".."}, "Found 1 matches\nfile:\n  Line 1: a\n")
}

func TestLinkLoop(t *testing.T) {
	f := newFixture(t, nil)
	f.link("loop", "loop")
	f.fails(read(), onFile("loop"), "too many levels of symbolic links")
}

func TestLinkMovedAfterPlan(t *testing.T) {
	f := newFixture(t, map[string]string{"a": "a", "../b": "b"})
	f.link("link", "a")
	plan, err := f.plan(write(), onFile("link"))
	f.must(err)
	f.must(os.Remove(f.at("link")))
	f.link("link", "../b")
	if _, err := plan.Run(t.Context()); err == nil || f.get("a")+f.get("../b") != "ab" {
		t.Errorf("error %v, files %q and %q", err, f.get("a"), f.get("../b"))
	}
}
