package tests

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

const (
	hostsKey = "the-hosts-key-0123456789"
	ownKey   = "an-own-key-0123456789"
	ownToken = "an-own-token-0123456789"
)

// newKeyedSite returns a site whose host has a key for its provider, and a GH_TOKEN.
func newKeyedSite(t *testing.T) *rig.Site {
	t.Helper()
	site := newSite(t)
	site.AllowAll()
	site.Config["providers"] = rig.Object{"test": rig.Object{"settings": rig.Object{"baseURL": site.Model.URL, "apiKey": hostsKey}}}
	site.Env["GH_TOKEN"] = "of-host"
	return site
}

// keyOfTurn runs a turn, and returns the key that the provider has got.
func keyOfTurn(s rig.Session) string {
	return strings.TrimPrefix(s.UseAll(scripted.Use("glob", rig.Object{"pattern": "*"})).Header.Get("Authorization"), "Bearer ")
}

func wantNoKey(t *testing.T, s rig.Session, help string) {
	t.Helper()
	s.Prompt("Go.")
	s.Await("idle")
	rig.Contains(t, fmt.Sprint(s.Log()), help)
}

func TestAUsersSecretsReachOnlyTheirOwnWork(t *testing.T) {
	rig.NeedLinux(t)
	site := newKeyedSite(t)
	site.Serve()
	ada, bob := site.Member("ada", site.Dir), site.Member("bob", site.Dir)
	ada.Call(http.StatusOK, "POST", "/api/troupe/secret", rig.Object{"kind": "key", "name": "test", "value": ownKey})
	ada.Call(http.StatusOK, "POST", "/api/troupe/secret", rig.Object{"kind": "variable", "name": "GH_TOKEN", "value": ownToken})

	adas, bobs := ada.NewSession(), bob.NewSession()
	rig.Equal(t, "her key", keyOfTurn(adas), ownKey)
	rig.Equal(t, "his key", keyOfTurn(bobs), hostsKey)
	const show = `echo "<$GH_TOKEN> ${#GH_TOKEN}"`
	rig.Contains(t, adas.Run(show), "<[redacted]> 23")
	rig.Contains(t, bobs.Run(show), "<> 0")
	rig.Contains(t, site.NewSession().Run(show), "<of-host> 7")
	rig.Contains(t, adas.Run(`yes "$GH_TOKEN" | head -n 9000; echo "$GH_TOKEN" > leak`), "[redacted]")
	if diff := ada.Text("/api/session/" + adas.ID + "/diff"); strings.Contains(diff, ownToken) || !strings.Contains(diff, "+[redacted]") {
		t.Errorf("her diff: %s", diff)
	}
	rig.Must(t, filepath.WalkDir(filepath.Dir(site.Data), func(path string, d fs.DirEntry, err error) error {
		// Files come and go under a running host. Those of snapshots are the workspace's own.
		if err == nil && d.Type().IsRegular() && !strings.Contains(path, "snapshots") {
			content, _ := os.ReadFile(path)
			if text := string(content); strings.Contains(text, ownToken) || strings.Contains(text, ownKey) {
				t.Errorf("%s has one of her secrets", path)
			}
		}
		return nil
	}))
	// Were it redacted for him, he could tell that he has guessed right.
	rig.Contains(t, bobs.Run("echo "+ownToken), ownToken)

	site.Call(http.StatusOK, "PATCH", "/api/troupe/user/bob", rig.Object{"hostKeys": false})
	wantNoKey(t, bobs, "troupe secret set key test")
}

func TestARestoreWithoutTheKeyLocksSecretsUntilItIsBack(t *testing.T) {
	site := newKeyedSite(t)
	site.UseSingleNode("the key is in a node's data folder")
	host := site.Serve()
	site.Write("saved", "\uFEFF"+ownKey+"\r\n")
	site.Troupe("secret", "set", "key", "test", "--file", "saved").Exits(0)
	site.Troupe("secret", "set", "variable", "GH_TOKEN", "--file", "saved").Exits(0)
	rig.Contains(t, site.Troupe("secret", "set", "key", "test", ownKey).Exits(2).Stderr(), "never an argument")
	rig.Contains(t, site.Troupe("seal", "rotate").Exits(0).Stdout(), "is now sealed")
	backup, keyFile := filepath.Join(site.Home, "backup"), filepath.Join(site.Data, "seal.key")
	site.Troupe("backup", backup).Exits(0)
	host.Stop()
	rig.Must(t, os.Rename(keyFile, keyFile+".kept"))

	rig.Contains(t, site.Troupe("restore", "--replace", backup).Exits(0).Stderr(), "admin: key for test", "admin: variable GH_TOKEN")
	site.Serve()
	rig.Contains(t, site.Troupe("doctor").Exits(1).Stdout(), "admin: key for test")
	s := site.NewSession()
	wantNoKey(t, s, "enter it again")

	site.Troupe("secret", "remove", "key", "test").Exits(0)
	rig.Contains(t, s.Run(`echo "<$GH_TOKEN>"`), "GH_TOKEN is not set", "<>")
	rig.Must(t, os.Rename(keyFile+".kept", keyFile))
	rig.Contains(t, site.Troupe("secret", "list").Exits(0).Stdout(), "in use")
	rig.Contains(t, s.Run(`echo "<$GH_TOKEN> ${#GH_TOKEN}"`), "<[redacted]> 21")
	site.Troupe("seal", "check").Exits(0)
}
