//go:build slow

package cluster

import (
	"net/http"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

func TestUndoKnowsOfCommandsOnOtherNodes(t *testing.T) {
	s := newFixture(t)
	nodes := s.startAll()
	slow, quick := s.sessionOn(nodes[0]), s.sessionOn(nodes[1])
	slow.Call(http.StatusOK, "POST", "/prompt", rig.Object{
		"id": "msg_1", "text": "run echo 1 > mine; until [ -e .git/go ]; do sleep 0.1; done",
	})
	s.AwaitFile("mine")
	quick.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_1", "text": "run echo 1 > theirs"})
	quick.Await("idle")
	s.Write(".git/go", "")
	slow.Await("idle")

	for _, session := range []rig.Session{slow, quick} {
		refusal := session.Call(http.StatusConflict, "POST", "/revert/stage", rig.Object{"messageID": "msg_1"})
		rig.Contains(t, refusal.Raw, "may have changed theirs;")
	}
	rig.Equal(t, "the diff", slow.Call(http.StatusOK, "GET", "/diff", nil).Get("data.#.file").Raw, `["mine"]`)
	rig.Equal(t, "the files", s.Read("mine")+s.Read("theirs"), "1\n1\n")
}
