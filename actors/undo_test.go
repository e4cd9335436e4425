package actors

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/internal/overlap"
	"github.com/troupe/troupe/actors/internal/undo"
	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/persistence"
	"github.com/troupe/troupe/scripted"
)

// held runs first, waits for [world.release], and then runs last.
func held(first, last string) string {
	return first + "; echo $$ > .git/pid; until [ -e .git/go ]; do sleep 0.01; done; " + last
}

func (w *world) release() { w.write(".git/go", "") }

var neighbourly = script{
	"slow":       calls(shell(held(":", "printf 1 > mine"))),
	"slow both":  calls(shell(held(":", "printf 1 > mine; printf more >> theirs"))),
	"job":        calls(scripted.Use("shell", map[string]any{"command": held(":", ":"), "background": true})),
	"quick":      calls(shell("printf 1 > mine")),
	"write":      calls(writes("theirs", "1")),
	"write more": calls(writes("theirs", "2")),
	"shell":      calls(shell("printf 1 > theirs")),
	"look":       calls(shell("ls")),
}

// during runs a turn, and calls meanwhile while its command is held.
func (w *world) during(prompt string, meanwhile func()) chat {
	c := w.chat().prompt(prompt)
	w.pidIn(".git/pid")
	meanwhile()
	w.release()
	return c.wait()
}

func (c chat) wantUnclear(prompt, files string) {
	c.w.t.Helper()
	_, err := c.tryStage(prompt)
	wantErr(c.w.t, err, session.ErrConflict)
	contains(c.w.t, err.Error(), "may have changed "+files+";")
	equal(c.w.t, c.status().Info.Revert, nil)
}

func unrestored(r session.Revert) (lines []string) {
	for _, u := range r.Unrestored {
		lines = append(lines, u.Name+": "+u.Reason)
	}
	return lines
}

func TestARevertLeavesWhatANeighbourWroteDuringItsCommand(t *testing.T) {
	for name, meanwhile := range map[string]func(w *world){
		"write":       func(w *world) { w.chat().turn("write") },
		"two writes":  func(w *world) { w.chat().turn("write more").turn("look").turn("write") },
		"deleted":     func(w *world) { must(w.t, w.Delete(w.ctx, w.chat().turn("write").id)) },
		"and reverts": func(w *world) { w.chat().turn("write").turn("write more").stage("write more") },
	} {
		t.Run(name, func(t *testing.T) {
			w := start(t, neighbourly, checkout)
			c := w.during("slow", func() { meanwhile(w) })
			w.crash()
			equal(t, c.messages()[1].Snapshot.Files, []string{"mine"})
			equal(t, c.diff(DiffQuery{}), []string{"added mine"})
			c.stage("slow")
			w.wantFiles(map[string]string{"theirs": "1"})
			must(t, w.ClearRevert(w.ctx, c.id))
			w.wantFiles(map[string]string{"mine": "1", "theirs": "1"})
		})
	}
}

