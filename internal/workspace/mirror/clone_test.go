package mirror

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/troupe/troupe/actors/session"
)

func TestResolve(t *testing.T) {
	s := newSite(t)
	first := s.sh(s.person, "git rev-parse HEAD")
	tagged := s.publish("true")
	main := s.publish("git tag light; git tag -am note v1")
	pull := s.sh(s.person, "git commit -qm pull --allow-empty; git push -q origin HEAD:refs/pull/1/head; git rev-parse HEAD")
	s.sh(s.person, "git push -q origin "+tagged+":refs/remotes/up/main")
	for ref, want := range map[string]Base{
		"": {Commit: main, Branch: "main"}, "refs/heads/main": {Commit: main, Branch: "main"},
		"v1": {Commit: tagged}, "light": {Commit: tagged}, first: {Commit: first}, first[:8]: {Commit: first},
		"refs/pull/1/head": {Commit: pull}, "pull/1/head": {Commit: pull}, "up/main": {Commit: tagged},
	} {
		got, err := s.newNode().Resolve(t.Context(), s.repo, ref)
		if err != nil || got.Commit != want.Commit || got.Branch != want.Branch {
			t.Errorf("%q is %+v, %v; want %+v", ref, got, err, want)
		}
	}
	for _, ref := range []string{"missing", "head", strings.Repeat("a", 40)} {
		_, err := s.Resolve(t.Context(), s.repo, ref)
		wantError(t, err, session.ErrInvalid, "no branch, tag or commit")
	}
	_, release := s.use(s.repo.Key()) // So the mirror remembers its answers.
	defer release()
	c, _ := s.create("main")
	s.want(c.Dir, "git status -sb; git describe --abbrev=0; git fsck --no-dangling", "## main...origin/main\nv1")
	if moved := s.publish("true"); must(s.Resolve(t.Context(), s.repo, "main")).Commit != moved {
		t.Error("the answer is stale")
	}
}

func TestACloneOwnsWhatTheDefaultBranchAdds(t *testing.T) {
	s := newSite(t)
	s.sh(s.person, "git push -q origin HEAD:refs/heads/release")
	ahead := s.publish("echo two >a.txt")
	c, notes := s.create("release")
	if notes != "" || gitDir(filepath.Dir(s.Objects(s.repo))).hasCommit(t.Context(), ahead) {
		t.Errorf("the default branch is missing or borrowed: %s", notes)
	}
	s.want(c.Dir, "git show origin/HEAD:a.txt; git fsck --no-dangling", "two")
	s.publish(fmt.Sprintf("head -c %d /dev/urandom >large", maxDefaultBytes+1))
	if _, notes := s.create("release"); !strings.Contains(notes, "origin/main is missing") {
		t.Errorf("the notes are %q", notes)
	}
}

func TestOtherKindsOfOrigin(t *testing.T) {
	for name, script := range map[string]string{
		"empty":   "git init -q --bare other",
		"shallow": "git clone -q --bare --depth 1 file://$PWD/origin.git other",
		"sha256":  "git init -q --object-format=sha256 other; git -C other -c user.name=P -c user.email=p@p commit -qm x --allow-empty",
		"no HEAD": "git clone -q --bare origin.git other; git -C other symbolic-ref HEAD refs/heads/gone",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.publish("true")
			s.sh(s.dir, script)
			s.repo = must(s.Admit("", s.dir+"/other"))
			c, _ := s.create("")
			s.sh(c.Dir, "echo new >new.txt")
			_, result, err := s.finish(c, "fix")
			if err != nil || len(result.Files) != 1 {
				t.Fatalf("got %+v, %v", result, err)
			}
			s.want(c.Dir, "git fsck --no-dangling; git -C $(git config remote.origin.url) show fix:new.txt", "new")
			if c.Base.Commit != "" {
				var pack bytes.Buffer
				all := must(s.NextIncrement(t.Context(), s.repo, c.Base.Commit, nil))
				s.ok(s.WritePack(t.Context(), s.repo, all, nil, &pack))
				s.ok(s.newNode().ReadPack(t.Context(), s.repo, all, &pack))
			}
		})
	}
}

func TestClonesAreTheSameWhateverTheUsersSettings(t *testing.T) {
	s := newSite(t)
	s.publish("mkdir d; echo x >d/run; chmod +x d/run; ln -s a.txt link; echo '* text=auto filter=shout' >.gitattributes")
	const listing = `find . ! -name index ! -name alternates | sort | while read -r f; do
		ls -ld "$f" | cut -c1-10; echo "$f"; test ! -f "$f" || cksum <"$f"; done`
	c, _ := s.create("")
	want := s.sh(c.Dir, listing)

	s.configure("[core]\nautocrlf=true\neol=crlf\nsymlinks=false\n[filter \"shout\"]\nsmudge=tr a-z A-Z\n")
	defer syscall.Umask(syscall.Umask(0o077))
	other := filepath.Join(t.TempDir(), "other")
	node := s.newNode()
	s.ok(node.Clone(t.Context(), s.repo, c.Base, other))
	must(node.Furnish(t.Context(), s.repo, c.Base, other))
	s.want(other, listing, want)
}

