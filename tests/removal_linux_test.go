package tests

import (
	"crypto/rand"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestWhoDidWhatOutlastsAUsersRemoval(t *testing.T) {
	site := newSite(t)
	site.AskFor("shell")
	origin := filepath.Join(site.Home, "origin.git")
	site.Git("clone", "-q", "--bare", ".", origin)
	site.Config["workspaces"] = rig.Object{"repositories": []string{origin}}
	site.Model.Expect(rig.Shell("true"), rig.Shell("echo ran >effects; sleep 600"))
	site.Serve()
	ann := site.Member("ann", site.Dir)
	bob := site.Member("bob", site.Dir)
	bobs := bob.NewSession()
	workspace := "/api/troupe/workspace/" + ann.Call(http.StatusOK, "POST", "/api/troupe/workspace",
		rig.Object{"id": "wsp_" + rand.Text(), "repository": origin}).Get("data.id").Str

	deleted := ann.NewSession()
	ann.Troupe("session", "delete", deleted.ID).Exits(0)
	ann.Call(http.StatusForbidden, "GET", "/api/troupe/audit", nil)

	own := ann.NewSession()
	seen := site.Session(own.ID)
	own.Prompt("First.")
	own.Await("waiting")
	own.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_second", "text": "Second.", "delivery": "queue"})
	seen.Call(http.StatusOK, "POST", "/interrupt", nil)
	own.Await("idle")
	ann.Troupe("session", "resume", own.ID).Exits(0)
	request := own.Await("waiting").Get("requests.0.id").Str
	seen.Call(http.StatusNoContent, "POST", "/permission/"+request+"/reply", rig.Object{"decision": "always"})
	site.AwaitFile("effects")

	rig.Contains(t, site.Troupe("user", "remove", "ann").Exits(0).Stdout(), "stopped their work")
	rig.Equal(t, "the state", seen.Status().Get("state").Str, "idle")
	ann.Call(http.StatusUnauthorized, "GET", "/api/session", nil)
	var acts []string
	for _, e := range seen.Journal() {
		if by := e.Get("data.by").Str; by != "" {
			acts = append(acts, e.Get("type").Str+" "+by)
		}
	}
	rig.Equal(t, "the acts", strings.Join(acts, ", "),
		"inbox.admitted ann, inbox.admitted ann, cancelling admin, resumed ann, request.answered admin")

	// The name's next holder inherits nothing, and the erasure of the first leaves them alone.
	next := site.Member("ann", site.Dir)
	next.Session(own.ID).Call(http.StatusNotFound, "GET", "", nil)
	nexts := next.NewSession()
	site.Call(http.StatusConflict, "DELETE", "/api/troupe/user/bob/data", nil)
	site.Call(http.StatusOK, "GET", workspace, nil)
	rig.Contains(t, site.Troupe("user", "erase", "ann").Exits(0).Stdout(), "erased their data")
	seen.Call(http.StatusNotFound, "GET", "", nil)
	site.Call(http.StatusNotFound, "GET", workspace, nil)
	bobs.Call(http.StatusOK, "GET", "", nil)
	nexts.Call(http.StatusOK, "GET", "", nil)

	// In a cluster, the node that has refused may be the last to write.
	var entries rig.Reply
	rig.Until(t, "the refusal is recorded", func() bool {
		entries = site.Call(http.StatusOK, "GET", "/api/troupe/audit?user=ann", nil)
		return entries.Get(`data.#(action=="route.call").refused`).Bool()
	})
	rig.Contains(t, entries.Get("data.#.action").Raw, "user.erased", "user.remove", "token.create", "user.add")
	rig.Equal(t, "the deletion", entries.Get(`data.#(action=="session.delete").[user,target]`).Raw, `["ann","`+deleted.ID+`"]`)
	rig.Contains(t, site.Troupe("audit", "--action", "user").Exits(0).Stdout(), "user.remove")
}