func TestARevertRefusesWhereTheAuthorIsUnclear(t *testing.T) {
	t.Run("two commands", func(t *testing.T) {
		w := start(t, neighbourly, checkout)
		var other chat
		c := w.during("slow", func() { other = w.chat().turn("shell") })
		w.crash()
		c.wantUnclear("slow", "theirs")
		other.wantUnclear("shell", "theirs")
		w.wantFiles(map[string]string{"mine": "1", "theirs": "1"})
		equal(t, c.diff(DiffQuery{}), []string{"added mine"})
		must(t, errOf(w.StageRevert(w.ctx, c.id, c.idOf("slow"), false)))
	})
	t.Run("both change a file", func(t *testing.T) {
		w := start(t, neighbourly, checkout)
		w.during("slow both", func() { w.chat().turn("write") }).wantUnclear("slow both", "theirs")
	})
	t.Run("a neighbour's temporary file", func(t *testing.T) {
		w := start(t, script{
			"temporary": calls(shell(held(": > temp", "rm temp"))),
			"wait":      calls(shell(": > .git/go; until [ -e .git/done ]; do sleep 0.01; done")),
		}, checkout)
		other := w.chat().prompt("temporary")
		w.pidIn(".git/pid")
		c := w.chat().prompt("wait")
		other.wait()
		w.write(".git/done", "")
		c.wait().wantUnclear("wait", "temp")
	})
	t.Run("another spelling of the checkout", func(t *testing.T) {
		w := start(t, neighbourly, checkout)
		link := filepath.Join(t.TempDir(), "link")
		must(t, os.Symlink(w.dir, link))
		w.during("slow", func() { w.create(NewSession{Directory: link}).turn("write") }).wantUnclear("slow", "theirs")
	})
	t.Run("a nested checkout", func(t *testing.T) {
		w := start(t, neighbourly, checkout)
		w.write("sub/.git/HEAD", "")
		w.during("slow", func() { w.create(NewSession{Directory: w.dir + "/sub"}).turn("shell") }).wantUnclear("slow", "sub/theirs")
	})
	for name, call := range map[string]func(dir string) scripted.Call{
		"a workdir": func(dir string) scripted.Call {
			return scripted.Use("shell", map[string]string{"command": "sh -c 'printf 1 > theirs'", "workdir": dir})
		},
		"a redirection": func(dir string) scripted.Call { return shell("printf 1 > '" + dir + "/theirs'") },
		"a glob":        func(dir string) scripted.Call { return shell("rm " + dir + "/th*") },
	} {
		t.Run(name+" from another checkout", func(t *testing.T) {
			s := script{"slow": neighbourly["slow"]}
			w := start(t, s, checkout, func(w *world) { s["reach"] = calls(call(w.dir)) })
			w.write("theirs", "0")
			elsewhere := t.TempDir()
			must(t, os.Mkdir(elsewhere+"/.git", 0o700))
			allowed := []session.Rule{{Action: "*", Resource: "*", Effect: session.Allow}}
			c := w.during("slow", func() { w.create(NewSession{Directory: elsewhere, Rules: allowed}).turn("reach") })
			if name == "a redirection" { // Only the file that it names is in doubt.
				c.wantUnclear("slow", "theirs")
			} else {
				c.wantUnclear("slow", "mine, theirs")
			}
		})
	}
	t.Run("a background job", func(t *testing.T) {
		w := start(t, neighbourly, checkout)
		other := w.chat().turn("job")
		w.parts.Overlaps = overlap.Tracker{} // as on a node that has started since
		w.chat().turn("quick").wantUnclear("quick", "mine")
		w.chat().turn("write").stage("write")

		w.release()
		w.eventually("the job's end", func() bool { return len(other.status().Background) == 0 })
		w.chat().turn("shell").stage("shell")
		w.wantFiles(map[string]string{"mine": "1"})
	})
}

func TestAWriteCoversOnlyItsFile(t *testing.T) {
	w := start(t, script{"go": calls(writes("a", "1"), scripted.Use("edit", map[string]string{"path": "b", "oldString": "x", "newString": "y"}))}, checkout)
	w.write("b", "0")
	saves := "0"
	w.faults.onAppend(func(c *persistence.Commit, write func() error) error {
		if holds(c, session.ToolStarted{}) { // A person saves after each call's first snapshot.
			saves += "+"
			w.write("b", saves)
		}
		return write()
	})
	c := w.chat().turn("go")
	equal(t, c.diff(DiffQuery{}), []string{"added a"})
	c.stage("go")
	w.wantFiles(map[string]string{"b": "0++"})
}

