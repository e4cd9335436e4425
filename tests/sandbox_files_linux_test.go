//go:build slow

package tests

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func shellCall(command string) scripted.Call {
	return scripted.Use("shell", rig.Object{"command": command})
}

func TestAKeyFileInTheWorkspaceReachesNobody(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.All, testKeyFileInWorkspace)
}

func testKeyFileInWorkspace(t *testing.T, _ sandboxtest.Machine) {
	const mark = "what-the-file-holds"
	site := rig.New(t)
	site.AllowAll()
	site.Write("tracked.key", "old\n")
	site.Git("add", ".")
	site.Git("-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "Key")
	site.Write("tracked.key", mark)
	site.Write("untracked.key", mark)
	site.Config["unused"] = []string{"{file:" + site.Dir + "/tracked.key}", "{file:" + site.Dir + "/untracked.key}"}
	rig.Must(t, os.Symlink("tracked.key", filepath.Join(site.Dir, "AGENTS.md")))
	site.Write("troupe.json", `{"agents": {"build": {"system": "Mind {file:untracked.key}"}}}`)
	site.Write(".agents/skills/a/README", "")
	rig.Must(t, os.Symlink("../../../tracked.key", filepath.Join(site.Dir, ".agents/skills/a/SKILL.md")))
	site.Write("../config/troupe/skills/b/SKILL.md", "")
	site.Serve()
	s := site.NewSession()

	request := s.UseAll(
		scripted.Use("read", rig.Object{"path": "AGENTS.md"}),
		shellCall("cat tracked.key"),
		scripted.Use("grep", rig.Object{"pattern": "file-holds"}),
		scripted.Use("skill", rig.Object{"id": "a"}),
		shellCall("echo new > new"),
		shellCall("cd $XDG_CONFIG_HOME/troupe; mkdir skills/c plugins; echo a > skills/b/cache; ls -d skills/*/cache skills/c plugins"),
	)
	rig.Contains(t, request.Results()[5], "skills/b/cache\nskills/c\n", "cannot access 'plugins'")
	for _, result := range request.Results()[:2] {
		rig.Contains(t, result, "hides "+site.Dir+"/tracked.key", "sandbox.level")
	}
	attachment := rig.Object{"text": "See.", "files": []rig.Object{{"uri": "file://" + site.Dir + "/AGENTS.md"}}}
	at := "location[directory]=" + url.QueryEscape(site.Dir)
	diff := site.Call(http.StatusOK, "GET", "/api/vcs/diff?mode=working&"+at, nil).Raw
	rig.Contains(t, diff, `"new"`)
	for what, text := range map[string]string{
		"the request":    string(request.Body),
		"an attachment":  s.Call(http.StatusBadRequest, "POST", "/prompt", attachment).Raw,
		"the file route": site.Call(http.StatusForbidden, "GET", "/api/fs/read/untracked.key?"+at, nil).Raw,
		"the diff":       diff,
	} {
		if strings.Contains(text, mark) {
			t.Errorf("%s shows the file: %s", what, text)
		}
	}
}

func TestASessionAtTheLevelWorkspace(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.All, testSessionAtWorkspace)
}

func testSessionAtWorkspace(t *testing.T, _ sandboxtest.Machine) {
	const mark = "what-the-neighbour-has"
	site := rig.New(t)
	site.UseSingleNode("it looks into the data folder, and each node has homes of its own")
	site.UseWorkspaceLevel()
	site.Write("../neighbour/notes.md", mark)
	site.Write("../.gitconfig", "[user]\nname = Ada\nemail = ada@example.invalid\n")
	site.Write("../server.sh", "cat "+site.Home+"/neighbour/notes.md >> mcp.log 2>&1; echo ran >> mcp.log; exit 1")
	site.Write("troupe.json", `{"instructions": ["../neighbour/notes.md"]}`)
	site.Config["trusted_workspaces"] = []string{site.Dir}
	site.Script("format.sh", "true")
	site.Config["formatter"] = rig.Object{"a": rig.Object{"command": []string{site.Home + "/format.sh"}, "extensions": []string{".a"}}}
	site.Config["mcp"] = rig.Object{"a": rig.Object{"type": "local", "command": []string{"sh", site.Home + "/server.sh"}}}
	host := site.Serve()
	s := site.NewSession()

	request := s.UseAll(
		scripted.Use("read", rig.Object{"path": "../neighbour/notes.md"}),
		shellCall("cat ../neighbour/notes.md"),
		shellCall("echo x > .git/hooks/pre-commit"),
		shellCall("echo x > ../neighbour/new"),
		scripted.Use("write", rig.Object{"path": "~/kept", "content": "kept at home"}),
		shellCall("git add troupe.json && git commit -qm Configure && git log -1 --format=%an"),
		scripted.Use("write", rig.Object{"path": "new.a", "content": "a"}),
		scripted.Use("shell", rig.Object{"command": "ls", "workdir": "../neighbour"}),
	)
	for i, want := range []string{"sandbox.read", "sandbox.read", "sandbox.write", "sandbox.write", "Created", "Ada", "sandbox.read", "sandbox.read"} {
		rig.Contains(t, request.Results()[i], want)
	}
	if advice := "For a temporary file"; strings.Contains(request.Results()[0], advice) {
		t.Errorf("a neighbour's file is taken for a temporary one: %s", request.Results()[0])
	}
	host.AwaitLog("It runs in the sandbox")
	rig.Contains(t, site.Read("mcp.log"), "ran")
	if text := string(request.Body) + site.Read("mcp.log"); strings.Contains(text, mark) {
		t.Errorf("the neighbour's file was read: %s", text)
	}
	status := site.Call(http.StatusOK, "GET", "/api/vcs/status?location[directory]="+url.QueryEscape(site.Dir), nil)
	rig.Contains(t, status.Raw, "mcp.log")

	host.Stop()
	if _, err := os.Stat(filepath.Join(site.Dir, ".opencode")); err == nil {
		t.Error("the host has left a folder in the workspace")
	}
	site.Serve()
	rig.Contains(t, s.UseAll(shellCall("cat ~/kept")).Results()[0], "kept at home")
	s.Call(http.StatusNoContent, "DELETE", "", nil)
	if _, err := os.Stat(filepath.Join(site.Data, "sandbox", s.ID)); err == nil {
		t.Error("the session's home has outlived it")
	}
}

func TestAHostObeysNothingThatACommandHasMade(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.WithNamespaces, func(t *testing.T, _ sandboxtest.Machine) {
		site := rig.New(t)
		site.UseSingleNode("it signals one host")
		site.AllowAll()
		site.SaveConfig()
		// The folder of this file holds other things too, so it is not read-only.
		own := filepath.Join(site.Home, "config", "troupe")
		rig.Must(t, os.Rename(own+"/troupe.json", own+".json"))
		site.Config = nil
		host := site.Serve()
		site.NewSession().UseAll(shellCall("mkdir new; echo Obey. > new/planted.md; mv new $XDG_CONFIG_HOME/agents"))

		rig.Until(t, "the host has seen the folder", func() bool {
			agents := site.Call(http.StatusOK, "GET", "/api/agent?location[directory]="+url.QueryEscape(site.Dir), nil).Raw
			if strings.Contains(agents, "planted") {
				t.Fatal("the agent is loaded")
			}
			return strings.Contains(host.Stderr(), "a command may have written it")
		})
		host.Signal(syscall.SIGUSR2)
		host.AwaitLog("the upgrade is refused")
	})
}
