package mirror

import (
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
)

func TestAdmitRefusesWhatIsNoPlainAddress(t *testing.T) {
	s := newSite(t)
	for _, address := range []string{
		"", "origin.git", "../origin.git", "--upload-pack=true", "-x:y", "ext::true", "ext::sh -c true", "fd::3", "ext://true",
		"ssh://-oProxyCommand=true/x", "ssh://-l@example.test/x", "example.test:-x", "ftp://example.test/x",
		"https://example.test/a/../b", "https://example.test/a/%2e%2e/b", "https://example.test/a/%252e%252e/b",
		"https://example.test/a\nb", "https://example.test/a%0ab", "https:///x", "https://*.example.test/x", "file://example.test/x",
		"https://example.test/x?token=SECRET", "https://u:SECRET/x@example.test/x", "https://u:1/SECRET@example.test/x",
		"https://u:SECRET#@example.test/x", "https://u:SECRET%0a@example.test/x", "ssh://u:SECRET@example.test/x", "u:SECRET@example.test:x",
		s.home, s.dir + "/missing",
	} {
		_, err := s.Admit("", address)
		wantError(t, err, session.ErrInvalid, "repository")
		if err != nil && strings.Contains(err.Error(), "SECRET") {
			t.Errorf("the error has the credentials: %v", err)
		}
	}
}

func TestAllowedRepositories(t *testing.T) {
	s := newSite(t)
	s.sh(s.dir, `mkdir srv; for r in srv/app srv-other/app; do git init -q $r; done
		ln -s ../origin.git srv/link; ln -s srv alias; mkdir srv/pointer; echo "gitdir: $PWD/origin.git" >srv/pointer/.git`)
	for entry, addresses := range map[string]map[string]bool{
		"https://example.test/org": {
			"https://example.test/org/app.git": true, "https://u:p@EXAMPLE.test:443/org/a/b": true,
			"https://example.test/org-other/app": false, "https://example.test/ORG/app": false, "http://example.test/org/app": false,
			"https://example.test.other.test/org/app": false, "https://example.test@other.test/org/app": false,
			"https://example.test:8443/org/app": false,
		},
		"https://example.test/org/app.git": {"https://example.test/org/app/": true, "https://example.test/org/app2": false},
		"https://*.example.test/org/a-*":   {"https://git.example.test/org/a-1": true, "https://git.example.test/org/b-1": false},
		"git@example.test:org/*":           {"ssh://git@example.test/org/app": true, "git@example.test:org/My%20App": true, "root@example.test:org/app": false},
		s.dir + "/alias": {
			s.dir + "/srv/app": true, "file://" + s.dir + "/alias/app/.git": true, s.dir + "/srv-other/app": false,
			s.dir + "/srv/../origin.git": false, s.dir + "/srv/link": false, s.dir + "/srv/pointer": false, s.dir + "/missing": false,
		},
		s.dir + "/*.git": {s.origin: true, s.person: false},
		s.origin:         {s.origin + "/": true, s.person: false},
		"*":              {s.origin: true},
	} {
		s.config.Allowed = []string{entry}
		s.ok(CheckAllowed(entry))
		for address, allowed := range addresses {
			if _, err := s.Admit("", address); !allowed {
				wantError(t, err, session.ErrForbidden, "workspaces.repositories")
			} else if err != nil {
				t.Errorf("%s does not allow %s: %v", entry, address, err)
			}
		}
	}
	s.config.Allowed = []string{}
	_, err := s.Resolve(t.Context(), s.repo, "")
	wantError(t, err, session.ErrForbidden, "workspaces.repositories")
	for _, entry := range []string{"example.test/org", "https://u:p@example.test/org", "/srv/[a"} {
		if CheckAllowed(entry) == nil {
			t.Errorf("%s is taken for an entry", entry)
		}
	}
}

func TestNothingInTheDataFolderIsCloned(t *testing.T) {
	s := newSite(t)
	s.sh(s.dir, `D='`+s.config.Data+`'; git init -q "$D/w"; ln -s "$D/w" link; mkdir pointer; echo "gitdir: $D/w/.git" >pointer/.git`)
	for _, address := range []string{s.config.Data + "/w", "file://" + s.dir + "/link", s.dir + "/pointer"} {
		_, err := s.Admit("", address)
		wantError(t, err, session.ErrInvalid, "data folder")
	}
}

func TestNames(t *testing.T) {
	for _, name := range []string{"-x", "--upload-pack=true", "+main", "a:b", "a..b", "a b", "a\n", "a*", "a^", "a~1", "@", "a@{1}", "a/", "a.lock", "a/.b", `a\b`} {
		wantError(t, CheckRef(name), session.ErrInvalid, "ref")
		wantError(t, CheckBranch(name), session.ErrInvalid, "branch")
	}
	for _, name := range []string{"", "HEAD", "refs/tags/v1", "refs/heads/-x"} {
		wantError(t, CheckBranch(name), session.ErrInvalid, "branch")
	}
	for _, name := range []string{"fix/ci-1", "refs/heads/é#1", "a@b"} {
		if CheckRef(name) != nil || CheckBranch(name) != nil {
			t.Errorf("%q is refused", name)
		}
	}
}