func TestTheAgentCommitsAsTheHostsUserOrElseAsTroupe(t *testing.T) {
	s := newSite(t)
	const commit = "git commit -qm x --allow-empty; git log -1 --format='%an %ae'"
	c, _ := s.create("")
	s.want(c.Dir, commit, "Troupe troupe@localhost")
	s.configure("[user]\nname=Ada # L\nemail=ada@example.com\n[commit]\ngpgsign=true\n")
	c, _ = s.create("")
	s.want(c.Dir, commit, "Ada ada@example.com")
}

func TestPacksCarryABaseByIncrements(t *testing.T) {
	s := newSite(t)
	s.publish("seq 20000 >long.txt")
	first := Increment{Commit: must(s.Resolve(t.Context(), s.repo, "")).Commit}
	s.publish("echo end >>long.txt")
	base := must(s.Resolve(t.Context(), s.repo, ""))
	second := Increment{Commit: base.Commit}
	var whole, increment bytes.Buffer
	s.ok(s.WritePack(t.Context(), s.repo, first, nil, &whole))
	s.ok(s.WritePack(t.Context(), s.repo, second, []Increment{first, {Commit: strings.Repeat("a", 40)}}, &increment))
	if increment.Len() > 1024 {
		t.Errorf("one line costs %d bytes", increment.Len())
	}
	s.ok(os.RemoveAll(s.origin))
	other := s.newNode()
	if other.ReadPack(t.Context(), s.repo, second, bytes.NewReader(increment.Bytes())) == nil || other.Has(t.Context(), s.repo, second.Commit) {
		t.Error("an increment is taken without what it builds on")
	}
	s.ok(other.ReadPack(t.Context(), s.repo, first, &whole))
	s.ok(other.ReadPack(t.Context(), s.repo, second, &increment))
	dir := t.TempDir()
	s.ok(other.Clone(t.Context(), s.repo, base, dir))
	s.want(dir, "tail -1 long.txt; git rev-list --count HEAD", "end\n3")
}

func TestSweep(t *testing.T) {
	s := newSite(t)
	c, _ := s.create("")
	s.ok(os.Mkdir(filepath.Join(s.Store.dir, scratchPrefix+"left"), 0o700))
	_, release := s.use(s.repo.Key())
	s.ok(s.Sweep(nil, 0))
	release()
	s.ok(s.Sweep([]Repository{must(s.Admit("", "file://"+s.origin))}, 0))
	s.ok(s.Sweep(nil, time.Hour))
	s.want(s.Store.dir, "ls", s.repo.Key())
	s.ok(s.Sweep(nil, 0))
	s.want(s.Store.dir, "ls", "")
	s.sh(c.Dir, "echo two >a.txt")
	_, _, err := s.finish(c, "fix")
	s.ok(err)
}

func TestNoFetchFillsTheDisk(t *testing.T) {
	s := newSite(t)
	s.config.Room = func() error { return errors.New("1 byte is free") }
	_, err := s.Resolve(t.Context(), s.repo, "")
	wantError(t, err, session.ErrUnavailable, "1 byte is free")
}

func TestSubmodules(t *testing.T) {
	s := newSite(t)
	s.sh(s.dir, "git clone -q --bare origin.git lib.git; git clone -q --bare origin.git private.git")
	s.publish(`for r in lib private; do git -c protocol.file.allow=always submodule -q add ../$r.git deps/$r; done`)
	s.config.Allowed = []string{s.origin, s.dir + "/lib.git"}
	c, notes := s.create("")
	if !strings.Contains(notes, `"deps/private" is empty`) || !strings.Contains(notes, "workspaces.repositories") || strings.Contains(notes, "deps/lib") {
		t.Errorf("the notes are %q", notes)
	}
	s.ok(s.Sweep([]Repository{s.repo}, 0))
	s.want(c.Dir, "git -C deps/lib show HEAD:a.txt; git submodule status | cut -c1; git status -s; ls deps/private", "one\n \n-")

	s.sh(c.Dir, "echo two >deps/lib/a.txt; echo two >a.txt")
	work, _, err := s.finish(c, "fix")
	if err != nil || !strings.Contains(strings.Join(work.Notes, ""), `inside these submodules are not pushed: "deps/lib"`) {
		t.Errorf("got %+v, %v", work, err)
	}
	s.sh(c.Dir, "git -C deps/lib commit -qam two")
	_, _, err = s.finish(c, "fix")
	wantError(t, err, session.ErrConflict, `submodule "deps/lib"`)
	s.sh(c.Dir, "git -C deps/lib push -q origin HEAD:refs/heads/two")
	_, _, err = s.finish(c, "fix")
	s.ok(err)
}

func TestSubmoduleAddresses(t *testing.T) {
	s := newSite(t)
	parent := must(s.Admit("", "https://u:p@example.test/org/app.git"))
	for text, want := range map[string]Repository{
		"../lib.git":               {URL: "https://example.test/org/lib.git", Sealed: parent.Sealed},
		"https://other.test/lib":   {URL: "https://other.test/lib"},
		"git@example.test:org/lib": {URL: "git@example.test:org/lib"},
		s.origin:                   {},
		"ext::true":                {},
	} {
		if got, _ := s.admitSubmodule(parent, text); got != want {
			t.Errorf("%s is %+v, want %+v", text, got, want)
		}
	}
	if got, _ := s.admitSubmodule(Repository{URL: "git@example.test:org/app"}, "../lib"); got.URL != "git@example.test:org/lib" {
		t.Errorf("got %+v", got)
	}
}
