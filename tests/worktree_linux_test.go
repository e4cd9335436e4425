package tests

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// A project is a site's checkout, as the worktree routes see it.
type project struct {
	*rig.Site
	id string
}

func locateProject(site *rig.Site) project {
	location := site.Call(http.StatusOK, "GET", "/api/location?location[directory]="+url.QueryEscape(site.Dir), nil)
	return project{site, location.Get("project.id").Str}
}

func (p project) call(status int, method string, body rig.Object) rig.Reply {
	body["projectID"] = p.id
	return p.Call(status, method, "/api/worktree", body)
}

func (p project) add(body rig.Object) string {
	return p.call(http.StatusOK, "POST", body).Get("directory").Str
}

func TestAWorktreeKeepsWhatIsUncommittedUnlessForced(t *testing.T) {
	t.Parallel()
	check := func(t *testing.T, site *rig.Site, _ rig.Object) {
		site.Git("config", "status.showUntrackedFiles", "no")
		site.Serve()
		p := locateProject(site)
		first := p.add(rig.Object{"name": "side"})
		rig.Equal(t, "the folder", first, filepath.Join(site.Home, "data/troupe-worktrees", p.id[:6], "side"))
		rig.Equal(t, "the second of that name", p.add(rig.Object{"name": "side", "from": first}), first+"-2")

		main := site.Dir
		site.Dir = first
		rig.Contains(t, site.NewSession().Run("echo new > new; git status --short --branch -uall"), "HEAD (no branch)")
		refusal := p.call(http.StatusBadRequest, "DELETE", rig.Object{"directory": first, "force": false})
		rig.Equal(t, "forceRequired", refusal.Get("data.forceRequired").Bool(), true)
		rig.Equal(t, "the new file", site.Read("new"), "new\n")
		p.call(http.StatusNoContent, "DELETE", rig.Object{"directory": first, "force": true})
		p.call(http.StatusNoContent, "DELETE", rig.Object{"directory": first + "-2", "force": false})
		rig.Equal(t, "the list", p.Call(http.StatusOK, "GET", "/api/worktree?projectID="+p.id, nil).Raw, `[{"directory":"`+main+`"}]`)
	}
	t.Run("host", func(t *testing.T) {
		t.Parallel()
		check(t, rig.New(t), nil)
	})
	t.Run("workspace", func(t *testing.T) { atWorkspace(t, check) })
}

func TestWorktreesGoOnlyWhereTheyMay(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	site.Write("opencode.json", `{"worktree": {"directory": "../trees"}}`)
	site.Write("../other/opencode.json", `{"worktree": {"directory": "~/.vim"}}`)
	site.Git("init", "-q", "../other")
	site.Serve()
	p := locateProject(site)
	dir := p.add(rig.Object{"name": "a"})
	rig.Equal(t, "the folder", dir, filepath.Join(site.Home, "trees/a"))
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	rig.Equal(t, "the folder after it was deleted by hand", p.add(rig.Object{"name": "a"}), dir)

	for cause, body := range map[string]rig.Object{
		"Invalid worktree name":     {"name": "../b"},
		"Invalid branch":            {"branch": "--orphan"},
		"invalid reference: absent": {"branch": "absent", "name": "b"},
		"Worktree source not found": {"from": site.Home},
		"directory unavailable":     {"directory": filepath.Join(site.Home, "config/troupe/plugins")},
	} {
		rig.Contains(t, p.call(http.StatusBadRequest, "POST", body).Get("data.message").Str, cause)
	}
	rig.Equal(t, "a name that a failure had taken", p.add(rig.Object{"name": "b"}), filepath.Join(site.Home, "trees/b"))
	for _, dir := range []string{site.Dir, site.Home} {
		rig.Contains(t, p.call(http.StatusBadRequest, "DELETE", rig.Object{"directory": dir, "force": true}).Raw, "Invalid worktree directory")
	}
	site.Dir = filepath.Join(site.Home, "other")
	rig.Contains(t, locateProject(site).call(http.StatusBadRequest, "POST", rig.Object{}).Raw, "trusted_workspaces")
}
