package confine

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

const alicesWorkspace = "wsp_0000000000000000000000000a"

// team has the directories of each member. Any other user is an admin.
type team map[string][]string

func (t team) Member(owner string) *Member {
	if directories, ok := t[owner]; ok {
		return &Member{Directories: directories}
	}
	return nil
}

func (t team) Granted() []string { return slices.Concat(slices.Collect(maps.Values(t))...) }

// newTeam is newWorld with alice, who is granted a and has a workspace, and bob, who is granted b.
func newTeam(t *testing.T, keys, script string) (*world, team) {
	t.Helper()
	w := newWorld(t, keys, "mkdir -p a/sub b data/workspaces/"+alicesWorkspace+"; "+script)
	users := team{"alice": {w.at("a")}, "bob": {w.at("b")}}
	w.options.Users = users
	w.options.Probe = func() error { return nil }
	w.options.Borrowed = func(string) []string { return nil }
	w.options.Owner = func(id string) string { return map[string]string{alicesWorkspace: "alice"}[id] }
	return w, users
}

// as returns the world as an owner has it.
func (w *world) as(owner string) *world { return &world{Resolver: w.For(owner), t: w.t, home: w.home} }

func TestAMemberMayUseOnlyWhatIsReallyTheirs(t *testing.T) {
	w, users := newTeam(t, "", "mkdir a2; ln -s ../b a/out; ln -s ../missing a/dangling; ln -s a/sub in; ln -s loop a/loop; "+
		"ln -s ../../../b data/workspaces/"+alicesWorkspace+"/out")
	for dir, want := range map[string]error{
		"a": nil, "a/sub": nil, "in": nil, "data/workspaces/" + alicesWorkspace: nil,
		"a/missing": session.ErrNoDirectory, "a/loop": session.ErrNoDirectory,
		"b": session.ErrForbidden, "missing": session.ErrForbidden, "a2": session.ErrForbidden, ".": session.ErrForbidden,
		"a/../b": session.ErrForbidden, "a/out": session.ErrForbidden, "a/dangling": session.ErrForbidden, "data": session.ErrForbidden,
		"data/workspaces/" + alicesWorkspace + "/missing": session.ErrNoDirectory,
		"data/workspaces/" + alicesWorkspace + "/out":     session.ErrForbidden,
		"data/workspaces/wsp_0000000000000000000000000b":  session.ErrUnknownWorkspace,
	} {
		if _, err := w.For("alice").Locate(w.home + "/" + dir); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", dir, err, want)
		}
	}
	if err := w.For("bob").Check(w.at("data/workspaces/" + alicesWorkspace)); !errors.Is(err, session.ErrUnknownWorkspace) {
		t.Errorf("another's workspace: %v", err)
	}

	// A session that has begun is checked again, against what has changed since.
	began := w.info("a/sub")
	for name, change := range map[string]func(){
		"a link in its place":         func() { w.sh("rmdir a/sub; ln -s ../b a/sub") },
		"a link in the grant's place": func() { w.sh("mkdir -p other/sub; ln -s other c"); users["alice"] = []string{w.at("c")} },
		"no grant":                    func() { users["alice"] = nil },
		"a grant with the data":       func() { users["alice"] = []string{w.home} },
	} {
		w.sh("rm -rf a/sub c; mkdir a/sub")
		users["alice"] = []string{w.at("a")}
		_, err := w.For("alice").Session("ses_a", began)
		w.must(err)
		change()
		_, err = w.For("alice").Session("ses_a", began)
		if !errors.Is(err, session.ErrForbidden) || w.For("alice").Check(w.at("other/sub")) == nil {
			t.Errorf("with %s: %v", name, err)
		}
	}
}

func TestNoGrantHoldsWhatIsTheHosts(t *testing.T) {
	w, _ := newTeam(t, `"sandbox": {"level": "off"}`, "ln -s data linked; ln -s a short")
	t.Setenv("TMPDIR", w.at("temporary"))
	for _, dir := range []string{".", "/", "temporary", "data", "data/workspaces", "linked", "etc", ".ssh", ".config", "tools", "/usr", "/proc/1"} {
		if _, err := w.CheckGrant(w.at(dir)); !errors.Is(err, session.ErrInvalid) {
			t.Errorf("%s: %v", dir, err)
		}
	}
	if real, err := w.CheckGrant(w.at("short")); real != w.at("a") {
		t.Errorf("got %s, %v", real, err)
	}
}

