package mirror

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

// claims are [Branches] in memory.
type claims map[string]string

func (c claims) First(branch string) (string, error) { return c[branch], nil }

func (c claims) Claim(_ context.Context, branch, commit string) error {
	c[branch] = commit
	return nil
}

// serveTeam serves the origin to the host, whose credentials are in a .netrc, and to alice.
// Bob may use the host's, and carol has none. It returns the URL.
func (s *site) serveTeam() string {
	host := s.serve(func(r *http.Request) bool { return hasLogin("host", "hosts-own")(r) || hasLogin("alice", token)(r) })
	s.sh(s.home, "echo default login host password hosts-own >.netrc; git config --global user.name Host")
	s.config.Allowed = []string{"http://" + host, "ssh://" + host, s.dir}
	s.config.Access = func(user string) (Access, error) {
		access := Access{Member: true, HostKeys: user != "carol", Name: user, Email: user + "@example.com"}
		if user == "alice" {
			access.Login = func(string) (*url.Userinfo, error) { return url.UserPassword("alice", token), nil }
		}
		return access, nil
	}
	return "http://" + host + "/origin.git"
}

func TestAMemberFetchesOnlyWhatTheirOwnAccessGives(t *testing.T) {
	s := newSite(t)
	address := s.serveTeam()
	s.sh(s.person, "git checkout -qb private")
	private := s.publish("echo secret >b.txt")
	s.repo = must(s.Admit("alice", address))
	s.create("private")
	s.sh(s.origin, "git branch -qD private; git gc -q --prune=now")

	s.repo = must(s.Admit("bob", address))
	c, _ := s.create("")
	s.want(c.Dir, "git cat-file -e "+private+" || echo missing", "missing")
	_, err := s.Resolve(t.Context(), s.repo, private)
	wantError(t, err, session.ErrInvalid, "no branch, tag or commit")

	_, err = s.Resolve(t.Context(), must(s.Admit("carol", address)), "")
	wantError(t, err, session.ErrInvalid, "a git credential of your own")
	_, err = s.Resolve(t.Context(), must(s.Admit("carol", strings.Replace(address, "http", "ssh", 1))), "")
	wantError(t, err, session.ErrForbidden, "the host's keys")
	// A login that fails does not let the host's through, which would pass for the member's own.
	_, err = s.Resolve(t.Context(), must(s.Admit("bob", strings.Replace(address, "//", "//bob:wrong@", 1))), "")
	wantError(t, err, session.ErrInvalid, "Authentication failed")
}

func TestAMemberClonesOnlyWhatIsListed(t *testing.T) {
	s := newSite(t)
	s.serveTeam()
	s.sh(s.dir, "git clone -q --bare origin.git lib.git")
	s.publish("git -c protocol.file.allow=always submodule add -q ../lib.git lib")
	s.config.Allowed = []string{s.origin}
	s.repo = must(s.Admit("bob", s.origin))
	if _, notes := s.create(""); !strings.Contains(notes, "not among workspaces.repositories") {
		t.Errorf("the notes are %q", notes)
	}
	s.config.Shared = func(string) bool { return true }
	_, err := s.Admit("bob", s.origin)
	wantError(t, err, session.ErrForbidden, "members can change")
	s.config.Allowed = nil
	_, err = s.Admit("bob", s.origin)
	wantError(t, err, session.ErrForbidden, "an admin must add")
}

func TestWithTheHostsAccessAMemberPushesOnlyTheirOwnBranches(t *testing.T) {
	s := newSite(t)
	address := s.serveTeam()
	s.sh(s.origin, "git branch theirs main; git tag v1 main")
	work := func(user string) Checkout {
		s.repo = must(s.Admit(user, address))
		c, _ := s.create("")
		c.Branches = claims{}
		return c
	}
	push := func(c Checkout, branch string) error {
		s.sh(c.Dir, "echo more >>a.txt")
		_, _, err := s.finish(c, branch)
		return err
	}
	bobs := work("bob")
	wantError(t, push(bobs, "main"), session.ErrForbidden, "the default branch")
	wantError(t, push(bobs, "theirs"), session.ErrForbidden, "somebody else's")
	wantError(t, push(bobs, "v1"), session.ErrForbidden, "already means refs/tags/v1")
	s.ok(push(bobs, "fix"))
	s.ok(push(bobs, "refs/heads/fix"))
	s.want(s.origin, "git log -1 --format='%an %ce' fix; git rev-list --count main theirs", "bob bob@example.com\n1")
	s.sh(s.origin, "git branch -f fix main") // Somebody has made a branch of that name anew.
	wantError(t, push(bobs, "fix"), session.ErrForbidden, "somebody else's")

	s.ok(push(work("alice"), "main")) // The origin judges her own credential.
}
