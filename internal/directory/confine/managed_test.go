package confine

import (
	"slices"
	"testing"

	"github.com/troupe/troupe/internal/workspace"
)

const (
	ownCheckout   = "data/workspaces/wsp_00000000000000000000000own"
	otherCheckout = "data/workspaces/wsp_000000000000000000000other"
)

// managedWorld has two managed workspaces, and a user who signs in to git in several ways.
func managedWorld(t *testing.T, keys string) *world {
	t.Helper()
	w := newWorld(t, keys, `git init -q `+ownCheckout+`; git init -q --bare origin; mkdir -p `+otherCheckout+` keys
		touch keys/deploy keys/store
		printf '[user]\nname = Ann\n[includeIf "gitdir:/x/"]\npath = ~/more\n[credential]\nhelper = store --file=~/keys/store\n' >.gitconfig
		printf '[credential]\nhelper = "!echo password=$DEPLOY_PASS"\n' >more`)
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	t.Setenv("GIT_SSH_COMMAND", "ssh -i "+w.at("keys/deploy"))
	t.Setenv("SSH_AUTH_SOCK", w.at("agent"))
	t.Setenv("DEPLOY_PASS", "x")
	w.options.Borrowed = func(string) []string { return []string{w.at("data/mirrors/a/objects")} }
	w.options.Origin = func(string) string { return w.at("origin") }
	return w
}

const credentialPaths = " .gitconfig more .ssh/id_ed25519 .git-credentials .netrc .config/gh/hosts.yml keys/deploy keys/store agent "

func TestAManagedWorkspaceGetsItsCheckoutAndNoCredentials(t *testing.T) {
	for _, keys := range []string{`"sandbox": {"level": "host"}`, `"sandbox": {"level": "workspace", "read": ["~/origin"]}`} {
		w := managedWorld(t, keys)
		p := w.session(ownCheckout)
		w.allows(p, ownCheckout+"/a "+ownCheckout+"/.git/config "+ownCheckout+"/.git/hooks/pre-commit",
			"data/mirrors/a/objects/pack origin/hooks/update origin/config",
			"data/journal data/mirrors/a/config data/mirrors/b/objects "+otherCheckout+credentialPaths)
		environ := p.Usable([]string{"SSH_AUTH_SOCK=a", "GIT_SSH_COMMAND=a", "DEPLOY_PASS=a", "GIT_CONFIG_GLOBAL=a", "KEPT=a"})
		if len(environ) != 2 || environ[0] != "KEPT=a" {
			t.Fatalf("commands get %q", environ)
		}
		w.sh(`test "$(` + environ[1] + ` git config user.name)" = Ann; test -z "$(` + environ[1] + ` git config credential.helper)"`)
		// This mirror has refs that git cannot read, as a sandbox without namespaces leaves them.
		w.sh(`mkdir -p mirror/objects mirror/refs; echo $PWD/mirror/objects >` + ownCheckout + `/.git/objects/info/alternates
			git -C origin -c user.name=A -c user.email=a@a commit-tree -m x $(git -C origin mktree </dev/null) >origin/refs/heads/new
			test -z "$(` + environ[1] + ` git -C ` + ownCheckout + ` fetch -q $PWD/origin new 2>&1)"`)

		setup, err := w.Managed(w.at(ownCheckout))
		w.must(err)
		if setup.Home != p.Home || setup.Group != p.Group {
			t.Errorf("the setup command has the home %q, and sessions have %q", setup.Home, p.Home)
		}
		if _, err := w.Managed(w.at("else" + ownCheckout)); err == nil {
			t.Error("another data folder's checkout has a sandbox")
		}
	}
}

func TestTheConfigCanGrantCredentials(t *testing.T) {
	w := managedWorld(t, `"sandbox": {"level": "host"}, "workspaces": {"share_credentials": true}`)
	p := w.session(ownCheckout)
	w.allows(p, credentialPaths, "", "data/journal")
	if len(p.Unset)+len(p.Set) > 0 {
		t.Errorf("the environment changes: %q, %q", p.Unset, p.Set)
	}

	w = managedWorld(t, `"sandbox": {"level": "workspace", "read": ["~/.ssh/deploy"], "write": ["~/agent"]}`)
	w.sh("mkdir .ssh; touch .ssh/deploy")
	p = w.session(ownCheckout)
	w.allows(p, "agent", ".ssh/deploy", ".ssh/other .netrc")
	if slices.Contains(p.Unset, agentVariable) {
		t.Error("commands do not find the agent that they are granted")
	}
}

func TestTheHostsGitReadsACheckoutBeneathAGrant(t *testing.T) {
	w := managedWorld(t, `"sandbox": {"level": "workspace", "read": ["/"]}`)
	at, _ := workspace.ManagedLocation(w.at(ownCheckout))
	p, err := w.Git(at)
	w.must(err)
	w.allows(p, "", ownCheckout+"/a data/mirrors/a/objects/pack", otherCheckout+credentialPaths)
}

func TestAManagedWorkspaceIsTrustedOnlyByName(t *testing.T) {
	for entry, want := range map[string]bool{"~/**": false, "~/data/workspaces/*": true, "~/" + ownCheckout: true, "~/" + otherCheckout: false} {
		w := managedWorld(t, `"trusted_workspaces": ["`+entry+`"]`)
		if got := w.options.Config.Trusts(w.at(ownCheckout)); got != want {
			t.Errorf("%s trusts it: %v", entry, got)
		}
	}
}
