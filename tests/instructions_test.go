package tests

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestAFoldersInstructionsJoinOnce(t *testing.T) {
	site := newSite(t)
	site.Config["permissions"] = []rig.Object{{"action": "read", "resource": "denied/AGENTS.md", "effect": "deny"}}
	for name, text := range map[string]string{
		"AGENTS.md": "rule-root", "a/AGENTS.md": "\ufeffrule-a\r\n", "a/b/AGENTS.md": "rule-b", "denied/AGENTS.md": "rule-denied",
		"../outside.md": "rule-outside", "a/b/x": "x", "a/y": "y", "denied/x": "x", "linked/x": "x",
	} {
		site.Write(name, text)
	}
	rig.Must(t, os.Symlink("../../outside.md", filepath.Join(site.Dir, "linked", "AGENTS.md")))
	var last atomic.Pointer[scripted.Request]
	site.Model.Script(func(r *scripted.Request) scripted.Reply {
		last.Store(r)
		if r.Step() > 0 {
			return scripted.Say("Done.")
		}
		var reads []scripted.Call
		for _, path := range []string{"a/b/x", "a/y", "denied/x", "linked/x"} {
			reads = append(reads, scripted.Use("read", rig.Object{"path": path}))
		}
		return scripted.Run(reads...)
	})
	host := site.Serve()
	s := site.NewSession()
	// turn returns how often the model had each rule at the end of a turn.
	turn := func(id string) (counts [5]int) {
		s.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": id, "text": "Read."})
		s.Await("idle")
		for i, rule := range []string{"rule-root", `\n\nrule-a\n`, "rule-b", "rule-denied", "rule-outside"} {
			counts[i] = strings.Count(string(last.Load().Body), rule)
		}
		return counts
	}
	want := [5]int{1, 1, 1, 0, 0}
	rig.Equal(t, "after parallel reads", turn("msg_1"), want)
	host.Kill()
	site.Serve()
	rig.Equal(t, "after a restart", turn("msg_2"), want)
	s.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_1"})
	rig.Equal(t, "after a revert", turn("msg_3"), want)
	s.Call(http.StatusOK, "POST", "/compact", rig.Object{})
	s.Await("idle")
	rig.Equal(t, "after a compaction", turn("msg_4"), want)
}
