//go:build realclients

package realclients

import (
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/troupe/troupe/internal/identity/oidc/oidctest"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestABrowserSignsInAndOutInEachWay(t *testing.T) {
	rig.NeedLinux(t)
	t.Parallel()
	chromium, err := exec.LookPath("chromium")
	rig.Must(t, err)
	issuer := oidctest.Start(t)
	issuer.SignInAs(oidctest.Member("ada", "dev", "ops"))
	site := rig.New(t)
	site.Config["oidc"] = issuer.Config()
	host := site.Serve()
	bob := site.Member("bob", site.Dir)
	site.Call(http.StatusOK, "POST", "/api/session", rig.Object{"title": "The admin's"})
	bob.Call(http.StatusOK, "POST", "/api/session", rig.Object{"title": "Bob's", "location": rig.Object{"directory": site.Dir}})

	script := node(t, site, "signin.mjs", chromium, host.URL+"/", bob.Password(), os.Getenv("TROUPE_SCREENSHOTS"))
	for !rig.Eventually(script.Ended) { // Each of its waits has a deadline.
		t.Log("the browser is still at work")
	}
	script.Exits(0)
	for user, left := range map[string]int64{"ada": 0, "bob": 1} {
		rig.Equal(t, "the tokens of "+user, site.Call(http.StatusOK, "GET", "/api/troupe/user/"+user+"/token", nil).Get("data.#").Int(), left)
	}
}
