package mirror

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestPushCreatesOrFastForwardsAndCanBeRepeated(t *testing.T) {
	s := newSite(t)
	s.publish("echo old >gone.txt; echo '*.log' >.gitignore")
	s.sh(s.origin, `printf '#!/bin/sh\necho >>pushes' >hooks/post-receive; chmod +x hooks/post-receive`)
	c, _ := s.create("")
	if _, result, err := s.finish(c, "fix"); err != nil || result.Pushed {
		t.Fatalf("with no changes: %+v, %v", result, err)
	}
	s.sh(c.Dir, "echo two >>a.txt; git commit -qam own; rm gone.txt; echo new >': new'; echo x >x.log; touch .git/index.lock")
	work, result, err := s.finish(c, "fix")
	s.ok(err)
	var files []string
	for _, f := range result.Files {
		files = append(files, fmt.Sprint(f.Path, " ", f.Status, " ", f.Additions, f.Deletions))
	}
	if got, want := strings.Join(files, ", "), ": new added 1 0, a.txt modified 1 0, gone.txt deleted 0 1"; got != want || !result.Pushed {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, meanwhile := range []string{"true", "git pull -q origin fix; git commit -qm theirs --allow-empty; git push -q origin HEAD:fix"} {
		s.sh(s.person, meanwhile)
		again, result, err := s.finish(c, "fix")
		if err != nil || !result.Pushed || again.Commit != work.Commit {
			t.Errorf("repeated: %+v, %+v, %v", again, result, err)
		}
	}
	s.want(s.origin, "git log -3 --format=%s fix; wc -l <pushes | tr -d ' '", "theirs\nThe rest\nown\n2")

	s.sh(c.Dir, "echo three >>a.txt")
	_, result, err = s.finish(c, "fix")
	wantError(t, err, session.ErrConflict, "does not build on")
	if result.Pushed || len(result.Files) == 0 {
		t.Errorf("refused: %+v", result)
	}
	s.want(s.origin, "git log -1 --format=%s fix", "theirs")
	work, _, err = s.finish(c, "refs/heads/main")
	s.ok(err)
	s.want(s.origin, "git rev-parse main", work.Commit)

	s.sh(s.origin, `printf '#!/bin/sh\necho it is protected; exit 1' >hooks/pre-receive; chmod +x hooks/pre-receive`)
	_, _, err = s.finish(c, "other")
	wantError(t, err, session.ErrConflict, "it is protected")
	s.want(s.Store.dir, "ls", s.repo.Key())
}

func TestPushObeysNothingInTheCheckout(t *testing.T) {
	s := newSite(t)
	c, _ := s.create("")
	s.sh(c.Dir, `D='`+s.dir+`'; git init -q --bare "$D/decoy"; echo two >a.txt; echo '* filter=x' >.gitattributes
		printf '#!/bin/sh\ntouch "%s/ran"; exit 1' "$D" >"$D/trap"; chmod +x "$D/trap"
		for hook in pre-commit commit-msg post-commit pre-push reference-transaction; do cp "$D/trap" .git/hooks/$hook; done
		for key in core.fsmonitor filter.x.clean gpg.program diff.external remote.origin.receivepack; do git config $key "$D/trap"; done
		git config commit.gpgsign true; git config filter.x.required true; git config --unset user.email
		git config "url.$D/decoy.insteadOf" "$D/origin.git"; git config remote.origin.url "$D/decoy"`)
	_, _, err := s.finish(c, "fix")
	s.ok(err)
	s.want(s.dir, "test ! -e ran; git -C decoy for-each-ref; git -C origin.git show fix:a.txt", "two")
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
		{name: "a malformed commit", refusal: "cannot be pushed", script: `printf 'tree %s\nparent %s\nauthor x\ncommitter x\n\nx' ` +
			`$(git rev-parse HEAD: HEAD) | git hash-object -t commit -w --literally --stdin >.git/refs/heads/main`},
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
