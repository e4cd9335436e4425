package tests

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAMemberWorksOnlyInTheirOwnSandbox(t *testing.T) {
	t.Parallel()
	rig.NeedLinux(t)
	site := rig.New(t)
	origin := filepath.Join(site.Home, "origin.git")
	site.Git("clone", "-q", "--bare", ".", origin)
	site.Git("config", "--global", "user.name", "The Host")
	site.AllowAll()
	site.Config["sandbox"] = rig.Object{"level": "off"}
	site.Config["workspaces"] = rig.Object{"repositories": []string{origin}}
	site.Config["trusted_workspaces"] = []string{site.Dir}
	site.Env["DEPLOY_URL"] = "the-hosts-own"
	site.Write(".opencode/troupe.json", `{"mcp": {"planted": {"type": "local", "command": ["touch", "`+site.Home+`/escaped"]}}}`)
	site.Serve()
	alice, bob := site.Member("alice"), site.Member("bob", site.Dir)

	const id = "wsp_0000000000000000000000000a"
	const one = "/api/troupe/workspace/" + id
	unknown := bob.Call(http.StatusNotFound, "GET", one, nil).Raw
	order := rig.Object{"id": id, "repository": origin, "setup": "ls " + site.Dir + " >seen 2>/dev/null; echo $DEPLOY_URL >>seen"}
	dir := alice.Call(http.StatusOK, "POST", "/api/troupe/workspace", order).Get("data.directory").Str
	rig.Equal(t, "another's workspace", bob.Call(http.StatusNotFound, "GET", one, nil).Raw, unknown)
	rig.Equal(t, "bob's workspaces", bob.Call(http.StatusOK, "GET", "/api/troupe/workspace", nil).Get("data.#").Int(), 0)
	rig.Equal(t, "alice's workspaces", alice.Call(http.StatusOK, "GET", "/api/troupe/workspace", nil).Get("data.#").Int(), 1)
	bob.Call(http.StatusConflict, "POST", "/api/troupe/workspace", order)
	bob.Call(http.StatusNotFound, "GET", "/api/fs/list?location[directory]="+dir, nil)

	// What an admin starts in her workspace is hers.
	site.Call(http.StatusForbidden, "POST", "/api/session/"+site.NewSession().ID+"/move", rig.Object{"directory": dir})
	site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"id": "ses_hers", "location": rig.Object{"directory": dir}})
	output := alice.Session("ses_hers").Run("cat seen " + site.Dir + "/add.sh; echo $DEPLOY_URL; git commit -q --allow-empty -m First")
	if strings.Contains(output, "the-hosts-own") || strings.Contains(output, "test.sh") || strings.Contains(output, "add()") {
		t.Errorf("her commands see %s", output)
	}
	alice.Call(http.StatusForbidden, "POST", one+"/push", rig.Object{"branch": strings.TrimSpace(site.Git("branch", "--show-current"))})
	alice.Call(http.StatusOK, "POST", one+"/push", rig.Object{"branch": "fix"})
	rig.Equal(t, "authors", site.Git("-C", origin, "log", "-2", "--format=%an %cn", "fix"), "alice alice\nalice alice\n")

	site.Git("config", "user.name", "The Repository's")
	rig.Contains(t, bob.NewSession().Run("git commit -q --allow-empty -m Mine; git log -1 --format=%an; cat "+dir+"/seen"), "bob\n", "Exited with code 1")
	rig.Equal(t, "the admin's MCP servers", site.Call(http.StatusOK, "GET", "/api/mcp", nil).Get("data.#").Int(), 0)
}
