//go:build slow

package tests

import (
	"bufio"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/troupe/troupe/scripted"
	"github.com/troupe/troupe/tests/internal/rig"
)

func TestTokensHoldThroughAnUpgradeACrashAndARestore(t *testing.T) {
	site := newUpgradeSite(t)
	host := site.Serve("--access-log")
	site.Troupe("user", "add", "ada", "--role", "admin").Exits(0)
	lost := site.As(strings.TrimSpace(site.Troupe("user", "token", "create", "ada").Exits(0).Stdout()))
	bob := site.Member("bob")
	bob.Call(http.StatusForbidden, "GET", "/metrics", nil)
	lost.Call(http.StatusOK, "GET", "/metrics", nil)

	site.Write("leak", "It is "+bob.Password())
	s := lost.NewSession()
	rig.Contains(t, s.Run("cat leak"), "It is [redacted]")
	site.Model.Expect(rig.Shell(gated), scripted.Say("Done."))
	s.Prompt("Go.")
	site.AwaitFile("effects")

	// The wait goes over to the next program, which has never seen its token let in.
	conn, err := net.Dial("tcp", strings.TrimPrefix(host.URL, "http://"))
	rig.Must(t, err)
	defer conn.Close()
	rig.Must(t, request(t, lost, "POST", host.URL+"/api/experimental/session/"+s.ID+"/wait").Write(conn))
	host.Upgrade()
	awaitEnd := lost.Listen()
	site.Call(http.StatusNoContent, "DELETE", "/api/troupe/user/ada/token/"+lost.Password(), nil)
	awaitEnd()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Must(t, err)
	response.Body.Close()
	rig.Equal(t, "the wait's status", response.StatusCode, http.StatusUnauthorized)
	site.Write("gate", "")
	site.Session(s.ID).Await("idle")
	host.AwaitLog("/token/[redacted]")
	host.Kill()

	file := filepath.Join(site.Home, "troupe.backup")
	for _, args := range [][]string{{"repair"}, {"verify"}, {"backup", file}, {"restore", "--replace", file}} {
		site.Troupe(args...).Exits(0)
	}
	site.Serve()
	rig.Equal(t, "the user", bob.Call(http.StatusOK, "GET", "/api/troupe/me", nil).Get("data.name").Str, "bob")
	lost.Call(http.StatusUnauthorized, "GET", "/api/troupe/me", nil)
}
