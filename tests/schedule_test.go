package tests

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const schedules = "/api/experimental/schedule"

func TestAConditionThatAKillCutsShortDoesNotRunAgain(t *testing.T) {
	site := newSite(t)
	host := site.Serve()
	site.Model.Expect(scripted.Say("Heard."))
	s := site.NewSession()
	made := site.Call(http.StatusOK, "POST", schedules, rig.Object{
		"sessionID": s.ID, "prompt": "Look.", "when": rig.Object{"in": "1 milli"},
		"if": rig.Object{"run": "echo ran >> effects; sleep 600"},
	})
	site.AwaitFile("effects")
	host.Kill()
	site.Serve()
	rig.Contains(t, site.Model.Await(1).Prompt(), "Look.", "cut short")
	var got gjson.Result
	rig.Until(t, "the schedule's end", func() bool {
		got = site.Call(http.StatusOK, "GET", schedules+"/"+made.Get("data.id").Str, nil).Get("data")
		return got.Get("status").Str == "done"
	})
	s.Await("idle")
	rig.Equal(t, "the firings", got.Get("runCount").Int(), 1)
	rig.Equal(t, "the condition's effects", site.Read("effects"), "ran\n")
}

func TestAScheduleIsPausedInARestoredCopy(t *testing.T) {
	site, file := newBackupSite(t)
	host := site.Serve()
	body := rig.Object{"sessionID": site.NewSession().ID, "prompt": "Look.", "when": rig.Object{"every": "1 hour"}}
	one := schedules + "/" + site.Call(http.StatusOK, "POST", schedules, body).Get("data.id").Str
	site.Troupe("backup", "--server", host.URL, file).Exits(0)
	host.Stop()
	copied := filepath.Join(site.Home, "copy")
	site.Troupe("restore", "--data", copied, file).Exits(0)
	site.Serve("--data", copied)
	rig.Equal(t, "the status", site.Call(http.StatusOK, "GET", one, nil).Get("data.status").Str, "paused")
	rig.Equal(t, "after a resume", site.Call(http.StatusOK, "POST", one+"/resume", nil).Get("data.status").Str, "active")
}
