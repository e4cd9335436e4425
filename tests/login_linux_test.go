package tests

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/identity/oidc/oidctest"
	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

var userCodeLine = regexp.MustCompile(`enter the code (\S+)\n`)

func TestATerminalSignsInAndOut(t *testing.T) {
	t.Parallel()
	issuer := oidctest.Start(t)
	site := rig.New(t)
	site.Config["oidc"] = issuer.Config()
	site.Config["agents"] = rig.Object{"title": rig.Object{"disabled": true}}
	host := site.Serve("--access-log")
	rig.Equal(t, "requests to the issuer at start-up", issuer.Requests.Load(), 0)
	site.Model.Expect(rig.Shell("true"), scripted.Say("The sandbox is up."))
	s := site.NewSession()
	s.Prompt("Start.")
	site.Model.Await(2)
	s.Await("idle")

	ada := site.As("")
	login := func(as *oidctest.Account) *rig.Process {
		p := ada.Troupe("login", "--server", host.URL)
		rig.Until(t, "a code is shown", func() bool { return p.Ended() || userCodeLine.MatchString(p.Stderr()) })
		rig.Contains(t, p.Stderr(), issuer.URL)
		issuer.Approve(userCodeLine.FindStringSubmatch(p.Stderr())[1], as)
		return p
	}
	denied, outsider, member := login(nil), login(oidctest.Member("eve", "sales")), login(oidctest.Member("ada", "dev"))
	rig.Contains(t, denied.Exits(1).Stderr(), "denied")
	rig.Contains(t, outsider.Exits(1).Stderr(), `the group "dev"`)
	rig.Contains(t, member.Exits(0).Stderr(), "Signed in as ada (member)")
	rig.Contains(t, ada.Troupe("user", "show", "--server", host.URL).Exits(0).Stdout(), "sub-ada")
	token := strings.TrimSpace(ada.Troupe("token", "--server", host.URL).Exits(0).Stdout())

	stored := filepath.Join(site.Env["XDG_CONFIG_HOME"], "troupe", "logins", "*.token")
	site.Model.Expect(rig.Shell("cat "+stored+" > stolen; echo tried > tried"), scripted.Say("Done."))
	s.Prompt("Read it.")
	site.AwaitFile("tried")
	site.Model.Await(4)
	s.Await("idle")
	rig.Equal(t, "what a command can read", site.Read("stolen"), "")
	files, err := filepath.Glob(stored)
	rig.Must(t, err)
	rig.Equal(t, "stored tokens", len(files), 1)

	code := site.As(token).Call(http.StatusOK, "POST", "/api/pair", nil).Get("code").Str
	phone := site.As(ada.Call(http.StatusOK, "GET", "/auth/connect/"+code, nil).Get("token").Str)
	phone.Call(http.StatusOK, "GET", "/api/troupe/me", nil)
	rig.Until(t, "the pairing is logged without its code", func() bool { return strings.Contains(host.Stderr(), "/auth/connect/[redacted]") })

	ada.Troupe("logout", "--server", host.URL).Exits(0)
	rig.Contains(t, ada.Troupe("token", "--server", host.URL).Exits(1).Stderr(), "not signed in")
	rig.Until(t, "the paired token has ended", func() bool {
		reply, err := phone.Try("GET", "/api/troupe/me", nil)
		return err == nil && reply.Status == http.StatusUnauthorized
	})
}
