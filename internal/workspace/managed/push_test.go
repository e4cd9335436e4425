package managed

import (
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestAPushHappensOnce(t *testing.T) {
	w := newWorld(t)
	n := w.newNode()
	root := n.create("")
	w.check(must(n.Push(t.Context(), someID, session.NewPush{Branch: "fix"})).Unchanged, "nothing was pushed as something")
	w.sh(root, "echo fixed >a.txt")
	request := session.NewPush{ID: "1", Branch: "fix", Message: "Fix it"}
	w.setUse(Use{InTurn: []string{"ses_1"}})
	w.fails(errOf(n.Push(t.Context(), someID, request)), session.ErrBusy, "ses_1")
	w.setUse(Use{})

	// The node dies once the origin has the commit.
	n.writesLeft.Store(2)
	w.fails(errOf(n.Push(t.Context(), someID, request)), session.ErrUnavailable, "")
	w.want(w.origin, "git log --format=%s fix", "Fix it\nfirst")
	n.loseLease()
	other := w.newNode()
	other.call("echo later >b.txt")
	for range 2 {
		push := must(other.Push(t.Context(), someID, request))
		w.check(push.Pushed != 0 && len(push.Files) == 1 && push.Files[0].File == "a.txt", "got %+v", push)
		w.want(w.origin, "git rev-parse fix", push.Commit)
		w.want(w.origin, "git log --format=%s fix", "Fix it\nfirst")
	}
	w.check(must(other.Unpushed(t.Context(), someID)), "a later change counts as pushed")

	w.sh(w.dir+"/person", "git commit -q --allow-empty -m theirs; git push -q ../origin.git HEAD:refs/heads/theirs")
	w.fails(errOf(other.Push(t.Context(), someID, session.NewPush{ID: "2", Branch: "theirs"})), session.ErrConflict, "theirs")
	w.check(must(other.Get(t.Context(), someID)).Push.ID == "1", "a refused push is shown as the latest")
	w.ok(errOf(other.Push(t.Context(), someID, session.NewPush{ID: "2", Branch: "fix"})))
	w.check(!must(other.Unpushed(t.Context(), someID)), "pushed work counts as unpushed")
}
