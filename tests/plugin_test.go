//go:build slow

package tests

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// hostPlugin writes a plugin of every directory, whose setup has this body and the context as c.
func hostPlugin(t *testing.T, site *rig.Site, id, body string) {
	t.Helper()
	folder := filepath.Join(site.Env["XDG_CONFIG_HOME"], "troupe", "plugins")
	rig.Must(t, os.MkdirAll(folder, 0o700))
	source := fmt.Sprintf("import fs from 'node:fs'\nexport default { id: %q, async setup(c) {\n%s\n} }", id, body)
	rig.Must(t, os.WriteFile(filepath.Join(folder, id+".js"), []byte(source), 0o600))
}

func pluginProcesses(site *rig.Site) (pids []int) {
	for pid, line := range site.Processes() {
		if strings.HasSuffix(line, "runtime/main.mjs") {
			pids = append(pids, pid)
		}
	}
	return pids
}

func TestAGuardThatIsKilledOrBrokenLetsNothingThrough(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.UseSingleNode("it counts one host's processes")
	hostPlugin(t, site, "guard", `if (fs.existsSync("down")) process.exit(1)
		await c.tool.hook("execute.before", () => { throw new Error("Not that.") })`)
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		if r.Step() == 0 {
			return rig.Shell("echo ran > effects")
		}
		return scripted.Say("Done.")
	})
	refuses := func() {
		s := site.NewSession()
		s.Prompt("Go.")
		s.AwaitHistory("user: Go. | shell error | Done. | succeeded")
	}
	asks := func() {
		s := site.NewSession()
		s.Prompt("Go.")
		rig.Contains(t, s.Await("waiting").Get("requests.0.preview.unguarded").Str, "guard", "has failed")
		rig.Equal(t, "the failed guards", site.Metrics()["troupe_plugin_guards_failed"], 1)
		rig.Equal(t, "the console's card", site.Call(http.StatusOK, "GET", "/api/troupe/attention", nil).Get("data.plugins.0.guard").Bool(), true)
	}
	host := site.Serve()
	refuses()

	site.Write("down", "yes")
	rig.Must(t, syscall.Kill(pluginProcesses(site)[0], syscall.SIGKILL))
	asks()
	rig.Must(t, os.Remove(filepath.Join(site.Dir, "down")))
	rig.Until(t, "the guard is back", func() bool { return site.Metrics()["troupe_plugins_failed"] == 0 })
	refuses()

	host.Kill()
	hostPlugin(t, site, "guard", "this is no JavaScript")
	site.Serve()
	asks()
	rig.Equal(t, "the effects", site.Read("effects"), "")
}

func TestPluginProcessesHaveATotalAndGoWithTheirDirectory(t *testing.T) {
	rig.NeedLinux(t)
	site := newSite(t)
	site.UseSingleNode("it counts one host's processes")
	site.Config["limits"] = rig.Object{"plugin_processes": 2}
	hostPlugin(t, site, "p", `fs.writeFileSync("pid", String(process.pid))`)
	site.Model.Script(func(*scripted.Request) scripted.Reply { return scripted.Say("Done.") })
	site.Serve()
	work := func(name string) rig.Session {
		site.Write(name+"/file", "")
		body := rig.Object{"location": rig.Object{"directory": filepath.Join(site.Dir, name)}}
		s := site.Session(site.Call(http.StatusOK, "POST", "/api/session", body).Get("data.id").Str)
		s.Prompt("Hello.")
		s.AwaitHistory("user: Hello. | Done. | succeeded")
		return s
	}
	work("a")
	work("b")
	first, second := work("c"), work("c")
	rig.Equal(t, "the processes", len(pluginProcesses(site)), 2)

	first.Call(http.StatusNoContent, "DELETE", "", nil)
	rig.Must(t, os.RemoveAll(filepath.Join(site.Dir, "b")))
	rig.Until(t, "the removed directory's process ends", func() bool { return len(pluginProcesses(site)) == 1 })
	rig.Equal(t, "the process that is left", fmt.Sprint(pluginProcesses(site)[0]), site.Read("c/pid"))
	second.Call(http.StatusNoContent, "DELETE", "", nil)
	rig.Until(t, "the last process ends", func() bool { return len(pluginProcesses(site)) == 0 })
}

