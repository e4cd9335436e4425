package tests

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAMembersUsageAndBudgetOutlastADeletionAndAKill(t *testing.T) {
	t.Parallel()
	site := rig.New(t)
	awayFromMidnight()
	site.Config["users"] = rig.Object{"budget": rig.Object{"day": rig.Object{"cost": 0.001}}}
	site.Config["providers"] = rig.Object{"test": rig.Object{
		"settings": rig.Object{"baseURL": site.Model.URL},
		"models":   rig.Object{"scripted": rig.Object{"cost": rig.Object{"input": 0, "output": 500}}},
	}}
	host, own := begin(site, scripted.Say("One."), scripted.Say("Two."), scripted.Say("Three."))
	own.AwaitHistory("user: Go. | One. | succeeded")
	ann := site.Member("ann", site.Dir)
	first := ann.NewSession()
	first.Prompt("Go.")
	first.AwaitHistory("user: Go. | Two. | succeeded")
	first.Call(http.StatusNoContent, "DELETE", "", nil)
	host.Kill()

	site.Serve()
	second := ann.NewSession()
	second.Prompt("Go.")
	rig.Equal(t, "whose budget", awaitPause(t, second).Get("user").Str, "ann")
	table := ann.Troupe("usage", "--by", "user").Exits(0).Stdout()
	rig.Contains(t, table, "Total", "$0.0010 of $0.0010, reached")
	rig.Equal(t, "whether she sees the admin", strings.Contains(table, "admin"), false)
	ann.Call(http.StatusForbidden, "GET", "/api/troupe/usage/limits?user=admin", nil)
	rig.Equal(t, "another's rows", ann.Call(http.StatusOK, "GET", "/api/troupe/usage?user=admin", nil).Get("data.rows").Raw, "[]")

	site.Troupe("user", "set", "ann", "--day-cost", "1").Exits(0)
	second.AwaitHistory("user: Go. | Three. | succeeded")
	rig.Contains(t, site.Troupe("usage", "--by", "user,model", "--format", "csv").Exits(0).Stdout(),
		"user,model,cost,input,", "\nadmin,test/scripted,0.001,", "\nann,test/scripted,0.002,")
	report := gjson.Parse(site.Troupe("usage", "--user", "ann", "--format", "json").Exits(0).Stdout())
	rig.Equal(t, "her steps", report.Get("[total.steps,limits.0.month.spent.steps]").Raw, "[2,2]")
}

func TestAMemberPastTheirDiskIsStoppedAndCanPushAndDelete(t *testing.T) {
	t.Parallel()
	const all = "/api/troupe/workspace"
	site := rig.New(t)
	site.AllowAll()
	origin := filepath.Join(site.Home, "origin.git")
	site.Git("clone", "-q", "--bare", ".", origin)
	site.Config["workspaces"] = rig.Object{"repositories": []string{origin}}
	site.Config["users"] = rig.Object{"disk": "4MiB"}
	site.Serve()
	ann := site.Member("ann")
	order := rig.Object{"repository": origin}
	made := ann.Call(http.StatusOK, "POST", all, order).Get("data")
	one := all + "/" + made.Get("id").Str
	created := ann.Call(http.StatusOK, "POST", "/api/session", rig.Object{"location": rig.Object{"directory": made.Get("directory").Str}})
	s := ann.Session(created.Get("data.id").Str)

	// Neither place passes the limit alone, and git ignores the one in the checkout.
	const command = `echo big >.gitignore; head -c 3000000 /dev/urandom | tee big >$TMPDIR/big
		while head -c 9999 /dev/urandom >>big; do sleep 0.1; done`
	site.Model.Expect(rig.Shell(command))
	s.Prompt("Go.")
	rig.Equal(t, "the limit", awaitPause(t, s).Get("limit").Str, "disk")
	rig.Contains(t, ann.Call(http.StatusForbidden, "POST", all, order).Get("message").Str, "the limit is 4.0 MiB", "delete workspaces")
	rig.Contains(t, ann.Troupe("usage").Exits(0).Stdout(), "of 4.0 MiB, exceeded")
	site.Member("bob").Call(http.StatusOK, "POST", all, order)

	s.Call(http.StatusOK, "POST", "/interrupt", nil)
	s.Await("idle")
	ann.Call(http.StatusOK, "POST", one+"/push", rig.Object{"branch": "kept"})
	rig.Equal(t, "the pushed file", site.Git("-C", origin, "show", "kept:.gitignore"), "big\n")
	ann.Call(http.StatusNoContent, "DELETE", one, nil)
	rig.Until(t, "the room is free on every node", func() bool {
		disk := ann.Call(http.StatusOK, "GET", "/api/troupe/usage/limits", nil).Get("data.0.disk")
		return disk.Get("checkouts").Int()+disk.Get("checkpoints").Int() == 0
	})
	ann.Call(http.StatusOK, "POST", all, order)
}
