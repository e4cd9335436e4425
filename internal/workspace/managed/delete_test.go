package managed

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestDeletionSparesWorkUnlessItIsForced(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	root := n.create("")
	w.setUse(Use{Sessions: 1, Working: []string{"ses_1"}})
	w.fails(n.Delete(t.Context(), someID, false), session.ErrConflict, "ses_1 is at work")
	w.setUse(Use{Sessions: 1})
	w.sh(root, "echo edited >a.txt")
	w.fails(n.start().Delete(t.Context(), someID, false), session.ErrConflict, "not pushed")

	w.setUse(Use{Sessions: 1, Working: []string{"ses_1"}})
	w.ok(n.Delete(t.Context(), someID, true))
	w.check(len(must(w.Use("")).Working) == 0, "the session was not stopped")
	n.wantNothing()
	for _, err := range []error{n.Check(root + "/sub"), errOf(n.Open(t.Context(), someID)), n.Delete(t.Context(), someID, true)} {
		w.fails(err, session.ErrUnknownWorkspace, "was deleted")
	}
}

func TestWhatCountsAsUnpushed(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	n.create("echo setup >>a.txt")
	for _, step := range []struct {
		script string
		want   bool
	}{
		{"mkdir build; touch build/out; git status", false},
		{"touch new", true},
		{"rm new; mkfifo pipe", true},
		{"rm pipe", false},
		{"git commit -q --allow-empty -m empty", true},
	} {
		n.call(step.script)
		w.check(must(n.Unpushed(t.Context(), someID)) == step.want, "after %q, Unpushed is not %v", step.script, step.want)
	}
}