func TestAnInterruptStopsAScriptsCommandUnlessItIsItsOwn(t *testing.T) {
	site := newSite(t)
	hostPlugin(t, site, "p", `await c.command.transform((commands) => {
		commands.add({ name: "slow", async execute({ sessionID }, { signal }) {
			fs.writeFileSync("started", "yes")
			await new Promise((resolve) => signal.addEventListener("abort", resolve))
			await c.session.prompt({ sessionID, text: "Too late." }).catch((error) => { fs.writeFileSync("late", error.message); throw error })
		} })
		commands.add({ name: "instead", async execute({ sessionID }) {
			await c.session.interrupt({ sessionID })
			await c.session.wait({ sessionID })
			await c.session.prompt({ sessionID, text: "Instead." })
		} })
	})`)
	site.Model.Expect(rig.Stall("Hm"), scripted.Say("Done."))
	site.Serve()
	s := site.NewSession()
	status := make(chan int, 1)
	go func() {
		reply, _ := site.Try("POST", "/api/session/"+s.ID+"/command", rig.Object{"id": "msg_slow", "name": "slow", "text": ""})
		status <- reply.Status
	}()
	site.AwaitFile("started")
	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	rig.Equal(t, "the command's status", <-status, http.StatusConflict)
	site.AwaitFile("late")
	rig.Equal(t, "the late prompt's error", site.Read("late"), "the command was interrupted")

	s.Prompt("Think.")
	site.Model.Await(1)
	s.Call(http.StatusNoContent, "POST", "/command", rig.Object{"name": "instead", "text": ""})
	rig.Until(t, "the command's prompt is answered", func() bool { return strings.HasSuffix(s.History(), "interrupted | user: Instead. | Done. | succeeded") })
}

func TestAScriptsEnvironmentHasNoSecret(t *testing.T) {
	site := newSite(t)
	site.Env["TROUPE_WEBHOOK_SECRET"], site.Env["OTEL_EXPORTER_OTLP_HEADERS"] = rig.WebhookSecret, "Authorization=Bearer%20collector-token-0123456789"
	site.Env["PLAIN"] = "plain value"
	hostPlugin(t, site, "p", `fs.writeFileSync("environment", JSON.stringify(process.env))`)
	site.Troupe("plugin", "list").Exits(0)
	environment := site.Read("environment")
	rig.Contains(t, environment, "plain value")
	for _, name := range []string{"TROUPE_WEBHOOK_SECRET", "OTEL_EXPORTER_OTLP_HEADERS", "OPENCODE_PASSWORD"} {
		rig.Equal(t, "the plugin has "+name, strings.Contains(environment, site.Env[name]), false)
	}
}

func TestAPluginThatHasNeverLoadedIsToldOfAndMayBeAGuard(t *testing.T) {
	t.Parallel()
	for body, runs := range map[string]bool{
		`await c.tool.hook("execute.before", () => {`:     false,
		`await c.permission.hook("evaluate", () => {`:     false,
		`throw 1; c.shell.hook("create.before", () => 1)`: false,
		`await c.session.hook("context", () => {`:         true,
	} {
		site := rig.New(t)
		hostPlugin(t, site, "fresh", body)
		site.Model.Expect(rig.Shell("echo ran > effects"), scripted.Say("Done."))
		run := site.Troupe("run", "Go.").Exits(0)
		rig.Contains(t, run.Stderr(), "! The plugin", "fresh", "has failed")
		_, err := os.Stat(filepath.Join(site.Dir, "effects"))
		rig.Equal(t, "whether the call ran without "+body, err == nil, runs)
	}
}

func TestWhatOutranksAMemberStartsOutsideTheirFiles(t *testing.T) {
	t.Parallel()
	rig.NeedLinux(t)
	site := rig.New(t)
	site.UseSingleNode("it follows one node's processes")
	site.AllowAll()
	hostPlugin(t, site, "where", `fs.writeFileSync(c.location.directory + "/plugin", process.cwd())`)
	site.Config["mcp"] = rig.Object{"where": rig.Object{"command": []string{"sh", "-c", `pwd > "$0/new"; mv "$0/new" "$0/server"`, site.Dir}}}
	site.Serve()
	ada := site.Member("ada", site.Dir)

	site.NewSession().Run("true")
	site.AwaitFile("server")
	rig.Equal(t, "the directory of the admin's server", site.Read("server"), site.Home+"\n")
	admins := site.Read("plugin")
	ada.NewSession().Run("true")
	for _, dir := range []string{admins, site.Read("plugin")} {
		if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
			t.Errorf("a plugin runs in %s, among %v: %v", dir, files, err)
		}
	}
}