func TestAMemberIsConfinedAtEveryLevelOfTheHosts(t *testing.T) {
	for _, level := range []string{"off", "host", "workspace"} {
		keys := `"workspaces": {"share_credentials": true},
			"sandbox": {"level": "` + level + `", "write": ["~/cache"], "read": ["~/sdk", "~/.ssh/key"]}`
		w, users := newTeam(t, keys, "mkdir -p cache sdk/team .ssh; touch .ssh/key; git config --global user.name Lovelace")
		users["carol"] = []string{w.at("sdk/team")}
		p := w.as("alice").session("a")
		w.allows(p, "a/x", "sdk/x", "b/x other/x cache/x sdk/team/x .ssh/key data/x etc/host.json tls.key")
		if advice := p.CheckWrite(w.at("cache/x")); advice == nil || strings.Contains(advice.Error(), "sandbox.write") {
			t.Errorf("at %s, a member is told: %v", level, advice)
		}
		settings, err := os.ReadFile(p.Home + "/.gitconfig")
		if err != nil || strings.Contains(string(settings), "Lovelace") {
			t.Errorf("at %s, git's config is %s, %v", level, settings, err)
		}
		// An admin's request makes no difference in a member's workspace.
		managed, err := w.Managed(w.at("data/workspaces/" + alicesWorkspace))
		w.must(err)
		w.allows(managed, "data/workspaces/"+alicesWorkspace+"/x", "", "a/x other/x cache/x data/x")
	}
}

func TestMembersShareADirectoryAndNothingElse(t *testing.T) {
	w, users := newTeam(t, "", "touch other/server.js")
	users["bob"] = users["alice"]
	var homes []string
	for _, owner := range []string{"alice", "bob"} {
		p, err := w.For(owner).Program(w.at("a"), w.at("a"), []string{"sh", w.at("other/server.js")})
		w.must(err)
		w.allows(p, "a/x", "", "other/server.js")
		homes = append(homes, p.Home, p.Temp)
	}
	if len(sorted(homes)) != 4 {
		t.Errorf("some folders are shared: %v", homes)
	}
}

func TestACheckoutEndsWithTheGrant(t *testing.T) {
	w, users := newTeam(t, "", "git init -q other; commit other; mkdir other/part; git -C other worktree add -q ../a/linked; ln -s ../other/.git a/.git")
	users["alice"] = append(users["alice"], w.at("other/part"))
	for _, dir := range []string{"other/part", "a/linked", "a"} {
		at, err := w.For("alice").Locate(w.at(dir))
		if branch, _ := at.Branches(); err != nil || at.Git || at.Canonical() != w.at(dir) || branch != "" {
			t.Errorf("%s is %+v on %q, %v", dir, at, branch, err)
		}
		w.allows(w.as("alice").session(dir), dir+"/x", "", "other/x other/.git/HEAD")
	}
}

func TestWhatAMemberCanWriteIsNeverTrusted(t *testing.T) {
	w, users := newTeam(t, `"trusted_workspaces": ["~/**", "~/data/workspaces/*"]`, "mkdir w/part; git init -q a; ln -s ../other a/link")
	users["carol"] = []string{w.at("w/part")}
	for dir, want := range map[string]bool{"other": true, "a": false, "a/sub": false, "a/link": false, "w": false, "data/workspaces/" + alicesWorkspace: false} {
		if w.Trusts(w.at(dir)) != want {
			t.Errorf("%s is trusted: %v", dir, !want)
		}
	}
	git, err := w.Git(workspace.Stored(*w.info("a")))
	if err != nil || git.Level != policy.Workspace {
		t.Errorf("an admin's git runs at %+v, %v", git, err)
	}
	if w.CheckRoot(w.at("a/link"), w.at("other")) == nil {
		t.Error("a snapshot follows a link out of a grant")
	}
}

func TestAMachineThatCannotConfineRefusesMembers(t *testing.T) {
	w, _ := newTeam(t, "", "")
	w.options.Probe = func() error { return errors.New("no Landlock") }
	_, err := w.For("alice").Session("ses_a", w.info("a"))
	if !errors.Is(err, session.ErrForbidden) || !strings.Contains(err.Error(), "no Landlock") || w.CheckUser("alice") == nil {
		t.Errorf("got %v", err)
	}
	w.session("a")
}
