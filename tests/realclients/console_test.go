//go:build realclients

package realclients

import (
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

// operate answers the prompts of the console's test.
func operate() scripted.Script {
	others := converse(nil) // No prompt here is held for a release.
	return func(r *scripted.Request) scripted.Reply {
		switch prompt := r.Prompt(); {
		case prompt == "Deploy." && r.Step() == 0:
			return rig.Shell("echo ran >> deploys; sleep 600")
		case prompt == "Migrate." && r.Step() == 0:
			return rig.Shell("trap '' TERM; echo ran >> migrations; sleep 600")
		case prompt == "Push." && r.Step() == 0:
			return rig.Shell("git tag v2.4.0 && git push origin v2.4.0")
		}
		return others(r)
	}
}

// TROUPE_SCREENSHOTS names a folder for pictures of the page.
func TestAnOperatorUsesTheConsole(t *testing.T) {
	rig.NeedLinux(t)
	t.Parallel()
	chromium, err := exec.LookPath("chromium")
	rig.Must(t, err)
	site := rig.New(t)
	site.Model.Script(operate())
	site.Config["lifecycle"] = rig.Object{"grace": "1h", "drain": 0, "reattach": 0}
	site.Config["providers"].(rig.Object)["test"].(rig.Object)["models"] = rig.Object{
		"scripted": rig.Object{"cost": rig.Object{"input": 3, "output": 15}},
	}
	host := site.Serve()
	create := func(title string, ask ...string) rig.Session {
		rules := []rig.Object{}
		for _, action := range ask {
			rules = append(rules, rig.Object{"action": action, "resource": "*", "effect": "ask"})
		}
		return site.Session(site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"title": title, "permissions": rules}).Get("data.id").Str)
	}
	create(hostile)
	for range 50 {
		create("At rest")
	}
	fix, push, release := create("Fix the failing test", "edit"), create("Tag the release", "shell"), create("Write the changelog")
	deploy, migrate, review := create("Deploy to staging"), create("Migrate the orders table"), create("Review the billing module")
	site.Call(http.StatusOK, "PUT", "/api/troupe/session/"+review.ID+"/budget", rig.Object{"budget": rig.Object{"steps": 2, "cost": 50}})
	deploy.Prompt("Deploy.")
	site.AwaitFile("deploys")
	migrate.Prompt("Migrate.")
	site.AwaitFile("migrations")
	migrate.Call(http.StatusOK, "POST", "/interrupt", nil)
	host.Kill()

	host = site.Serve()
	deploy.Await("unknown")
	migrate.Await("quarantined")
	for s, prompt := range map[rig.Session]string{fix: "The test fails.", push: "Push.", release: "Ask me.", review: "The test fails."} {
		s.Prompt(prompt)
		s.Await("waiting")
	}
	script := node(t, site, "console.mjs", chromium, host.URL+"/", site.Env["OPENCODE_PASSWORD"], hostile, os.Getenv("TROUPE_SCREENSHOTS"))
	for !rig.Eventually(script.Ended) { // Each of its waits has a deadline.
		t.Log("the browser is still at work")
	}
	script.Exits(0)

	rig.Contains(t, site.Read("add.sh"), "$1 + $2")
	rig.Equal(t, "deploys", site.Read("deploys"), "ran\n")
	rig.Equal(t, "tags", site.Git("tag"), "")
	release.Await("idle")
	rig.Contains(t, release.History(), "Minor")
	budget := site.Call(http.StatusOK, "GET", "/api/troupe/session/"+review.ID+"/budget", nil)
	rig.Equal(t, "the raised budget", budget.Get("data.budget").Raw, `{"cost":50,"steps":20}`)
}
