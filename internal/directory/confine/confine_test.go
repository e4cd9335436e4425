package confine

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/troupe/troupe/actors/session"
	"github.com/troupe/troupe/internal/config"
	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/workspace"
)

// A world is a home with a host in it. Relative paths start there.
type world struct {
	*Resolver
	t    *testing.T
	home string
}

// newWorld runs script in a new home, and loads etc/host.json, which has the given keys.
func newWorld(t *testing.T, keys, script string) *world {
	t.Helper()
	w := &world{t: t, home: realPath(t.TempDir())}
	t.Setenv("HOME", w.home)
	t.Setenv("PATH", os.Getenv("PATH")+":"+w.at("tools/bin")+":"+w.at("w/bin"))
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME"} {
		t.Setenv(name, "")
	}
	w.sh("mkdir -p etc data w other; echo '{" + keys + "}' >etc/host.json; " + script)
	cfg, err := config.Load(config.Source{File: w.at("etc/host.json"), Inherit: true})
	w.must(err)
	w.Resolver = New(Options{Config: cfg, DataDir: w.at("data"), KeyFiles: []string{"", w.at("tls.key")}})
	return w
}

const confinedKeys = `"sandbox": {"level": "workspace"}`

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) at(path string) string { return absolute(w.home, path) }

func (w *world) sh(script string) {
	w.t.Helper()
	const commit = "commit() { git -C $1 -c user.name=t -c user.email=t@example.com commit -qm m --allow-empty; }; "
	cmd := exec.CommandContext(w.t.Context(), "sh", "-ec", commit+script)
	cmd.Dir = w.home
	if out, err := cmd.CombinedOutput(); err != nil {
		w.t.Fatalf("%s: %v: %s", script, err, out)
	}
}

func (w *world) info(dir string) *session.Info {
	w.t.Helper()
	at, err := workspace.Resolve(w.at(dir))
	w.must(err)
	return &session.Info{Setup: session.Setup{Directory: at.Directory, Project: at.Project, Subpath: at.Subpath}}
}

func (w *world) session(dir string) *policy.Policy {
	w.t.Helper()
	p, err := w.Session("ses_"+filepath.Base(dir), w.info(dir))
	w.must(err)
	return p
}

// allows checks which paths p lets be written, only read, and neither.
func (w *world) allows(p *policy.Policy, write, read, neither string) {
	w.t.Helper()
	for want, paths := range map[[2]bool]string{{true, true}: write, {true, false}: read, {false, false}: neither} {
		for path := range strings.FieldsSeq(paths) {
			if got := [2]bool{p.CheckRead(w.at(path)) == nil, p.CheckWrite(w.at(path)) == nil}; got != want {
				w.t.Errorf("%s may be read and written: got %v, want %v", path, got, want)
			}
		}
	}
}

func TestTheHostsFilesAreHiddenOrFrozen(t *testing.T) {
	const keys = `"ignored": "{file:../linked}", "plugins": ["../guard.js"], "agents": {"a": {"system": "{file:agents/b.md}"}},
		"providers": {"amazon-bedrock": {"settings": {"region": "us-east-1"}}}`
	w := newWorld(t, keys, `ln -s key linked; mkdir -p etc/agents .config/opencode; touch etc/agents/b.md
		echo '{"mcp": {"a": {"headers": {"x": "{file:~/token}"}}}}' >.config/opencode/opencode.json`)
	program, err := os.Executable()
	w.must(err)
	w.allows(w.session("w"),
		"w/a other/a etc/a .config/a .local/share/opencode/worktree/a",
		"guard.js etc/plugins/a.js etc/agents/b.md .config/opencode/skills/a.md .config/troupe/AGENTS.md "+realPath(program),
		`data/a etc/host.json key token tls.key .aws/credentials .config/troupe.json .config/troupe/troupe.jsonc
		.config/opencode/opencode.json .local/share/opencode/auth.json`)
	if exists(w.at("etc/plugins")) || exists(w.at(".config/troupe")) {
		t.Error("the host has left a folder in the user's files")
	}
}

func TestPromptsAndSourcesAreNotTheHostsFiles(t *testing.T) {
	const keys = `"agents": {"a": {"system": "{file:../w/a.txt}", "request": {"headers": {"prompt": "{file:../key}"}}}},
		"commands": {"b": {"template": "{file:../w/b.txt}"}}`
	w := newWorld(t, keys, "mkdir -p etc/commands etc/agents/team; echo text >w/b.txt; touch w/a.txt key etc/commands/a.go etc/agents/team/a.md")
	w.allows(w.session("w"), "w/a.txt w/b.txt etc/commands/a.go", "etc/agents/b.md", "key")
}

