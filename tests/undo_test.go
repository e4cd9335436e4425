package tests

import (
	"net/http"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestUndoInASharedCheckout(t *testing.T) {
	site := newSite(t)
	site.Write(".gitignore", "*.sh\n*.local\n") // add.sh is tracked all the same.
	site.Serve()
	site.Model.Expect(
		rig.Shell("echo changed > add.sh; echo 1 > notes.local; "+
			"until [ -e .git/go ]; do sleep 0.02; done"),
		scripted.Run(scripted.Use("write", rig.Object{"path": "theirs", "content": "kept"})),
		scripted.Say("Done."), scripted.Say("Done."),
	)
	mine, neighbour := site.NewSession(), site.NewSession()
	mine.Call(http.StatusOK, "POST", "/prompt", rig.Object{"id": "msg_mine", "text": "Build."})
	site.AwaitFile("notes.local")
	neighbour.Prompt("Write.")
	neighbour.Await("idle")
	site.Write(".git/go", "")
	mine.Await("idle")

	rig.Equal(t, "the diff", mine.Call(http.StatusOK, "GET", "/diff", nil).Get("data.#.file").Raw, `["add.sh"]`)
	staged := mine.Call(http.StatusOK, "POST", "/revert/stage", rig.Object{"messageID": "msg_mine"})
	rig.Equal(t, "the revert", staged.Get("data.files.#.file").Raw, `["add.sh","notes.local (not put back: git ignores it)"]`)
	rig.Equal(t, "the neighbour's file", site.Read("theirs"), "kept")
	rig.Contains(t, site.Read("add.sh"), "$1 - $2")
	rig.Contains(t, site.Troupe("session", "show", mine.ID).Exits(0).Stdout(), "Not put back: notes.local (git ignores it)")
}
