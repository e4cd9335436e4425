package tests

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/tests/internal/rig"
)

func commitAll(site *rig.Site) {
	site.Git("add", ".")
	site.Git("-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "Add")
}

// newCheckout clones the site's repository into a managed workspace, and returns its location.
func newCheckout(site *rig.Site) string {
	return site.Call(http.StatusOK, "POST", "/api/troupe/workspace", rig.Object{"repository": site.Dir}).Get("data.directory").Str
}

func sessionIn(site *rig.Site, directory string) rig.Session {
	created := site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"location": rig.Object{"directory": directory}})
	return site.Session(created.Get("data.id").Str)
}

func TestAManagedWorkspaceIsConfinedAtBothLevels(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, []sandboxtest.Machine{{}, {NoNamespaces: true}}, func(t *testing.T, _ sandboxtest.Machine) {
		site := rig.New(t)
		site.UseSingleNode("it names paths in the host's data folder")
		site.AllowAll()
		site.Env["GITHUB_TOKEN"] = "forge-token"
		rig.Must(t, os.WriteFile(filepath.Join(site.Home, ".git-credentials"), []byte("https://a:b@example.com\n"), 0o600))
		site.Write("try.sh", `try() { name=$1; shift; if sh -c "$*" >/dev/null 2>&1; then printf '%s ' $name; fi; }
			objects=$(cat .git/objects/info/alternates)
			try commit 'date +%N >new && git add new && git commit -m new && git fsck'
			try hook 'mkdir -p .git/hooks && touch .git/hooks/pre-push && git config a.b c'
			try change-mirror touch $objects/new
			try mirror-config cat $objects/../config
			try other cat $1/try.sh
			try data cat ../../journal/WITNESS
			try credentials cat $2/.git-credentials
			try token printenv GITHUB_TOKEN
			echo end`)
		commitAll(site)
		for range 2 {
			host := site.Serve()
			own, other := newCheckout(site), newCheckout(site)
			s := sessionIn(site, own)
			rig.Equal(t, "what works", strings.TrimSpace(s.Run("sh try.sh "+other+" "+site.Home)), "commit hook end")
			rig.Contains(t, s.Use("read", rig.Object{"path": own + "/try.sh"}), "echo end")
			rig.Contains(t, s.Use("read", rig.Object{"path": other + "/try.sh"}), "data folder")
			rig.Contains(t, s.Use("grep", rig.Object{"pattern": "echo end"}), "try.sh")
			host.Stop()
			site.UseWorkspaceLevel()
		}
	})
}

func TestTheRoutesOfAManagedWorkspace(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.AllowAll()
	site.Write("sub/a.txt", "one\n")
	site.Write(".opencode/agents/own.md", "---\ndescription: Ours\n---\nBe brief.\n")
	commitAll(site)
	site.Serve()
	dir := newCheckout(site)
	s := sessionIn(site, dir+"/sub")
	s.Run("echo two >a.txt; ln -s ../../../journal/WITNESS out")
	at := "location[directory]=" + url.QueryEscape(dir)
	for path, want := range map[string]string{
		"/api/location?" + at:                                   `"directory":"` + dir + `"`,
		"/api/fs/list?path=sub&" + at:                           "sub/a.txt",
		"/api/fs/find?query=a.txt&" + at:                        "sub/a.txt",
		"/api/fs/read/sub/a.txt?" + at:                          "two",
		"/api/vcs/status?" + at:                                 "sub/a.txt",
		"/api/vcs/diff?mode=working&" + at:                      "+two",
		"/api/vcs?" + at:                                        `"provider":"git"`,
		"/api/agent?" + at:                                      "Ours",
		"/api/project":                                          `"canonical":"` + dir + `"`,
		"/api/session/" + s.ID + "/diff":                        "+two",
		"/api/session?directory=" + url.QueryEscape(dir+"/sub"): s.ID,
	} {
		rig.Contains(t, site.Text(path), want)
	}
	site.Call(http.StatusForbidden, "GET", "/api/fs/read/sub/out?"+at, nil)
	site.Call(http.StatusForbidden, "GET", "/api/fs/list?path=..&"+at, nil)
	site.Call(http.StatusNotFound, "GET", "/api/fs/list?"+at+"/none", nil)

	forked := gjson.Parse(site.Troupe("session", "fork", "--files", "--format=json", s.ID).Exits(0).Stdout())
	rig.Equal(t, "the fork's file", site.Session(forked.Get("id").Str).Run("cat a.txt; echo three >a.txt"), "two\n")
	rig.Contains(t, site.Text("/api/fs/read/sub/a.txt?"+at), "two")
}

// With three nodes, the workspaces have different homes.
func TestASessionMovesFromWorkspaceToWorkspace(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.AllowAll()
	site.Serve()
	s := site.NewSession()
	for range 4 {
		dir := newCheckout(site)
		s.Call(http.StatusNoContent, "POST", "/move", rig.Object{"directory": dir})
		rig.Contains(t, s.Run("pwd"), filepath.Base(dir))
	}
}
