//go:build realclients

package realclients

import (
	"archive/tar"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/fstest"

	"github.com/troupe/troupe/internal/exec/sandbox/sandboxtest"
	"github.com/troupe/troupe/tests/internal/rig"
)

// serveRegistry returns an npm registry that has the package "greeting".
func serveRegistry(t *testing.T) *httptest.Server {
	mux := http.NewServeMux()
	mux.HandleFunc("/greeting", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greeting", "version": "1.0.0", "dist": {"tarball": "http://%s/greeting.tgz"}}}}`, r.Host)
	})
	mux.HandleFunc("/greeting.tgz", func(w http.ResponseWriter, _ *http.Request) {
		zipped := gzip.NewWriter(w)
		defer zipped.Close()
		archive := tar.NewWriter(zipped)
		defer archive.Close()
		_ = archive.AddFS(fstest.MapFS{ // npm reports a broken archive.
			"package/package.json": {Data: []byte(`{"name": "greeting", "version": "1.0.0"}`)},
			"package/index.js":     {Data: []byte(`console.log("hello from the registry")`)},
		})
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server
}

func TestNpmInstallsAtTheLevelWorkspace(t *testing.T) {
	t.Parallel()
	rig.EachMachine(t, sandboxtest.All, func(t *testing.T, _ sandboxtest.Machine) {
		site := rig.New(t)
		listed, unlisted := serveRegistry(t), serveRegistry(t)
		site.UseWorkspaceLevel()["network"] = []string{listed.Listener.Addr().String()}
		site.Write("package.json", "{}")
		site.Serve()
		s := site.NewSession()
		const install = "npm install greeting --no-audit --no-update-notifier --fetch-retries 0 --registry "
		rig.Contains(t, s.Run(install+unlisted.URL), unlisted.Listener.Addr().String(), "sandbox.network")
		rig.Contains(t, s.Run(install+listed.URL+` && node -r greeting -e ''`), "hello from the registry")
	})
}
