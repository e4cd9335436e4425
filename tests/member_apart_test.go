package tests

import (
	"net/http"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestMembersShareADirectoryAndABatchFileAndNothingElse(t *testing.T) {
	t.Parallel()
	rig.NeedLinux(t)
	site := rig.New(t)
	site.Model.Script(func(*scripted.Request) scripted.Reply { return scripted.Say("Done.") })
	site.Write("rows.jsonl", `{"id": "row", "prompt": "Go."}`+"\n")
	host := site.Serve()
	alice, bob := site.Member("alice", site.Dir), site.Member("bob", site.Dir)
	troupe := func(as *rig.Site, args ...string) string { return as.Troupe(args...).Exits(0).Stdout() }
	for _, member := range []*rig.Site{alice, bob} {
		troupe(member, "batch", "rows.jsonl", "--id", "nightly")
	}
	hers := alice.OnlySession().ID
	host.Kill()
	site.Serve()

	his := bob.OnlySession().ID
	bob.Call(http.StatusNotFound, "POST", "/api/session/"+hers+"/prompt", rig.Object{"text": "Mine."})
	bob.Call(http.StatusNotFound, "DELETE", "/api/troupe/batch/nightly?user=alice", nil)
	rig.Contains(t, troupe(site, "session", "list"), "USER", hers+"  alice", his+"  bob")
	rig.Equal(t, "his in her list", strings.Contains(troupe(site, "session", "list", "--user", "alice"), his), false)

	// An admin's delete never guesses whose batch is meant.
	troupe(site, "batch", "delete", "nightly", "--user", "bob")
	site.Call(http.StatusNotFound, "DELETE", "/api/troupe/batch/nightly", nil)
	rig.Equal(t, "the batch that is left", site.Call(http.StatusOK, "GET", "/api/troupe/batch/nightly", nil).Get("data.user").Str, "alice")
	rig.Contains(t, troupe(alice, "batch", "show", "nightly"), hers)
}