func TestSubagentsOfOneTurnNeedNotBeToldApart(t *testing.T) {
	w := start(t, script{
		"go":     calls(delegate("first"), delegate("second")),
		"first":  calls(shell(held("printf 1 > both", "printf 3 >> both"))),
		"second": calls(shell("until [ -e .git/pid ]; do sleep 0.01; done; printf 2 >> both"), writes("b", "1"), shell(": > .git/go")),
	}, checkout)
	w.faults.onAppend(func(_ *persistence.Commit, write func() error) error {
		w.time.advance(time.Millisecond) // Calls that overlap are told by their times.
		return write()
	})
	c := w.chat().turn("go")
	w.wantFiles(map[string]string{"both": "123", "b": "1"})
	equal(t, c.diff(DiffQuery{}), []string{"added b", "added both"})

	fork, err := w.Fork(w.ctx, c.id, "")
	must(t, err)
	equal(t, len(chat{w, fork.ID}.stage("go").Unrestored), 2)
	w.wantFiles(map[string]string{"both": "123", "b": "1"})

	c.stage("go")
	w.wantFiles(nil)
}

func TestADiffLeavesOutWhatCameBetweenTwoCalls(t *testing.T) {
	w := start(t, script{"one": calls(writes("a", "1\n")), "two": calls(shell("echo 3 >> a"))}, checkout)
	c := w.chat().turn("one")
	w.write("a", "1\nperson\n")
	diffs, err := w.Diff(w.ctx, c.turn("two").id, DiffQuery{From: c.idOf("one"), To: c.idOf("two")})
	must(t, err)
	equal(t, describeDiffs(diffs), []string{"added a", "modified a"})
	equal(t, diffs[0].Additions+diffs[1].Additions, 2)
}

func TestARevertNamesWhatItCannotPutBack(t *testing.T) {
	s := script{
		"go": calls(writes("a", "1"), writes("out/x", "1"), writes(".git/description", "1"),
			shell("echo 2 >> local.log; head -c 5000000 /dev/zero > large")),
		"job":  neighbourly["job"],
		"many": calls(shell("for i in $(seq 60); do : > $i.log; done")),
	}
	w := start(t, s, checkout)
	w.write(".gitignore", "*.log\nout/\n")
	w.write("local.log", "1")
	w.write("untouched.log", "1")
	c := w.chat().turn("go")
	want := []string{
		".git/description: it is one of git's own files", "large: it is larger than 4 MiB",
		"local.log: git ignores it", "out/x: git ignores it",
	}
	equal(t, unrestored(c.stage("go")), want)
	w.crash()
	equal(t, unrestored(*c.status().Info.Revert), want)

	equal(t, unrestored(w.chat().turn("many").stage("many"))[undo.MaxNamedFiles:], []string{"10 more: the list is cut short"})
	contains(t, strings.Join(unrestored(w.chat().turn("job").stage("job")), "\n"), "it ran in the background")

	w = start(t, s)
	equal(t, unrestored(w.chat().turn("go").stage("go"))[1:3], []string{"a: no snapshot was taken", "changes by commands: no snapshot was taken"})
}

func TestARevertKeepsTheOnlyCopyOfARenamedIgnoredFile(t *testing.T) {
	w := start(t, script{
		"away":     calls(shell("mv .env env.bak; mv out public; printf 1 > new"), shell("printf 2 >> env.bak")),
		"and back": calls(shell("mv .env env.bak"), shell("mv env.bak .env")),
	}, checkout)
	const ignored = ".env\nout/\n"
	w.write(".gitignore", ignored)
	w.write(".env", "1")
	w.write("out/page", "1")
	equal(t, unrestored(w.chat().turn("and back").stage("and back")), []string{".env: git ignores it"})
	w.wantFiles(map[string]string{".gitignore": ignored, ".env": "1"})

	c := w.chat().turn("away")
	equal(t, c.diff(DiffQuery{}), []string{"added env.bak", "added new", "added public/page"})
	contains(t, strings.Join(unrestored(c.stage("away")), "\n"), "public: it was renamed from an ignored path")
	w.wantFiles(map[string]string{".gitignore": ignored, "env.bak": "12"})
	must(t, errOf(os.Stat(filepath.Join(w.dir, "public/page"))))
}

func TestSnapshotsGoWithASessionWhoseDirectoryIsGone(t *testing.T) {
	w, c := edited(t)
	must(t, os.RemoveAll(w.dir))
	must(t, w.Delete(w.ctx, c.id))
	w.awaitBulks(0)
}
