//go:build slow

package tests

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/troupe/troupe/tests/internal/rig"
)

// It shares the build cache, since filling a private one takes half a minute. So it runs as one user only.
func TestWorkspaceRunsGoTests(t *testing.T) {
	site := newSite(t)
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	rig.Must(t, err)
	for _, name := range []string{"GOFLAGS", "CGO_ENABLED"} {
		site.Env[name] = os.Getenv(name)
	}
	site.Env["GOCACHE"] = strings.TrimSpace(string(cache))
	site.UseWorkspaceLevel()["write"] = []string{site.Env["GOCACHE"]}
	site.Write("go.mod", "module example.test/m\n\ngo 1.22\n")
	site.Write("m_test.go", `package m

import ("net/http"; "net/http/httptest"; "os"; "testing")

func TestServer(t *testing.T) {
	dir := t.TempDir()
	os.WriteFile(dir+"/file", nil, 0o600)
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer server.Close()
	if resp, err := http.Get(server.URL + "/file"); err != nil || resp.StatusCode != 200 {
		t.Fatal(resp, err)
	}
}
`)
	site.Serve()
	rig.Contains(t, site.NewSession().Run("go test -v -vet=off ./..."), "--- PASS: TestServer")
}
