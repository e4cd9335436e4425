package tests

import (
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestATaskEndsAsABranchAndOneWebhookThroughAKill(t *testing.T) {
	site := newSite(t)
	remote := filepath.Join(site.Home, "remote.git")
	site.Git("clone", "-q", "--bare", ".", remote)
	receiver := site.NewReceiver()
	site.Model.Expect(rig.Shell("echo fixed >fixed"), rig.Stall("Hm"), scripted.Say(`{"n": 1.10}`))
	host := site.Serve("--webhook", receiver.URL)

	const id = "ci/12 34?"
	task := rig.Object{"id": id, "prompt": "Fix.", "repository": remote, "push": "fix/1", "schema": rig.Object{"required": []string{"n"}}}
	var racing sync.WaitGroup
	for range 3 {
		racing.Go(func() { _, _ = site.Try("POST", "/api/troupe/task", task) }) // The call below makes sure of it.
	}
	racing.Wait()
	site.Call(http.StatusOK, "POST", "/api/troupe/task", task)
	site.Model.Await(2)
	host.Kill()
	site.Serve("--webhook", receiver.URL)

	ended := site.Call(http.StatusOK, "POST", "/api/troupe/task/"+url.PathEscape(id)+"/wait", nil).Get("data")
	rig.Equal(t, "the result", ended.Get("[outcome,result,branch,files.#.file,rejected]").Raw,
		`["succeeded",{"n":1.10},"fix/1",["fixed"],[]]`)
	rig.Equal(t, "it has a cost", ended.Get("cost").Exists(), true)
	rig.Equal(t, "the branch's commits", strings.TrimSpace(site.Git("-C", remote, "rev-list", "HEAD..fix/1")), ended.Get("commit").Str)
	rig.Contains(t, site.Troupe("session", "show", id).Exits(0).Stdout(), ended.Get("sessionID").Str)
	ofTasks := func() []rig.Post {
		return slices.DeleteFunc(receiver.Webhooks(), func(p rig.Post) bool { return p.Get("type") != "task.finished" })
	}
	rig.Until(t, "the webhook comes", func() bool { return len(ofTasks()) > 0 })
	rig.Equal(t, "its data", ofTasks()[0].Get("data"), ended.Raw)

	task["push"] = "fix/2"
	rig.Contains(t, site.Call(http.StatusConflict, "POST", "/api/troupe/task", task).Get("message").Str, `is "fix/1" and not "fix/2"`)
	task["timeout"] = 1
	rig.Contains(t, site.Call(http.StatusBadRequest, "POST", "/api/troupe/task", task).Get("message").Str, "timeoutMs")
	rig.Equal(t, "a missing task", site.Call(http.StatusNotFound, "GET", "/api/troupe/task/other", nil).Get("_tag").Str, "TaskNotFoundError")
	rig.Equal(t, "the webhooks", len(ofTasks()), 1)
}
