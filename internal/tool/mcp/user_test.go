package mcp

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/troupe/troupe/internal/exec/sandbox/policy"
	"github.com/troupe/troupe/internal/identity"
)

// newMemberFixture returns a fixture whose user is the member ada. Its sandbox confines nothing
// but the network, which it opens to these entries.
func newMemberFixture(t *testing.T, network *[]string) (f *fixture, home string) {
	f, home = newFixture(t), t.TempDir()
	f.user = "ada"
	f.pool.options.IsMember = func(user string) bool { return user != "" }
	f.pool.options.Sandbox = func(Program) (*policy.Policy, error) {
		return &policy.Policy{Level: policy.Off, Home: home, Network: *network}, nil
	}
	return f, home
}

func (f *fixture) as(user string) *fixture {
	other := *f
	other.user = user
	return &other
}

func (f *fixture) add(name string, c Config) {
	f.Helper()
	if err := f.pool.Add(f.scope(), name, c); err != nil {
		f.Fatal(err)
	}
}

func TestUsersShareNoServerAndNoChange(t *testing.T) {
	ada, _ := newMemberFixture(t, new([]string))
	bob, admin := ada.as("bob"), ada.as("")
	ada.servers["s"] = ada.local()
	pids := map[string]bool{ada.text("s_pid", ""): true, bob.text("s_pid", ""): true, admin.text("s_pid", ""): true}
	if len(pids) != 3 {
		t.Errorf("three users have the processes %v", pids)
	}
	ada.add("own", Config{Disabled: true})
	ada.remove("s")
	for _, other := range []*fixture{bob, admin} {
		if other.remove("own") || !pids[other.text("s_pid", "")] {
			t.Errorf("ada's changes have reached %q", other.user)
		}
	}

	peer := NewPool(Options{})
	defer peer.Close()
	for _, overrides := range ada.pool.Overrides() {
		peer.Adopt(overrides)
	}
	if got := fmt.Sprint(len(peer.Status(ada.scope(), nil)), len(peer.Status(bob.scope(), nil))); got != "1 0" {
		t.Errorf("on another node, ada and bob have %s servers", got)
	}
	peer.StopUser("ada")
	if left := peer.Overrides(); len(left) > 0 {
		t.Errorf("a removed user still has %v", left)
	}
}

func TestAMembersRemoteServerObeysTheSandbox(t *testing.T) {
	var network []string
	f, _ := newMemberFixture(t, &network)
	var requests atomic.Int32
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer private.Close()
	listed, redirecting := f.remote(), f.serve(http.RedirectHandler(private.URL, http.StatusTemporaryRedirect))
	network = []string{"*"}
	for _, c := range []Config{listed, redirecting} {
		network = append(network, strings.Split(c.URL, "/")[2])
	}
	f.servers["configured"] = f.remote()
	f.add("listed", listed)
	f.add("private", Config{URL: private.URL})
	f.add("redirecting", redirecting)
	f.text("listed_echo", "{}")
	f.text("configured_echo", "{}")
	for name, want := range map[string]string{"private": "sandbox.network", "redirecting": "another origin"} {
		if got := f.state(name).Error; !strings.Contains(got, want) {
			t.Errorf("%s failed with %q", name, got)
		}
	}
	if n := requests.Load(); n > 0 {
		t.Errorf("the private address got %d requests", n)
	}
}

func TestAConfiguredServerKeepsItsSecretsFromAMember(t *testing.T) {
	const token = "the-hosts-token"
	f, home := newMemberFixture(t, new([]string))
	c := f.local()
	c.Env, c.Secrets = map[string]string{"A": token}, []string{token}
	f.servers["s"] = c
	if got := f.text("s_env", ""); got != "[redacted]base" {
		t.Errorf("the member is shown %q", got)
	}
	if logs, _ := filepath.Glob(filepath.Join(home, "log")); len(logs) != 1 || f.noted("env") != 0 {
		t.Error("the server has started among the member's files")
	}
	if got := f.as("").text("s_env", ""); got != token+"base" || f.noted("env") != 1 {
		t.Errorf("the admin's server says %q, or has started elsewhere", got)
	}
}

func TestServersFollowTheirUsersRights(t *testing.T) {
	f, _ := newMemberFixture(t, new([]string))
	var promoted atomic.Bool
	f.pool.options.IsMember = func(string) bool { return !promoted.Load() }
	f.servers["s"] = f.local()
	restarts := func(allowed bool) bool {
		before := f.text("s_pid", "")
		f.pool.Review(func(identity.Scope) bool { return allowed })
		return f.text("s_pid", "") != before
	}
	unchanged, withdrawn := restarts(true), restarts(false)
	promoted.Store(true)
	if got := fmt.Sprint(unchanged, withdrawn, restarts(true)); got != "false true true" {
		t.Errorf("restarts with no change, a withdrawn grant and a new role: %s", got)
	}
}

func TestAUserHasAShareOfTheServers(t *testing.T) {
	ada, _ := newMemberFixture(t, new([]string))
	ada.pool.limits.runningOfUser, ada.pool.limits.added = 1, 2
	ada.servers["s"] = ada.remote()
	ada.text("s_echo", "{}")
	ada.add("second", ada.local())
	ada.until("the second server is refused", func() bool { return strings.Contains(ada.state("second").Error, "one user's share") })
	ada.as("bob").text("s_echo", "{}")

	elsewhere := identity.Scope{User: "ada", Directory: t.TempDir()}
	second, third := ada.pool.Add(elsewhere, "a", Config{Disabled: true}), ada.pool.Add(elsewhere, "b", Config{Disabled: true})
	if second != nil || third == nil {
		t.Errorf("ada's second and third additions: %v, %v", second, third)
	}
	ada.as("bob").add("a", Config{Disabled: true})
}