func TestWhatACommandMayHaveMadeIsNotObeyed(t *testing.T) {
	w := newWorld(t, "", "mkdir -p .config/opencode etc/commands etc/modes; touch etc/commands/a.go; cp etc/host.json .config/opencode/opencode.json")
	w.sh("mkdir etc/agent; touch etc/agent/a.md") // No command has run yet.
	w.session("w")
	w.sh("touch etc/modes/a.md etc/commands/b.go .config/troupe.json") // The first is frozen, and the last is not read.
	w.must(w.CheckReload())
	w.sh("mkdir etc/agents etc/plugins; touch etc/agents/a.md etc/plugins/a.js etc/commands/a.md")
	for _, folder := range []string{"etc/agents", "etc/plugins", "etc/commands"} {
		if w.CheckOrigin(w.at(folder)) == nil {
			t.Errorf("%s is obeyed", folder)
		}
	}

	w.sh("rm .config/troupe.json")
	cfg, err := config.Load(config.Source{File: config.Find(os.Getenv), Inherit: true})
	w.must(err)
	w.Resolver = New(Options{Config: cfg})
	w.session("w")
	w.sh("touch .config/troupe/troupe.json") // The folder is there and frozen, so this is a person's.
	w.must(w.CheckReload())
	w.sh("touch .config/troupe.json")
	if w.CheckReload() == nil {
		t.Error("a reload would take a command's config")
	}
}

func TestTheLastHostRemovesTheFoldersThatWereMade(t *testing.T) {
	w := newWorld(t, confinedKeys+`, "trusted_workspaces": ["~/etc"]`, "mkdir etc/.troupe")
	const made = "test -d etc/.opencode; test -d etc/plugins"
	w.session("etc")
	w.Close(true)
	w.sh(made)
	other := New(w.options)
	_, err := other.Session("ses_other", w.info("etc"))
	w.must(err)
	w.Resolver = New(w.options)
	w.session("etc")
	other.Close(false)
	w.sh(made)
	w.Close(false)
	w.sh(`test "$(ls -A etc | LC_ALL=C sort | xargs)" = ".troupe host.json"`)
}

func TestWhatAWorkspaceIsGranted(t *testing.T) {
	const keys = `"sandbox": {"level": "workspace", "read": ["~/docs", "~/data/outputs", "~/w/planted"],
		"write": ["~/cache", "~/data/x", "~/w/.git/config"]}, "trusted_workspaces": ["~/w"]`
	w := newWorld(t, keys, `git init -q w; mkdir -p w/sub docs tools/bin tools/lib .claude/skills shared
		ln -s ../other w/planted; ln -s ../other w/bin; ln -s ../../shared .claude/skills/a`)
	w.allows(w.session("w/sub"),
		"w/a w/.git/index w/.git/config cache/a data/sandbox/ses_sub/home/a",
		`/usr/lib docs/a tools/bin/a tools/lib/a .claude/skills/b shared/a w/.git/hooks/a w/opencode.json
		w/sub/troupe.json w/.opencode/plugins/a.js`,
		"other/a tools/token data/outputs/a data/x data/sandbox/ses_w/home/a etc/host.json /etc/shadow")
}

func TestGitFoldersCountOnlyIfTheyNameTheWorkspace(t *testing.T) {
	w := newWorld(t, confinedKeys, `git init -q main; commit main; git -C main worktree add -q ../tree; git -C main worktree add -q ../sibling
		git init -q super; git -C super -c protocol.file.allow=always submodule add -q ../main module
		mkdir a b c c/own d; echo gitdir: ../main/.git >a/.git; cp tree/.git b/; ln -s ../main/.git d/.git
		echo gitdir: own >c/.git; echo ../../main/.git >c/own/commondir; echo $PWD/c/.git >c/own/gitdir`)
	w.allows(w.session("tree"),
		"tree/a main/.git/objects/a main/.git/refs/a main/.git/worktrees/tree/index",
		"tree/.git main/.git/config main/.git/hooks/a main/.git/worktrees/tree/commondir main/.git/worktrees/sibling/HEAD",
		"main/a sibling/a")
	w.allows(w.session("super/module"), "super/.git/modules/module/index", "super/.git/modules/module/config", "super/.git/index")
	w.allows(w.session("super"), "super/.git/modules/module/index", "super/.git/modules/module/hooks/a", "")
	for _, forged := range []string{"a", "b", "c", "d"} {
		w.allows(w.session(forged), forged+"/a", "", "main/.git/objects/a main/.git/worktrees/tree/index")
	}
}

