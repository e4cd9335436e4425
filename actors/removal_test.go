package actors

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/identity/users"
)

// remove returns once a user's removal has ended.
func (w *world) remove(user string, erase bool) {
	w.t.Helper()
	must(w.t, errOf(w.parts.Users.Remove(w.ctx, user, erase)))
	must(w.t, errOf(w.parts.Removals.Await(w.ctx, user)))
}

func TestARemovalSavesTheWorkUnderWayAndAnErasureLeavesNoCopy(t *testing.T) {
	w := start(t, script{"go": calls(shell("touch work; sleep 600"))})
	git := exec.Command("sh", "-c", "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m first")
	git.Dir, git.Env = w.dir, []string{"PATH=" + os.Getenv("PATH")}
	must(t, git.Run())
	wanted := session.NewWorkspace{Repository: w.dir}
	must(t, errOf(w.parts.Workspaces.Create(w.ctx, wanted)))
	var c chat
	var made session.Workspace
	w.person("alice", users.Admin).does(func() {
		var err error
		made, err = w.parts.Workspaces.Create(w.ctx, wanted)
		must(t, err)
		c = w.create(NewSession{Directory: made.Directory}).prompt("go")
	})
	w.eventually("the command to begin", func() bool { return errOf(os.Stat(filepath.Join(made.Directory, "work"))) == nil })

	w.remove("alice", false)
	equal(t, c.status().Info.Outcome, session.Interrupted)
	unpushed, err := w.parts.Workspaces.Unpushed(w.ctx, made.ID)
	must(t, err)
	equal(t, unpushed, true)

	w.remove("alice", true)
	w.eventually("only the admin's mirror to be left", func() bool {
		w.parts.Workspaces.Wake()
		mirrors, _ := os.ReadDir(filepath.Join(made.Directory, "..", "..", "mirrors"))
		return len(mirrors) == 1
	})
}

func TestARemovalStopsAConditionThatRuns(t *testing.T) {
	w := start(t, nil)
	s := w.person("alice", users.Admin).chat().schedule(session.NewSchedule{
		When: hourly, If: &session.Condition{Run: "touch began; sleep 600"},
	})
	w.time.jump(time.Hour)
	w.eventually("the check to begin", func() bool {
		w.time.ring()
		return errOf(os.Stat(filepath.Join(w.dir, "began"))) == nil
	})
	w.remove("alice", false)
	w.eventually("the check to end", func() bool { return s.get().Outcome == session.SlotFailed })
	contains(t, s.get().Output, "cut short")
}
