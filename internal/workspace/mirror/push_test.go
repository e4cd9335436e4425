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