func TestWorktreesOutsideTheSandboxAreLeftAlone(t *testing.T) {
	w := newWorld(t, `"sandbox": {"level": "workspace", "write": ["~/other"]}`, "git init -q w; commit w")
	w.session("w")
	w.sh("for tree in ../theirs inner ../other/listed; do git -C w worktree add -q $tree; done")
	p := w.session("w")
	w.allows(p, "w/.git/worktrees/inner/index w/.git/worktrees/listed/index", "w/.git/worktrees/theirs/index", "")
	// The lock stands in for the read-only mount.
	w.sh("touch w/.git/worktrees/theirs/HEAD.lock; HOME=" + p.Home + " git -C w gc -q")
}

func TestTheTemporaryFolderLeavesRoomForASocket(t *testing.T) {
	w := newWorld(t, confinedKeys, "")
	p := w.session("w")
	w.must(p.CheckWrite(p.Temp + "/a"))
	if !exists(p.Temp) || len(p.Temp) > len(w.at("data"))+15 || p.Temp == w.session("other").Temp {
		t.Errorf("the temporary folder is %s", p.Temp)
	}
}

func TestNoDirectoryGetsAroundThePolicy(t *testing.T) {
	w := newWorld(t, confinedKeys, "mkdir -p data/in .config/troupe/plugins; git init -q .; git init -q w/inner")
	w.allows(w.session("."), "a", ".config/troupe/plugins/a.js .config/a .bashrc .gitconfig", "data/a etc/host.json .config/troupe.json")
	w.allows(w.session(".config/troupe/plugins"), "", ".config/troupe/plugins/a.js", "")
	w.allows(w.session("w"), "w/a", "", "other/a")
	swapped := w.info("w/inner")
	w.sh("rm -rf w/inner; ln -s ../other w/inner")
	for _, info := range []*session.Info{w.info("/"), w.info("data/in"), swapped} {
		if _, err := w.Session("ses_a", info); err == nil || !strings.Contains(err.Error(), "sandbox.level") {
			t.Errorf("%s: %v", info.Directory, err)
		}
	}
}

func TestAProgramReadsItsOwnFiles(t *testing.T) {
	w := newWorld(t, confinedKeys, "mkdir -p server/dist; touch server/package.json server/dist/a.js other/b.js; ln -s ../other/b.js w/b.js")
	p, err := w.Program(w.at("w"), w.at("w"), []string{"sh", "../server/dist/a.js", w.at("other/b.js")})
	w.must(err)
	w.allows(p, "w/a", "server/node_modules/a", "other/b.js")
	p, err = w.Program(w.at("w"), w.at("w"), []string{"sh", "b.js"})
	w.must(err)
	w.allows(p, "", "", "other/b.js server/package.json")
	w.sh("mkdir -p venv/bin venv/lib; touch venv/pyvenv.cfg; ln -s /bin/sh venv/bin/python")
	p, err = w.Program(w.at("w"), w.at("w"), []string{w.at("venv/bin/python"), "-m", "server"})
	w.must(err)
	w.allows(p, "", "venv/lib/server.py venv/pyvenv.cfg", "other/b.js")
}

func TestToolchainsFindWhatIsGranted(t *testing.T) {
	certificates := filepath.Join(realPath(t.TempDir()), "ca.pem")
	t.Setenv("SSL_CERT_FILE", certificates)
	w := newWorld(t, `"sandbox": {"level": "workspace", "read": ["~/.npmrc"], "write": ["~/.cache/go-build"]}`,
		"echo registry > .npmrc; touch "+certificates)
	p := w.session("w")
	w.must(p.CheckRead(certificates))
	if matches, _ := filepath.Match(w.PrivateHomes(), p.Home); !matches {
		t.Errorf("%s does not match %s", w.PrivateHomes(), p.Home)
	}
	w.sh(`grep -q registry ` + p.Home + `/.npmrc; touch ` + p.Home + `/.cache/go-build/a; test -e .cache/go-build/a`)
}

func TestAPrivateHomeLastsAsLongAsItsSession(t *testing.T) {
	w := newWorld(t, confinedKeys, `git config --global user.name 'A "B"'; git config --global http.extraHeader token`)
	p := w.session("w")
	w.sh(`export HOME=` + p.Home + `; test "$(git config --global --list | grep -v ^gc)" = 'user.name=A "B"'
		git init -q w; mkdir -p $HOME/mod/a; chmod 500 $HOME/mod`)
	if again := w.session("w"); !reflect.DeepEqual(again, p) {
		t.Errorf("the policy has changed from %+v to %+v", p, again)
	}
	for _, deleted := range []bool{false, true} {
		w.options.Deleted = func(id string) bool { return deleted && id == "ses_w" }
		New(w.options).sweep()
		if exists(p.Home+"/mod/a") == deleted || exists(p.Temp) == deleted {
			t.Errorf("the session is deleted: %v, but not so its home", deleted)
		}
	}
}
