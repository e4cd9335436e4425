package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAWorkspaceFromCreationToDeletion(t *testing.T) {
	t.Parallel()
	const all = "/api/troupe/workspace"
	site := rig.New(t)
	site.AllowAll()
	origin := filepath.Join(site.Home, "origin.git")
	site.Git("clone", "-q", "--bare", ".", origin)
	site.Config["workspaces"] = rig.Object{"repositories": []string{origin}, "setup": "echo prepared >note"}
	site.Serve()

	site.Call(http.StatusForbidden, "POST", all, rig.Object{"repository": site.Dir})
	failed := site.Call(http.StatusBadRequest, "POST", all, rig.Object{"repository": origin, "setup": "echo because; false"})
	rig.Contains(t, failed.Get("message").Str, "exited with code 1", "because")
	made := site.Call(http.StatusOK, "POST", all, rig.Object{"repository": origin}).Get("data")
	one := all + "/" + made.Get("id").Str
	rig.Equal(t, "the list", site.Call(http.StatusOK, "GET", all, nil).Get("data.#.id").Raw, "["+made.Get("id").Raw+"]")

	site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"id": "ses_1", "location": rig.Object{"directory": made.Get("directory").Str}})
	s := site.Session("ses_1")
	rig.Contains(t, s.Run("cat note; echo fixed >add.sh"), "prepared")
	rig.Contains(t, site.Call(http.StatusConflict, "DELETE", one, nil).Raw, "not pushed")
	site.Call(http.StatusOK, "POST", one+"/push", rig.Object{"branch": "fix"})
	rig.Equal(t, "the branch", site.Git("-C", origin, "show", "fix:add.sh"), "fixed\n")

	site.Model.Expect(rig.Stall("Thinking"))
	s.Prompt("More.")
	site.Model.Await(3)
	rig.Contains(t, site.Call(http.StatusConflict, "DELETE", one, nil).Raw, "ses_1 is at work")
	site.Call(http.StatusNoContent, "DELETE", one+"?force=true", nil)
	site.Call(http.StatusNotFound, "GET", one, nil)
	rig.Contains(t, s.History(), "interrupted")
	rig.Contains(t, s.Call(http.StatusConflict, "POST", "/prompt", rig.Object{"text": "Again."}).Raw, "was deleted")
}

func TestWorkspaceCommandsNeedNoHost(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	run := func(args ...string) string {
		return site.Troupe(append([]string{"workspace"}, args...)...).Exits(0).Stdout()
	}
	made := gjson.Parse(run("create", ".", "--setup", "echo prepared >note", "--format", "json"))
	id := made.Get("id").Str
	rig.Must(t, os.RemoveAll(made.Get("directory").Str))
	rig.Contains(t, run("push", id, "fix", "-m", "Add a note"), "to fix.")
	rig.Contains(t, site.Git("show", "fix"), "Add a note", "+prepared")
	rig.Contains(t, run("show", id), "Rebuilt", "echo prepared", "Pushed")
	rig.Contains(t, run("list"), id, "fix", site.Dir)
	rig.Contains(t, site.Troupe("doctor").Exits(0).Stdout(), "1 checkout")
	run("delete", id)
	rig.Contains(t, site.Troupe("workspace", "show", id).Exits(1).Stderr(), "was deleted")
}
