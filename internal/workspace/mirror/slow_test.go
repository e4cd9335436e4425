//go:build slow

package mirror

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestADamagedMirrorIsMended(t *testing.T) {
	for name, damage := range map[string]string{
		"killed":      "rm refs/kept/*; touch shallow.lock objects/pack/tmp_pack_x draft",
		"no frame":    "rm -r HEAD refs; echo '[' >config",
		"no packs":    "rm -f objects/pack/*",
		"short index": "for f in objects/pack/*.idx; do chmod +w $f; : >$f; done",
		"empty refs":  "for f in refs/kept/*; do : >$f; done",
		"bad bytes":   "for f in objects/pack/*.pack; do chmod +w $f; printf 0123456789 | dd of=$f bs=1 seek=9000 conv=notrunc; done",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.publish("seq 20000 >long.txt")
			old, _ := s.create("")
			s.sh(filepath.Dir(s.Objects(s.repo)), damage)
			c, _ := s.create("")
			s.want(c.Dir, "tail -1 long.txt", "20000")
			s.want(old.Dir, "git show HEAD:long.txt | tail -1", "20000")
			s.publish("true")
			s.create("")
		})
	}
}

func TestAMirrorKeepsWhatTheOriginHasDropped(t *testing.T) {
	s := newSite(t)
	old, _ := s.create("")
	s.sh(s.person, "git checkout -q --orphan new; git branch -qM main")
	for range maxPacks {
		s.publish("true")
		must(s.Resolve(t.Context(), s.repo, ""))
	}
	if packs := must(filepath.Glob(s.Objects(s.repo) + "/pack/*.pack")); len(packs) > maxPacks {
		t.Errorf("the mirror has %d packs", len(packs))
	}
	s.want(old.Dir, "git log --format=%s", "one")
}

func TestWhatIsPushedFromEachStateOfACheckout(t *testing.T) {
	const diverge = "git checkout -qb side; echo side >a.txt; git commit -qam side; git checkout -q main; echo main >a.txt; git commit -qam main; "
	const nested = "git init -q inner; git -C inner -c user.name=A -c user.email=a@a commit -qm x --allow-empty; echo two >a.txt; "
	for _, test := range []struct{ name, script, content, note, refusal string }{
		{name: "detached", script: "git checkout -q --detach; echo two >a.txt", content: "two"},
		{name: "another branch", script: "git checkout -qb other; echo two >a.txt; git commit -qam two", content: "two"},
		{name: "a branch left behind", script: diverge, content: "main", note: `"side"`},
		{name: "stashed", script: "echo two >a.txt; git stash -q", note: `"stash"`},
		{name: "moved back", script: "git reset -q --hard HEAD~", note: "older commit"},
		{name: "in conflict", script: diverge + "! git merge side", refusal: `conflicts in "a.txt"`},
		{name: "resolved", script: diverge + "! git merge side; echo main >a.txt", content: "main", note: "had conflicts"},
		{name: "rebasing", script: diverge + "! git rebase side", refusal: "rebase"},
		{name: "a nested repository", script: nested, content: "two", note: `"inner/"`},
		{name: "one that is committed", script: nested + "git add -A", refusal: `"inner"`},
		{name: "no repository", script: "rm -rf .git", refusal: "no longer a git repository"},
		{name: "in LFS", script: "echo content >b.big", refusal: `Git LFS, to which the host does not upload: "b.big"`},
		{name: "beside LFS", script: "mv a.big b.big; echo two >a.txt", content: "two"},
		{name: "a malformed commit", refusal: "cannot be pushed", script: `ids=$(git rev-parse HEAD: HEAD); printf 'tree %s\nparent %s\nauthor x\ncommitter x\n\nx' ` +
			`$ids | git hash-object -t commit -w --literally --stdin >.git/refs/heads/main`},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newSite(t)
			s.publish("echo '*.big filter=lfs' >.gitattributes; echo pointer >a.big")
			c, notes := s.create("")
			if !strings.Contains(notes, "Git LFS") {
				t.Errorf("the notes are %q", notes)
			}
			s.sh(c.Dir, test.script)
			work, result, err := s.finish(c, "fix")
			if test.refusal != "" {
				wantError(t, err, session.ErrConflict, test.refusal)
			} else {
				s.ok(err)
			}
			notes = strings.Join(work.Notes, "\n")
			if !strings.Contains(notes, test.note) || test.note == "" && notes != "" || result.Pushed != (test.content != "") {
				t.Errorf("got %+v, %+v", work, result)
			}
			s.want(s.origin, "git show fix:a.txt 2>/dev/null || true", test.content)
		})
	}
}
