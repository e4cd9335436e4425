package actors

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/scripted"
)

func (c chat) changes() session.Changes {
	c.w.t.Helper()
	changes, err := c.w.Changes(c.w.ctx, c.id, true)
	must(c.w.t, err)
	return changes
}

func omittedNames(c session.Changes) (names []string) {
	for _, u := range c.Omitted {
		names = append(names, u.Name)
	}
	return names
}

// treeOf returns all that git records of the files in dir.
func treeOf(t *testing.T, dir string) map[string]string {
	tree := map[string]string{}
	must(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir)
		switch {
		case err != nil:
			return err
		case d.Name() == ".git":
			return fs.SkipDir
		case d.Type() == fs.ModeSymlink:
			target, err := os.Readlink(path)
			tree[name] = "link to " + target
			return err
		case d.Type().IsRegular():
			info, err := d.Info()
			must(t, err)
			content, err := os.ReadFile(path)
			tree[name] = (info.Mode() & 0o100).String() + string(content)
			return err
		}
		return nil
	}))
	return tree
}

func runIn(t *testing.T, dir, stdin string, command ...string) {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = dir
	cmd.Stdin = strings.NewReader(stdin)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%q: %v\n%s\n%s", command, err, output, stdin)
	}
}

func TestGitAppliesTheChangesOfAWholeSession(t *testing.T) {
	const base = `for f in kept edited gone tool to-link to-dir; do seq 20 >$f; done
		printf 'a\0b' >binary; cp binary binary-gone; cp binary binary-tool; printf 'caf\351\n' >latin
		printf 'a\r\nb\r\n' >crlf; printf x >unended; : >empty-gone; ln -s kept link; ln -s kept to-file
		mkdir to-flat; echo x >to-flat/x`
	w := start(t, script{
		"one": {scripted.Run(shell(`echo 21 >>edited; rm gone binary-gone empty-gone; chmod +x tool binary-tool; echo x >passing`))},
		"two": calls(delegate("child"), shell(`printf 'th\351\n' >>latin; printf 'c\r\n' >>crlf; printf y >>unended; rm passing`)),
		"child": calls(shell(`echo 22 >>edited; (head -c 999 /dev/zero; seq 999) >binary; printf '\0' >binary-new; : >'empty new'
			ln -sf edited link; rm -r to-link to-dir to-file to-flat; ln -s kept to-link; echo x >to-file; echo x >to-flat
			mkdir to-dir; for f in 'a b ' '"q\' -n "$(printf 'new\nline\t')" é; do echo x >"to-dir/$f"; done`)),
	}, checkout)
	elsewhere := t.TempDir()
	runIn(t, w.dir, base, "sh")
	runIn(t, elsewhere, "git init -q; "+base, "sh")

	changes := w.chat().turn("one").turn("two").changes()
	equal(t, changes.Omitted, nil)
	var patch strings.Builder
	for _, file := range changes.Files {
		patch.WriteString(file.Patch)
	}
	runIn(t, elsewhere, patch.String(), "git", "apply")
	equal(t, len(changes.Files), 23)
	equal(t, treeOf(t, elsewhere), treeOf(t, w.dir))
}

func TestChangesNameWhatThePatchLacks(t *testing.T) {
	const password = "a-long-password"
	w := start(t, script{
		"one": calls(shell(`echo 1 >a; echo x >ignored; chmod 600 private; cat .git/key >text; (printf '\0'; cat .git/key) >binary`)),
		"two": calls(shell(`echo 3 >>a`)),
		"end": calls(writes("b", "1")),
	}, checkout)
	w.parts.Secrets.AddPassword(password)
	w.write(".git/key", password)
	w.write(".gitignore", "ignored\n")
	w.write("private", "x")
	must(t, os.Chmod(filepath.Join(w.dir, "private"), 0o644))
	c := w.chat().turn("one")
	w.write("a", "1\n2\n")
	changes := c.turn("two").turn("end").changes()
	equal(t, omittedNames(changes), []string{"binary", "ignored", "private", "text"})
	equal(t, changes.Mixed, []string{"a"})
	for _, file := range changes.Files {
		equal(t, file.Patch != "", file.File == "a" || file.File == "b")
	}

	c.stage("end")
	equal(t, describeDiffs(c.changes().Files), []string{"added a", "added binary", "modified private", "added text"})
	must(t, errOf(w.StageRevert(w.ctx, c.id, c.idOf("end"), false)))
	must(t, w.CommitRevert(w.ctx, c.id))
	equal(t, omittedNames(c.changes()), []string{"b", "binary", "ignored", "private", "text"})
}

func TestTheTotalCountsSubagentsAtAnyDepthAndAfterTheirDeletion(t *testing.T) {
	w := start(t, script{"go": calls(delegate("child")), "child": calls(delegate("grandchild"))}, nesting(""))
	c := w.chat().turn("go")
	child := c.child("child")
	grandchild := child.child("grandchild").status()
	equal(t, grandchild.Total.Input > 0, true)
	equal(t, child.status().Total, child.status().Info.Usage.Plus(grandchild.Info.Usage))
	total := c.status().Total
	equal(t, total, c.status().Info.Usage.Plus(child.status().Total))

	spent := c.spent()
	for _, id := range []string{grandchild.Info.ID, child.id} {
		must(t, w.Delete(w.ctx, id))
		equal(t, c.status().Total, total)
		equal(t, c.spent(), spent)
	}
	listed, err := w.parts.Read.Total(w.ctx, w.list(ListQuery{})[0])
	must(t, err)
	equal(t, listed, total)
}

func TestChangesHaveThoseOfAJobIfTheWorkspaceIsTheSessionsAlone(t *testing.T) {
	job := scripted.Use("shell", map[string]any{"command": "until [ ! -e built ]; do sleep 0.01; done; printf 1 >a", "background": true})
	w := startManaged(t, script{"job": calls(writes("new", "1"), job)})
	c := w.chat().turn("job")
	must(t, os.Remove(filepath.Join(w.dir, "built")))
	w.eventually("the job's end", func() bool { return len(only[session.JobEnded](c.log())) > 0 })
	changes := c.wait().changes()
	equal(t, describeDiffs(changes.Files), []string{"modified a", "added new"})
	equal(t, omittedNames(changes), []string{"built"})

	w.chat()
	changes = c.changes()
	equal(t, describeDiffs(changes.Files), []string{"added new"})
	equal(t, changes.Omitted[0].Reason, "it ran in the background")
}

func TestACallThatNeverStartedHasNoChangesToName(t *testing.T) {
	w := start(t, script{"go": calls(shell("touch a"))}, checkout, configured(`"permission":"ask"`))
	c := w.chat().prompt("go")
	c.asked()
	c.interrupt(Interrupt{})
	equal(t, c.wait().changes().Omitted, nil)
}

func TestChangesSayThatADirectoryIsNoCheckout(t *testing.T) {
	w := start(t, script{"go": calls(writes("a", "1"))})
	reason := "the directory is not a git checkout, so no snapshot was taken"
	equal(t, w.chat().turn("go").changes().Omitted, []session.Unrestored{{Name: "a", Reason: reason}})
}
